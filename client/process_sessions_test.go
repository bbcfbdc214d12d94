package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

// numbersIn gives the numbers of one session's ids.
func numbersIn(session string, ids []string) (numbers []string) {
	for _, id := range ids {
		if number, ok := strings.CutPrefix(id, session+"/"); ok {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func (r *rig) requireReleased(n int) {
	r.t.Helper()
	require.Empty(r.t, r.heldSessions())
	r.requireUntouched(n)
}

func TestProcessSessionsKeepsEachSessionsOrder(t *testing.T) {
	t.Parallel()
	for name, options := range modes {
		t.Run(name, func(t *testing.T) {
			eachLayout(t, func(t *testing.T, r *rig) {
				const slots, each = 16, 30
				sessions := numbered(40)
				r.fillSessions(each, sessions...)
				gate, letGo := r.blockFrom(0)
				var busy sync.Map
				p := r.processSessions(r.Client, func(ctx context.Context, m *client.Received) error {
					if _, twice := busy.LoadOrStore(m.Session().ID(), true); twice {
						return errors.New("two handlers have one session")
					}
					defer busy.Delete(m.SessionID)
					return gate(ctx, m)
				}, append(options, client.Concurrency(slots))...)
				r.await("all are busy", func() bool { return p.handled() >= slots })
				assert.Len(t, r.heldSessions(), slots)
				letGo()
				r.awaitEmpty()
				p.drain(t)
				for _, session := range sessions {
					require.Equal(t, numbered(each), numbersIn(session, p.ids))
				}
			}, client.Sessions())
		})
	}
}

func TestAbandonedMessageIsItsSessionsNext(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		ways := map[string]client.Handler{
			"error":   func(context.Context, *client.Received) error { return errors.New("not now") },
			"panic":   func(context.Context, *client.Received) error { panic("not now") },
			"abandon": func(ctx context.Context, m *client.Received) error { return m.Abandon(ctx) },
			"release": func(ctx context.Context, m *client.Received) error { return m.Settle(ctx, client.Release) },
			"retry":   func(ctx context.Context, m *client.Received) error { return m.RetryAfter(ctx, 20*time.Millisecond) },
			"transaction": func(ctx context.Context, m *client.Received) error {
				_, err := r.Begin("q").Settle(client.Abandon, m).Commit(ctx)
				return err
			},
		}
		const each = 20
		failing := []string{"0", "8", "9", "19"}
		want := numbered(each)
		for _, number := range failing {
			want = slices.Insert(want, slices.Index(want, number), number)
		}
		for _, prefetch := range []int{0, 1, 3, 1024} {
			for way := range ways {
				r.fillSessions(each, way)
			}
			var failed sync.Map
			p := r.processSessions(r.Client, func(ctx context.Context, m *client.Received) error {
				way, number, _ := strings.Cut(m.ID, "/")
				if _, again := failed.LoadOrStore(m.ID, true); again || !slices.Contains(failing, number) {
					return nil
				}
				return ways[way](ctx, m)
			}, client.MaxPrefetch(prefetch), client.Concurrency(4))
			r.awaitEmpty()
			p.finish(t)
			for way := range ways {
				assert.Equal(t, want, numbersIn(way, p.ids), "%s with prefetch %d", way, prefetch)
			}
			assert.Len(t, p.errs, 2*len(failing))
			assert.Equal(t, (len(ways)-1)*len(failing), p.redelivered, "only what was abandoned is counted")
		}
	}, client.Sessions())
}

func TestNoMessagePassesOneThatItsHandlerFailedToSettle(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Sessions())
	r.fillSessions(10, "a")
	impatient := r.dial(r.proxy.addr(), client.RetryFor(0))
	var tried atomic.Bool
	p := r.processSessions(impatient, func(ctx context.Context, m *client.Received) error {
		if m.ID != "a/4" || tried.Swap(true) { // by now messages are taken ahead
			return m.Complete(ctx)
		}
		r.proxy.sever()
		err := m.Complete(ctx)
		r.proxy.point(r.node.Addr())
		for down := err; down != nil && ctx.Err() == nil; time.Sleep(time.Millisecond) {
			_, down = impatient.Stores(ctx)
		}
		return err
	}, client.Concurrency(1))
	r.awaitEmpty()
	p.finish(t)
	assert.Equal(t, slices.Insert(numbered(10), 4, "4"), numbersIn("a", p.ids))
}

