package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
	"github.com/busd/busd/client"
	"github.com/busd/busd/server/rpc"
)

// awaitOutage waits until a client has noticed that its connection is gone.
func (r *rig) awaitOutage(c *client.Client) {
	r.await("calls no longer leave", func() bool {
		ctx, cancel := context.WithTimeout(r.ctx, 10*time.Millisecond)
		defer cancel()
		_, err := c.Stores(ctx)
		return err != nil && !api.AsError(err).OutcomeUnknown
	})
}

// requireOnceInOrder checks that exactly the numbered ids are stored, and in order within each key.
func (r *rig) requireOnceInOrder(ids []string) {
	r.t.Helper()
	stored, last := r.stored(), map[string]int{}
	for _, m := range stored {
		number, _ := strconv.Atoi(m.ID)
		if previous, ok := last[m.PartitionKey]; ok && m.PartitionKey != "" {
			require.Greater(r.t, number, previous, "key %s", m.PartitionKey)
		}
		last[m.PartitionKey] = number
	}
	require.Equal(r.t, slices.Sorted(slices.Values(ids)), slices.Sorted(slices.Values(idsOf(stored))))
}

func TestRetriesNeitherDuplicateNorReorder(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name      string
		fragments int
		keys      []string
	}{
		{"plain queue", 1, []string{""}},
		{"keyed", 4, []string{"a", "b", "c", "d", "e"}},
		{"keyless", 4, []string{""}},
		{"mixed", 4, []string{"", "a", "", "b"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			const rounds, burst = 16, 150
			r, random := newRig(t, client.Fragments(c.fragments)), rand.New(rand.NewPCG(1, 2))
			ids := numbered(rounds * burst)
			var pending []*client.Pending
			for round := range rounds {
				_, err := r.Stores(r.ctx) // connects, which takes a reply
				require.NoError(t, err)
				before := r.counts().Active
				r.proxy.deaf.Store(round%2 == 1)
				for _, id := range ids[round*burst:][:burst] {
					pending = append(pending, r.sender.SendAsync(r.ctx, &client.Message{ID: id, PartitionKey: c.keys[random.IntN(len(c.keys))]}))
				}
				if round%4 != 0 {
					r.await("some are stored", func() bool { return r.counts().Active > before })
				}
				if round%8 == 6 || round%8 == 3 {
					r.proxy.sever()
					r.restart()
				} else {
					r.proxy.cut()
				}
				r.requireStored(pending)
			}

			r.requireOnceInOrder(ids)
			sequences := map[string]uint64{}
			for _, m := range r.stored() {
				sequences[m.ID] = m.Sequence
			}
			for _, p := range pending {
				result, _ := p.Wait(r.ctx)
				require.Equal(t, client.SendResult{ID: result.ID, Sequence: sequences[result.ID]}, result)
			}
			if c.fragments == 1 {
				require.Equal(t, ids, idsOf(r.stored()))
			}
		})
	}
}

func TestSendsRideOutAGracefulRestart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var done atomic.Bool
	var sent atomic.Int64
	var g errgroup.Group
	g.Go(func() (err error) {
		for ; !done.Load() && err == nil; sent.Add(1) {
			_, err = r.sender.Send(r.ctx, &client.Message{ID: fmt.Sprint(sent.Load())})
		}
		return err
	})
	for range 3 {
		before := sent.Load()
		r.await("sends flow", func() bool { return sent.Load() > before+10 })
		r.restart()
	}
	done.Store(true)
	require.NoError(t, g.Wait())
	assert.Equal(t, numbered(int(sent.Load())), idsOf(r.stored()))
}

func TestSettlementWhoseReplyWasLostSucceeds(t *testing.T) {
	t.Parallel()
	for name, outcome := range map[string]client.Outcome{
		"complete": client.Complete, "abandon": client.Abandon, "release": client.Release, "dead-letter": client.DeadLetter("why", ""),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.fill(1)
			receiver := r.Receiver("q")
			messages, err := receiver.Fetch(r.ctx, 1, 0)
			require.NoError(t, err)

			r.proxy.deaf.Store(true)
			var settle errgroup.Group
			settle.Go(func() error { return receiver.Settle(r.ctx, outcome, messages...) })
			r.await("it is settled", func() bool { return r.metric("busd_messages_settled_total") == 1 })
			r.proxy.cut()
			require.NoError(t, settle.Wait())
		})
	}
}

func TestSettlementAfterARestartHasLostItsLock(t *testing.T) {
	r := newRig(t)
	r.fill(2)
	messages, err := r.Receiver("q").Fetch(r.ctx, 2, 0)
	require.NoError(t, err)
	require.NoError(t, messages[0].Complete(r.ctx))
	r.stop()
	r.awaitOutage(r.Client)
	r.start()
	requireError(t, messages[1].Complete(r.ctx), client.ErrLockLost, surelyFailed)
	assert.Equal(t, []string{"1"}, idsOf(r.stored()))
}

