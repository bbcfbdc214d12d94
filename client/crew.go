package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// A crew is the workers of one call of Process or ProcessSessions.
type crew struct {
	*source
	handler Handler
	// background has the reports that the workers do not wait for.
	background sync.WaitGroup
}

// retryPause spaces the receives from an entity that is down or disabled.
const retryPause = time.Second

// run has each worker repeat work until ctx ends or work fails for good. Then it
// gives the handlers their time, and calls finish.
func (c *crew) run(ctx context.Context, work func(taking, handling context.Context) *Error, finish func(context.Context) error) error {
	taking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if c.concurrency < 1 {
		stop(ErrInvalidArgument.Withf("concurrency is %d, and must be 1 or more", c.concurrency))
	}
	handling, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer interrupt()
	defer c.assignment.whenLost(interrupt)()

	var workers sync.WaitGroup
	for range c.concurrency {
		workers.Go(func() {
			for taking.Err() == nil {
				switch err := work(taking, handling); {
				case err == nil || taking.Err() != nil:
				case !err.Retryable && !err.Is(ErrDisabled):
					stop(err)
				default:
					c.report(nil, err)
					select {
					case <-time.After(retryPause):
					case <-taking.Done():
					}
				}
			}
		})
	}
	<-taking.Done()
	defer time.AfterFunc(c.drainTime, interrupt).Stop()
	workers.Wait()

	closing, cancel := context.WithTimeout(c.client.open, c.client.retryFor+closeTime)
	defer cancel()
	defer c.assignment.whenLost(cancel)()
	err := finish(closing)
	c.background.Wait()
	if ctx.Err() == nil {
		return context.Cause(taking)
	}
	return err
}

// handle runs the handler, and returns what to do with the message if it has not been settled.
func (c *crew) handle(ctx context.Context, m *Received) (traced context.Context, _ Outcome) {
	var err error
	if c.client.tracer != nil {
		var span Span
		ctx, span = c.traceProcess(ctx, m)
		defer func() { span.End(err) }()
	}
	if err = c.call(ctx, m); err != nil {
		c.report(m, err)
		return ctx, Abandon
	}
	return ctx, Complete
}

func (c *crew) call(ctx context.Context, m *Received) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("handler panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	return c.handler(ctx, m)
}

// settled reports a settlement that failed. It does not block.
func (c *crew) settled(m *Received, err *Error) {
	if err != nil {
		c.background.Go(func() { c.report(m, fmt.Errorf("settling: %w", err)) })
	}
}

func (c *crew) report(m *Received, err error) {
	switch {
	case c.onError != nil:
		c.onError(m, err)
	case m != nil:
		c.client.log.Warn("busd: a message was not completed", "entity", c.entity, "id", m.ID, "delivery", m.DeliveryCount, "error", err)
	case !errors.Is(err, ErrUnavailable): // the client has logged the outage
		c.client.log.Warn("busd: cannot receive", "entity", c.entity, "error", err)
	}
}
