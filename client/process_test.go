package client_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/client"
)

// A processing is a call of Process under way.
type processing struct {
	errgroup.Group
	stop context.CancelFunc

	mu          sync.Mutex
	ids         []string
	redelivered int
	errs        []error
}

func (r *rig) process(c *client.Client, handle client.Handler, options ...client.ReceiveOption) *processing {
	return r.processWith(c.Process, handle, options)
}

func (r *rig) processSessions(c *client.Client, handle client.Handler, options ...client.ReceiveOption) *processing {
	return r.processWith(c.ProcessSessions, handle, options)
}

type processFunc = func(context.Context, string, client.Handler, ...client.ReceiveOption) error

func (r *rig) processWith(process processFunc, handle client.Handler, options []client.ReceiveOption) *processing {
	ctx, stop := context.WithCancel(r.ctx)
	p := &processing{stop: stop}
	record := func(ctx context.Context, m *client.Received) error {
		p.mu.Lock()
		if p.ids = append(p.ids, m.ID); m.DeliveryCount > 1 {
			p.redelivered++
		}
		p.mu.Unlock()
		return handle(ctx, m)
	}
	report := client.OnError(func(_ *client.Received, err error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.errs = append(p.errs, err)
	})
	p.Go(func() error {
		return process(ctx, "q", record, append([]client.ReceiveOption{report}, options...)...)
	})
	r.t.Cleanup(stop)
	return p
}

func (p *processing) handled() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.ids)
}

func (p *processing) failures() []error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.errs)
}

func (p *processing) finish(t *testing.T) {
	t.Helper()
	p.stop()
	require.NoError(t, p.Wait())
}

// drain stops it, and checks that nothing went wrong.
func (p *processing) drain(t *testing.T) {
	t.Helper()
	p.finish(t)
	require.Empty(t, p.errs)
	require.Zero(t, p.redelivered)
}

func succeed(context.Context, *client.Received) error { return nil }

// blockFrom gives a handler that is quick for n messages, and then waits until it is let go.
func (r *rig) blockFrom(n int) (_ client.Handler, letGo context.CancelFunc) {
	blocked, letGo := context.WithCancel(r.ctx)
	var calls atomic.Int64
	return func(context.Context, *client.Received) error {
		if calls.Add(1) > int64(n) {
			<-blocked.Done()
		}
		return nil
	}, letGo
}

func (r *rig) awaitEmpty() {
	r.t.Helper()
	r.await("the queue is empty", func() bool {
		counts := r.counts()
		return counts.Active+counts.Locked+counts.Retrying == 0
	})
}

func TestProcessKeepsOrder(t *testing.T) {
	for name, options := range modes {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.fill(300)
			p := r.process(r.Client, succeed, options...)
			r.awaitEmpty()
			p.drain(t)
			assert.Equal(t, numbered(300), p.ids)
		})
	}
}

func TestProcessRunsAsManyHandlersAsAsked(t *testing.T) {
	r := newRig(t, client.Fragments(4))
	r.fill(100)
	handle, letGo := r.blockFrom(0)
	p := r.process(r.Client, handle, client.Concurrency(8))
	r.await("all are busy", func() bool { return p.handled() >= 8 })
	// Handlers that start one after another look like pace, so a few more may be taken ahead for a moment.
	r.await("only what is being handled is locked", func() bool { return r.counts().Locked == 8 })
	assert.Equal(t, 8, p.handled())
	letGo()
	r.awaitEmpty()
	p.drain(t)
	assert.ElementsMatch(t, numbered(100), p.ids)

	requireError(t, r.Process(r.ctx, "q", succeed, client.Concurrency(0)), client.ErrInvalidArgument, surelyFailed, "concurrency")
}

func TestProcessAbandonsOnErrorAndPanic(t *testing.T) {
	r := newRig(t)
	r.fill(1)
	failure := errors.New("not now")
	p := r.process(r.Client, func(_ context.Context, m *client.Received) error {
		switch m.DeliveryCount {
		case 1:
			return failure
		case 2:
			panic("out of ink")
		}
		return nil
	})
	r.await("it is handled thrice", func() bool { return p.handled() == 3 })
	p.finish(t)
	require.Len(t, p.errs, 2)
	assert.ErrorIs(t, p.errs[0], failure)
	assert.ErrorContains(t, p.errs[1], "out of ink")
	assert.Empty(t, r.stored())
}

