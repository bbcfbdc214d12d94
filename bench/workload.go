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

func (t *trial) flow() (result, error) { return t.throughput(t.pump) }

func (t *trial) callers() (result, error) {
	return t.throughput(func(next source) error {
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

// throughput sends for the set time, and stops the clock only when every
// message has arrived and the server holds none.
func (t *trial) throughput(send func(source) error) (result, error) {
	if err := t.open(); err != nil {
		return nil, err
	}
	defer t.receive()()
	time.Sleep(attachTime)
	cpuBefore, err := t.server.cpu()
	if err != nil {
		return nil, err
	}
	start := time.Now()
	err = send(t.source(func(n int) int {
		for t.outstanding()+n > maxLag && t.ctx.Err() == nil {
			time.Sleep(200 * time.Microsecond)
		}
		if time.Since(start) > t.Duration {
			return 0
		}
		return n
	}))
	if err == nil {
		err = t.awaitEmpty()
	}
	if err != nil {
		return nil, err
	}
	res := result{flowRate: t.rateSince(start)}
	cpuAfter, err := t.server.cpu()
	res[serverCPU] = float64((cpuAfter - cpuBefore).Microseconds()) / float64(t.sent.Load())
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
	t.stop()
	if err := t.start(); err != nil {
		return nil, err
	}
	if err := t.open(); err != nil {
		return nil, err
	}
	defer t.receive()()
	if err := t.await(func() (bool, error) { return t.received.Load() > 0, nil }); err != nil {
		return nil, err
	}
	res := result{firstMessage: time.Since(t.server.launched).Seconds()}
	return res, t.awaitEmpty()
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
	count, start := t.row.backlogs*t.Backlog, time.Now()
	err := t.pump(t.source(func(n int) int { return min(n, count-int(t.sent.Load())) }))
	return t.rateSince(start), err
}

// rateSince is in thousands of messages a second.
func (t *trial) rateSince(start time.Time) float64 {
	return float64(t.sent.Load()) / time.Since(start).Seconds() / 1000
}

// source makes a source. When it is asked for n messages, grant says how many
// to send, after waiting if it likes; 0 ends the sending.
func (t *trial) source(grant func(n int) int) source {
	var numbering sync.Mutex
	return func(n int) [][]byte {
		numbering.Lock()
		sent := int(t.sent.Load())
		n = min(grant(n), maxMessages-sent)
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
			if err := q.Receive(ctx, t.record); err != nil && !errors.Is(err, context.Canceled) {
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

// awaitEmpty waits until every message has arrived and the server holds none.
func (t *trial) awaitEmpty() error {
	return t.await(func() (bool, error) {
		if t.outstanding() > 0 {
			return false, nil
		}
		for _, q := range t.queues {
			if n, err := q.Depth(t.ctx); n > 0 || err != nil {
				return false, err
			}
		}
		return true, nil
	})
}
