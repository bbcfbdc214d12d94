package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// A Handler works on one message. It may settle the message itself.
type Handler func(ctx context.Context, m *Received) error

// Process runs handle on an entity's messages until ctx ends. A message is
// completed when handle returns nil, and abandoned when it fails or panics. Its
// lock is renewed for as long as handle runs.
//
// Process reconnects for as long as it takes. When ctx ends it takes no more,
// waits for the running handlers and their settlements, releases what it had
// prefetched, and returns nil. It returns early only for an error that trying
// again cannot mend, such as [ErrNotFound].
func (c *Client) Process(ctx context.Context, entity string, handle Handler, options ...ReceiveOption) error {
	p := &processor{Receiver: c.Receiver(entity, options...), handler: handle}
	taking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if p.concurrency < 1 {
		stop(ErrInvalidArgument.Withf("concurrency is %d, and must be 1 or more", p.concurrency))
	}
	handling, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer interrupt()

	var workers sync.WaitGroup
	for range p.concurrency {
		workers.Go(func() { stop(p.work(taking, handling)) })
	}
	<-taking.Done()
	defer time.AfterFunc(p.drainTime, interrupt).Stop()
	workers.Wait()

	closing, cancel := context.WithTimeout(c.open, c.retryFor+closeTime)
	defer cancel()
	err := p.Close(closing)
	p.reports.Wait()
	if ctx.Err() == nil {
		return context.Cause(taking)
	}
	return err
}

type processor struct {
	*Receiver
	handler Handler
	reports sync.WaitGroup
}

// retryPause spaces the receives from an entity that is down.
const retryPause = time.Second

func (p *processor) work(taking, handling context.Context) error {
	one := make([]*Received, 0, 1)
	for {
		messages, err := p.take(taking, one, 1, true)
		if err == nil {
			messages, err = p.handOut(messages)
		}
		for _, m := range messages {
			p.conclude(m, p.handle(handling, m))
		}
		switch {
		case taking.Err() != nil:
			return nil
		case err == nil:
		case !err.Retryable:
			return err
		default:
			p.report(nil, err)
			select {
			case <-time.After(retryPause):
			case <-taking.Done():
			}
		}
	}
}

func (p *processor) handle(ctx context.Context, m *Received) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("handler panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	return p.handler(ctx, m)
}

// conclude settles a message without waiting, so that the worker goes on during the fsync.
func (p *processor) conclude(m *Received, failure error) {
	outcome := Complete
	if failure != nil {
		outcome = Abandon
		p.report(m, failure)
	}
	p.mu.Lock()
	unsettled := !m.disowned
	if unsettled {
		p.settling++
	}
	p.mu.Unlock()
	if unsettled {
		p.settle(outcome, []*Received{m}, func(_ int, err *Error) { p.settled(m, err) })
	}
}

func (p *processor) settled(m *Received, err *Error) {
	p.mu.Lock()
	if p.settling--; p.wantsCredit() {
		signal(p.changed)
	}
	p.mu.Unlock()
	if err != nil {
		p.reports.Go(func() { p.report(m, fmt.Errorf("settling: %w", err)) })
	}
}

func (p *processor) report(m *Received, err error) {
	switch {
	case p.onError != nil:
		p.onError(m, err)
	case m != nil:
		p.client.log.Warn("busd: a message was not completed", "entity", p.entity, "id", m.ID, "delivery", m.DeliveryCount, "error", err)
	case !errors.Is(err, ErrUnavailable): // the client has logged the outage
		p.client.log.Warn("busd: cannot receive", "entity", p.entity, "error", err)
	}
}