func TestHandlerMaySettleByItself(t *testing.T) {
	r := newRig(t)
	r.fill(2)
	p := r.process(r.Client, func(ctx context.Context, m *client.Received) error {
		if m.ID == "0" {
			return m.Complete(ctx)
		}
		return m.DeadLetter(ctx, "unwanted", "")
	})
	r.awaitEmpty()
	p.drain(t)
	assert.Equal(t, []string{"1"}, idsOf(r.stored(client.DeadLetters())))
}

func TestProcessCarriesOnOverARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(4))
	r.fill(1000)
	handle, letGo := r.blockFrom(300)
	p := r.process(r.Client, handle, client.Concurrency(4))
	r.await("it is under way", func() bool { return p.handled() > 300 })
	r.restart()
	letGo()
	r.awaitEmpty()
	p.finish(t)
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(p.ids))), 1000)
}

func TestProcessLosesNothingOverCutConnections(t *testing.T) {
	t.Parallel()
	for name, options := range modes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const total = 600
			r := newRig(t, client.Fragments(4), client.LockDuration(time.Second))
			r.fill(total)
			var calls atomic.Int64
			p := r.process(r.Client, func(context.Context, *client.Received) error {
				if calls.Add(1)%50 == 0 {
					r.proxy.cut()
				}
				return nil
			}, append(options, client.Concurrency(8))...)
			r.awaitEmpty()
			p.finish(t)
			assert.Equal(t, slices.Sorted(slices.Values(numbered(total))), slices.Compact(slices.Sorted(slices.Values(p.ids))))
		})
	}
}

func TestProcessDrains(t *testing.T) {
	for name, options := range modes {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, client.Fragments(4))
			r.fill(1000)
			handle, letGo := r.blockFrom(100)
			p := r.process(r.Client, func(ctx context.Context, m *client.Received) error {
				return errors.Join(handle(ctx, m), ctx.Err())
			}, append(options, client.Concurrency(4))...)
			r.await("all are busy", func() bool { return p.handled() == 104 })
			p.stop()
			letGo()
			p.drain(t)
			assert.Equal(t, 104, p.handled())
			r.requireUntouched(1000 - 104)
		})
	}
}

func TestHandlersAreCanceledAfterTheDrainTime(t *testing.T) {
	r := newRig(t)
	r.fill(1)
	p := r.process(r.Client, func(ctx context.Context, _ *client.Received) error {
		<-ctx.Done()
		return ctx.Err()
	}, client.DrainTime(time.Millisecond))
	r.await("it is taken", func() bool { return p.handled() == 1 })
	p.finish(t)
	assert.Equal(t, []error{context.Canceled}, p.errs)
	assert.EqualValues(t, 1, r.counts().Active)
}

func TestProcessEndsWithItsQueueOrItsClient(t *testing.T) {
	r := newRig(t)
	for i, c := range []struct {
		end  func() error
		kind *client.Error
	}{
		{r.Close, client.ErrClosed},
		{func() error { _, err := r.direct.Queues().Delete(r.ctx, "q"); return err }, client.ErrNotFound},
	} {
		p := r.process([]*client.Client{r.Client, r.direct}[i], succeed, client.Concurrency(3))
		_, err := r.direct.Sender("q").Send(r.ctx, &client.Message{})
		require.NoError(t, err)
		r.awaitEmpty()
		require.NoError(t, c.end())
		requireError(t, p.Wait(), c.kind, surelyFailed)
	}
}

func TestProcessRidesOutAReceiveDisabledSpell(t *testing.T) {
	eachProcessor(t, func(t *testing.T, r *rig, process processFunc) {
		p := r.processWith(process, succeed, nil)
		r.fillSessions(1, "before")
		r.awaitEmpty()
		r.update(client.Status(client.StatusReceiveDisabled))
		r.await("it has noticed", func() bool { return len(p.failures()) > 0 })
		r.fillSessions(1, "during")
		r.requireUntouched(1)

		r.update(client.Status(client.StatusActive))
		r.awaitEmpty()
		p.finish(t)
		assert.Equal(t, []string{"before/0", "during/0"}, p.ids)
		for _, err := range p.errs {
			requireError(t, err, client.ErrDisabled, surelyFailed)
		}
	})
}