func TestCallsGiveUpAfterTheRetryTime(t *testing.T) {
	t.Parallel()
	const retryFor = 100 * time.Millisecond
	r := newRig(t)
	c := r.dial(r.proxy.addr(), client.RetryFor(retryFor))
	_, err := c.Stores(r.ctx)
	require.NoError(t, err)

	r.proxy.deaf.Store(true)
	left := c.Sender("q").SendAsync(r.ctx, &client.Message{ID: "left"})
	r.await("it is stored", func() bool { return r.counts().Active == 1 })
	r.proxy.sever()
	_, err = left.Wait(r.ctx)
	requireError(t, err, client.ErrUnavailable, outcomeUnknown)

	for name, call := range map[string]func() error{
		"send":    func() error { _, err := c.Sender("q").Send(r.ctx, &client.Message{}); return err },
		"receive": func() error { _, err := c.Receiver("q").Receive(r.ctx, 1); return err },
		"create":  func() error { _, err := c.Queues().Create(r.ctx, "other"); return err },
	} {
		began := time.Now()
		requireError(t, call(), client.ErrUnavailable, surelyFailed, r.proxy.addr())
		assert.GreaterOrEqual(t, time.Since(began), retryFor, name)
	}

	r.proxy.point(r.node.Addr())
	r.await("the sender is back", func() bool {
		_, err := c.Sender("q").Send(r.ctx, &client.Message{ID: "next"})
		return err == nil
	})
	assert.Equal(t, []string{"left", "next"}, idsOf(r.stored()))
}

func TestReceiverRetriesAfreshAfterAnOutageThatNobodyWaitedOut(t *testing.T) {
	const retryFor = 300 * time.Millisecond
	r := newEmptyRig(t)
	receiver := r.dial(r.proxy.addr(), client.RetryFor(retryFor)).Receiver("q")
	brief, cancel := context.WithTimeout(r.ctx, retryFor/6)
	defer cancel()
	_, err := receiver.Receive(brief, 1)
	require.ErrorIs(t, err, client.ErrTimeout)

	time.Sleep(retryFor) // the time between the calls must not count
	began := time.Now()
	_, err = receiver.Receive(r.ctx, 1)
	requireError(t, err, client.ErrUnavailable, surelyFailed)
	assert.GreaterOrEqual(t, time.Since(began), retryFor)
}

func TestSendGivesUpOnAPeerThatNeverSpeaks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.proxy.deaf.Store(true)
	ctx, cancel := context.WithTimeout(r.ctx, 8*time.Second)
	defer cancel()
	_, err := r.dial(r.proxy.addr(), client.RetryFor(0)).Sender("q").Send(ctx, &client.Message{})
	requireError(t, err, client.ErrUnavailable, surelyFailed)
}

func TestCreateIsNotRepeatedAfterALostReply(t *testing.T) {
	r := newRig(t)
	r.proxy.deaf.Store(true)
	var create errgroup.Group
	create.Go(func() error {
		_, err := r.Queues().Create(r.ctx, "other")
		return err
	})
	r.await("it exists", func() bool {
		_, err := r.direct.Queues().Get(r.ctx, "other")
		return err == nil
	})
	r.proxy.cut()
	requireError(t, create.Wait(), client.ErrUnavailable, outcomeUnknown)
}

// newFaultyRig has two stores. Syncs fail on store 0 while broken is set.
func newFaultyRig(t *testing.T, broken *atomic.Bool, settings ...client.Setting) *rig {
	r := newEmptyRig(t)
	options := broker.Options{Dir: "/data", NodeID: "test", Stores: 2}
	options.FS = errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		syncs := op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
		if syncs && broken.Load() && strings.HasPrefix(op.Path, "/data/stores/0") {
			return syscall.EIO
		}
		return nil
	}))
	require.NoError(t, broker.Found(options))
	b := broker.Open(options)
	t.Cleanup(b.Close)
	require.NoError(t, b.AwaitStores(r.ctx))

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	front := rpc.New(b, slog.New(slog.DiscardHandler))
	go func() { _ = front.Serve(listener) }()
	t.Cleanup(front.Stop)
	r.proxy.point(listener.Addr().String())
	r.direct = r.dial(listener.Addr().String())
	r.connect(settings)
	return r
}

func TestStoreFailsMidStream(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	r := newFaultyRig(t, &broken, client.Fragments(2))
	queue, err := r.Queues().Get(r.ctx, "q")
	require.NoError(t, err)
	doomed := keyFor(queue.Fragments[0].Store, 2) // the fragment on store 0, whichever it is
	keys := []string{"", doomed, keyFor(1-queue.Fragments[0].Store, 2)}

	var pending []*client.Pending
	burst := func() {
		for range 300 {
			i := len(pending)
			pending = append(pending, r.sender.SendAsync(r.ctx, &client.Message{ID: fmt.Sprint(i), PartitionKey: keys[i%3]}))
		}
	}
	burst()
	r.requireStored(pending[:1])
	broken.Store(true)
	burst()
	require.NoError(t, r.sender.Flush(r.ctx))
	_, err = r.sender.Send(r.ctx, &client.Message{ID: "refused", PartitionKey: doomed})
	requireError(t, err, client.ErrStoreUnavailable, surelyFailed, "store 0")

	broken.Store(false)
	r.await("the store is back", func() bool {
		stores, err := r.Stores(r.ctx)
		require.NoError(t, err)
		return stores.Stores[0].State == api.StoreState_STORE_STATE_SERVING
	})
	burst()
	r.requireStored(pending[600:])

	copies, last := map[string]int{}, map[string]int{}
	for _, m := range r.stored() {
		copies[m.ID]++
		if number, _ := strconv.Atoi(m.ID); m.PartitionKey != "" {
			require.Greater(t, number, last[m.PartitionKey])
			last[m.PartitionKey] = number
		}
	}
	for i, p := range pending {
		switch result, err := p.Wait(r.ctx); {
		case err == nil:
			require.NotZero(t, copies[result.ID])
		case keys[i%3] != doomed || !errors.Is(err, client.ErrStoreUnavailable):
			require.NoError(t, err)
		case !api.AsError(err).OutcomeUnknown:
			require.Zero(t, copies[result.ID])
		}
	}
	assert.Zero(t, copies["refused"])
}
