package client

import (
	"context"
	"sync"
)

// maxAccepts is how many calls a processor has open for sessions. With few, the
// workers that fall idle meanwhile share the next, and none waits for others to.
const maxAccepts = 2

// A turn is a session for one worker and its first messages, of so many that were asked for, or why there is none.
type turn struct {
	session  *Session
	messages []*Received
	asked    int
	err      *Error
}

// A turnstile gets sessions for a processor's idle workers, many with one call.
type turnstile struct {
	// accept returns up to n turns, which may be none.
	accept func(ctx context.Context, n int) ([]turn, *Error)

	mu      sync.Mutex
	waiting []chan turn
	calls   int
}

// next waits for a turn. Every worker has the same ctx, and accept fails once that has ended.
func (t *turnstile) next(ctx context.Context) turn {
	mine := make(chan turn, 1)
	t.mu.Lock()
	if t.waiting = append(t.waiting, mine); t.calls < maxAccepts {
		t.calls++
		go t.serve(ctx)
	}
	t.mu.Unlock()
	return <-mine
}

func (t *turnstile) serve(ctx context.Context) {
	for workers := t.admit(nil); len(workers) > 0; workers = t.admit(workers) {
		turns, err := t.accept(ctx, len(workers))
		for err != nil && len(turns) < len(workers) {
			turns = append(turns, turn{err: err})
		}
		for i, next := range turns {
			workers[i] <- next
		}
		workers = workers[len(turns):]
	}
}

// admit adds the waiting workers to those that a call has left without a turn. If there are none, the calls end.
func (t *turnstile) admit(workers []chan turn) []chan turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if workers, t.waiting = append(workers, t.waiting...), nil; len(workers) == 0 {
		t.calls--
	}
	return workers
}
