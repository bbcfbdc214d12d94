package fragment

import (
	"sync"
)

// Senders wait while maxQueuedBytes of messages are waiting for the log.
const maxQueuedBytes = 16 << 20

// commitQueue holds requests in order of arrival.
type commitQueue struct {
	mu       sync.Mutex
	arrived  sync.Cond
	drained  sync.Cond
	requests []*request
	bytes    int
	closed   bool
	stopped  chan struct{}
}

func newCommitQueue() *commitQueue {
	q := &commitQueue{stopped: make(chan struct{})}
	q.arrived.L, q.drained.L = &q.mu, &q.mu
	return q
}

// push never waits.
func (q *commitQueue) push(requests ...*request) {
	q.mu.Lock()
	closed := q.closed
	if !closed {
		q.requests = append(q.requests, requests...)
		for _, r := range requests {
			q.bytes += r.bytes
		}
		q.arrived.Signal()
	}
	q.mu.Unlock()
	if closed {
		fail(requests, errStopped)
	}
}

func (q *commitQueue) awaitRoom() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.bytes >= maxQueuedBytes && !q.closed {
		q.drained.Wait()
	}
}

// refill adds what has arrived to the requests in hand, and waits if that is
// none. It returns none once the queue is closed and empty.
func (q *commitQueue) refill(inHand []*request, doneBytes int) []*request {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.bytes -= doneBytes
	q.drained.Broadcast()
	for len(inHand)+len(q.requests) == 0 && !q.closed {
		q.arrived.Wait()
	}
	inHand = append(inHand, q.requests...)
	q.requests = nil
	return inHand
}

func (q *commitQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	close(q.stopped)
	q.arrived.Signal()
	q.drained.Broadcast()
}