func TestBusySessionStarvesNoOther(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.fillSessions(600, "busy") // more than is ever taken ahead
		var others atomic.Int64
		p := r.processSessions(r.Client, func(ctx context.Context, m *client.Received) error {
			if m.SessionID != "busy" {
				others.Add(1)
				return nil
			}
			_, err := r.sender.Send(ctx, &client.Message{SessionID: "busy"})
			return err
		}, client.Concurrency(1))
		r.await("it is under way", func() bool { return p.handled() > 0 })
		r.fillSessions(2, numbered(10)...)
		r.await("the others have had their turns", func() bool { return others.Load() == 20 })
		p.drain(t)
		r.requireReleased(600)
	}, client.Sessions())
}

func TestStalledSessionHoldsUpNoOther(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		const deep, each = 5000, 10
		r.fillSessions(deep, "stuck", "waiting")
		stall, letGo := r.blockFrom(0)
		p := r.processSessions(r.Client, func(ctx context.Context, m *client.Received) error {
			switch m.SessionID {
			case "stuck":
				return stall(ctx, m)
			case "waiting":
				return m.RetryAfter(ctx, time.Hour)
			}
			return nil
		}, client.Concurrency(2))
		r.await("both have stalled", func() bool { return p.handled() == 2 })
		r.fillSessions(each, numbered(50)...)
		r.await("the others are done", func() bool { return p.handled() == 2+50*each })
		assert.Less(t, r.metric("busd_messages_delivered_total"), 50*each+deep/5, "the backlogs are not read")
		p.stop()
		letGo()
		p.drain(t)
		assert.Equal(t, []string{"0"}, numbersIn("stuck", p.ids))
		assert.Equal(t, []string{"0"}, numbersIn("waiting", p.ids))
	}, client.Sessions())
}

func TestDeadHolderCountsADeliveryOnlyForThePoisonMessage(t *testing.T) {
	eachTimedLayout(t, func(t *testing.T, r *rig, clock *clockwork.FakeClock) {
		const total, poison = 20, 4
		r.fillSessions(total, "a")
		for range 2 {
			network := newProxy(t)
			network.point(r.node.Addr())
			doomed, err := client.New(network.addr(), client.RetryFor(0), client.Logger(slog.New(slog.DiscardHandler)))
			require.NoError(t, err)
			hang, letGo := r.blockFrom(0)
			var reached atomic.Bool
			p := r.processSessions(doomed, func(ctx context.Context, m *client.Received) error {
				if m.ID != fmt.Sprint("a/", poison) {
					return nil
				}
				reached.Store(true)
				return hang(ctx, m)
			}, client.Concurrency(1)) // an idle worker's accept could get the session as it lapses
			r.await("it has reached the poison", func() bool { return reached.Load() && len(r.stored()) == total-poison })
			network.sever()
			clock.Advance(2 * time.Minute)
			r.await("its lock has run out", func() bool { return len(r.heldSessions()) == 0 && r.counts().Locked == 0 })
			p.stop()
			letGo()
			require.NoError(t, p.Wait())
			require.NoError(t, doomed.Close())
		}
		dead := r.stored(client.DeadLetters())
		require.Equal(t, []string{fmt.Sprint("a/", poison)}, idsOf(dead))
		assert.Equal(t, "MaxDeliveryCountExceeded", dead[0].DeadLetterReason)

		p := r.processSessions(r.Client, succeed)
		r.awaitEmpty()
		p.drain(t)
		assert.Equal(t, numbered(total)[poison+1:], numbersIn("a", p.ids))
	}, client.Sessions(), client.MaxDeliveries(2))
}

