package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	window  = 1024 // unconfirmed sends, and unacknowledged deliveries, over all queues
	maxLag  = 4096 // sent and not yet received, so that a flow does not become a backlog
	callers = 64

	attachTime = 200 * time.Millisecond // for consumers, before a flow's clock starts
	idleTime   = time.Second
)

func (t *trial) flow() (result, error) { return t.timed(t.pump) }

func (t *trial) callers() (result, error) {
	return t.timed(func(next source) error {
		var g errgroup.Group
		for i := range callers {
			q := t.queues[i%len(t.queues)]
			g.Go(func() error {
				return pumpBatches(1, 1, next, func(b [][]byte) error { return t.check(q.Send(t.ctx, b[0])) })
			})
		}
		return g.Wait()
	})
}

// timed measures a flow that sends for the set time.
func (t *trial) timed(send func(source) error) (result, error) {
	if err := t.open(); err != nil {
		return nil, err
	}
	return t.throughput(func(start time.Time) error { return send(t.paced(maxLag, t.during(start))) })
}

// throughput receives while send runs, and stops the clock only when every
// message has arrived and the server holds none. It counts the deliveries of
// what was sent after the start.
func (t *trial) throughput(send func(start time.Time) error) (result, error) {
	defer t.receive()()
	time.Sleep(attachTime)
	cpuBefore, err := cpu(t.server.nodes()...)
	if err != nil {
		return nil, err
	}
	start, before := time.Now(), t.sent.Load()
	if err := send(start); err != nil {
		return nil, err
	}
	if err := t.awaitEmpty(); err != nil {
		return nil, err
	}
	deliveries := float64((t.sent.Load() - before) * t.copies())
	res := result{flowRate: deliveries / time.Since(start).Seconds() / 1000}
	if t.Busd != "" {
		return res, nil
	}
	cpuAfter, err := cpu(t.server.nodes()...)
	res[serverCPU] = float64((cpuAfter - cpuBefore).Microseconds()) / deliveries
	if t.row.azure {
		res[cpuYield] = 1000 / res[serverCPU]
	}
	return res, err
}

// backlog fills a queue and then drains it, in one run of the server.
func (t *trial) backlog() (result, error) {
	filled, err := t.fill()
	if err != nil {
		return nil, err
	}
	start := time.Now()
	defer t.receive()()
	if err := t.awaitEmpty(); err != nil {
		return nil, err
	}
	res := result{fillRate: filled, drainRate: t.rateSince(start)}
	_, res[peakMemory], err = t.server.memory()
	return res, err
}

// restart kills the server as soon as it has confirmed a backlog. It drains the
// whole backlog afterwards, to show that none was lost.
func (t *trial) restart() (result, error) {
	if _, err := t.fill(); err != nil {
		return nil, err
	}
	stop, err := t.crash()
	if err != nil {
		return nil, err
	}
	defer stop()
	res := result{firstMessage: time.Since(t.server.launched).Seconds()}
	return res, t.awaitEmpty()
}

// crash kills the server, starts it again, and starts the consumers. It
// returns when they have had a message.
func (t *trial) crash() (stop func(), _ error) {
	t.stop()
	if err := t.start(); err != nil {
		return nil, err
	}
	if err := t.open(); err != nil {
		return nil, err
	}
	before := t.received.Load()
	stop = t.receive()
	return stop, t.await(func() (bool, error) { return t.received.Load() > before, nil })
}

// startUp measures the start that every trial begins with.
func (t *trial) startUp() (res result, err error) {
	res = result{readyTime: time.Since(t.server.launched).Seconds()}
	time.Sleep(idleTime)
	res[idleMemory], _, err = t.server.memory()
	return res, err
}

// fill sends the row's backlog with no consumer, and returns the rate.
func (t *trial) fill() (float64, error) {
	if err := t.open(); err != nil {
		return 0, err
	}
	start := time.Now()
	err := t.pump(t.source(t.upTo(t.row.backlogs * t.Backlog)))
	return t.rateSince(start), err
}

// rateSince is in thousands of messages a second.
func (t *trial) rateSince(start time.Time) float64 {
	return float64(t.sent.Load()) / time.Since(start).Seconds() / 1000
}

// A quota says how many of n messages to send, after waiting if it likes; 0 ends the sending.
type quota func(n int) int

// upTo allows count more messages.
func (t *trial) upTo(count int) quota {
	end := int(t.sent.Load()) + count
	return func(n int) int { return min(n, end-int(t.sent.Load())) }
}

// during allows messages for the set time.
func (t *trial) during(start time.Time) quota {
	return func(n int) int {
		if time.Since(start) > t.Duration {
			return 0
		}
		return n
	}
}

// paced makes a source that stays within lag messages of the receivers.
func (t *trial) paced(lag int, grant quota) source {
	return t.source(func(n int) int {
		for t.outstanding()/int(t.copies())+n > lag && t.ctx.Err() == nil {
			time.Sleep(200 * time.Microsecond)
		}
		return grant(n)
	})
}

func (t *trial) source(grant quota) source {
	var numbering sync.Mutex
	return func(n int) [][]byte {
		numbering.Lock()
		sent := int(t.sent.Load())
		n = min(grant(n), maxMessages/int(t.copies())-sent)
		if t.ctx.Err() != nil {
			n = 0
		}
		t.sent.Add(int64(n))
		numbering.Unlock()
		return makeBodies(sent, n, t.row.size)
	}
}

func (t *trial) pump(next source) error {
	var g errgroup.Group
	for _, q := range t.queues {
		g.Go(func() error { return t.check(q.Pump(t.ctx, next)) })
	}
	return g.Wait()
}

// check fails the trial on an error, so that the other senders stop too.
func (t *trial) check(err error) error {
	if err != nil {
		t.fail(fmt.Errorf("sending: %w", err))
	}
	return err
}

// receive starts the consumers. Once stop has returned, the ledger is final.
func (t *trial) receive() (stop func()) {
	ctx, cancel := context.WithCancel(t.ctx)
	var consumers sync.WaitGroup
	for _, q := range t.queues {
		consumers.Go(func() {
			if err := q.Receive(ctx, &t.ledger); err != nil && !errors.Is(err, context.Canceled) {
				t.fail(fmt.Errorf("receiving: %w", err))
			}
		})
	}
	return func() {
		cancel()
		if t.ctx.Err() == nil { // else the server is dead, and a client may retry for long
			consumers.Wait()
		}
	}
}

// awaitEmpty waits until every message has arrived and the server holds only those meant to stay.
func (t *trial) awaitEmpty() error {
	return t.await(func() (bool, error) {
		if t.outstanding() > 0 {
			return false, nil
		}
		for _, q := range t.queues {
			if n, err := q.Depth(t.ctx); n > t.resident || err != nil {
				return false, err
			}
		}
		return true, nil
	})
}