func TestMessagesAreSettledOneByOneAfterARedeliveryOrWithoutPrefetch(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Sessions())
	run := func(options ...client.ReceiveOption) {
		p := r.processSessions(r.Client, func(ctx context.Context, m *client.Received) error {
			page, err := r.direct.Peek(ctx, "q", nil, 1)
			if err == nil && page.Messages[0].ID != m.ID {
				return fmt.Errorf("a death on %s would be blamed on %s", m.ID, page.Messages[0].ID)
			}
			return err
		}, options...)
		r.awaitEmpty()
		p.finish(t)
		assert.Empty(t, p.errs)
	}
	r.fillSessions(20, "a")
	run(client.MaxPrefetch(0))

	r.fillSessions(3, "a")
	s := r.accept("a")
	require.NoError(t, r.fetch(s, "a/0")[0].Abandon(r.ctx))
	require.NoError(t, s.Close(r.ctx))
	run()
}

func TestStoppingProcessSessionsLeavesNothingLocked(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		left := 2000
		r.fillSessions(10, numbered(left/10)...)
		// Each round stops at another point, with accepts and settlements in transit.
		for round := range 12 {
			ctx, stop := context.WithCancel(r.ctx)
			var handled atomic.Int64
			require.NoError(t, r.ProcessSessions(ctx, "q", func(context.Context, *client.Received) error {
				if handled.Add(1) > int64(3*round) {
					stop()
				}
				return nil
			}))
			left -= int(handled.Load())
			r.requireReleased(left)
		}
	}, client.Sessions())
}

func TestClosingTheClientEndsProcessSessions(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.fillSessions(5, "a", "b", "c")
		handle, letGo := r.blockFrom(0)
		p := r.processSessions(r.Client, handle)
		r.await("each is taken", func() bool { return p.handled() == 3 })
		require.NoError(t, r.Close())
		r.requireReleased(15)
		letGo()
		requireError(t, p.Wait(), client.ErrClosed, surelyFailed)
		require.Len(t, p.errs, 3, "each message that could not be completed is reported")
		assert.ErrorIs(t, p.errs[0], client.ErrClosed)
	}, client.Sessions())
}

func TestProcessSessionsCarriesOnOverARestart(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		const each = 40
		sessions := numbered(20)
		r.fillSessions(each, sessions...)
		handle, letGo := r.blockFrom(300)
		p := r.processSessions(r.Client, handle)
		r.await("it is under way", func() bool { return p.handled() > 300 })
		r.restart()
		letGo()
		r.awaitEmpty()
		p.finish(t)
		// A session may go back to what was not settled, but never skips ahead.
		for _, session := range sessions {
			numbers, previous := numbered(each), -1
			for _, number := range numbersIn(session, p.ids) {
				at := slices.Index(numbers, number)
				require.LessOrEqual(t, at, previous+1, "session %s", session)
				previous = at
			}
			require.Equal(t, each-1, previous, "session %s", session)
		}
	}, client.Sessions())
}

func TestProcessSessionsGoesOnWithOneStoreDown(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Sessions(), client.Fragments(2))
	down, up := keyFor(0, 2), keyFor(1, 2)
	r.fillSessions(10, down, up)
	queue, err := r.Queues().Get(r.ctx, "q")
	require.NoError(t, err)
	_, err = r.SetStoreEnabled(r.ctx, queue.Fragments[0].Store, false)
	require.NoError(t, err)
	_, err = r.AcceptSession(r.ctx, "q", down)
	requireError(t, err, client.ErrStoreUnavailable, surelyFailed)

	p := r.processSessions(r.Client, succeed)
	r.await("the other's are handled", func() bool { return p.handled() == 10 })
	_, err = r.SetStoreEnabled(r.ctx, queue.Fragments[0].Store, true)
	require.NoError(t, err)
	r.await("all are handled", func() bool { return p.handled() == 20 })
	p.drain(t)
	assert.Equal(t, numbered(10), numbersIn(down, p.ids))
	r.requireReleased(0)
}
