package client_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

var modes = map[string][]client.ReceiveOption{"peek-lock": nil, "receive-and-delete": {client.ReceiveAndDelete()}}

// receiveUntilPrefetching takes messages quickly, until the receiver holds more than it handed out.
func (r *rig) receiveUntilPrefetching(from *client.Receiver) (taken []*client.Received) {
	for len(taken) < 200 {
		messages, err := from.Receive(r.ctx, 20)
		require.NoError(r.t, err)
		taken = append(taken, messages...)
	}
	r.await("it has prefetched", func() bool {
		taken = append(taken, r.receiveOne(from))
		return r.metric("busd_messages_delivered_total") > len(taken)+1
	})
	return taken
}

func TestReceiveWaitsForAMessage(t *testing.T) {
	r := newRig(t, client.Fragments(4))
	receiver := r.Receiver("q")
	brief, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
	defer cancel()
	_, err := receiver.Receive(brief, 1)
	requireError(t, err, client.ErrTimeout, surelyFailed)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	r.sender.SendAsync(r.ctx, &client.Message{ID: "late"})
	m := r.receiveOne(receiver)
	assert.Equal(t, "late", m.ID)
	require.NoError(t, m.Complete(r.ctx))
	requireError(t, m.Complete(r.ctx), client.ErrLockLost, surelyFailed)
	assert.Empty(t, r.stored())
}

func TestFetchTakesNoMoreThanItAsksFor(t *testing.T) {
	r := newRig(t, client.Fragments(4))
	receiver := r.Receiver("q")
	messages, err := receiver.Fetch(r.ctx, 5, time.Millisecond)
	require.NoError(t, err)
	assert.Empty(t, messages)

	r.fill(20)
	messages, err = receiver.Fetch(r.ctx, 5, 0)
	require.NoError(t, err)
	assert.Len(t, messages, 5)
	assert.EqualValues(t, 5, r.counts().Locked)

	messages, err = r.Receiver("q", client.ReceiveAndDelete()).Fetch(r.ctx, 100, 0)
	require.NoError(t, err)
	assert.Len(t, messages, 15)
	assert.Len(t, r.stored(), 5)
	requireError(t, messages[0].Complete(r.ctx), client.ErrInvalidArgument, surelyFailed, "no lock")
}

func TestPeekPagesAndLocksNothing(t *testing.T) {
	r := newRig(t, client.Fragments(4))
	r.fill(25)
	var ids []string
	var cursor []byte
	for _, size := range []int{10, 10, 5, 0} {
		page, err := r.Peek(r.ctx, "q", cursor, 10)
		require.NoError(t, err)
		require.Len(t, page.Messages, size)
		ids, cursor = append(ids, idsOf(page.Messages)...), page.Cursor
	}
	assert.ElementsMatch(t, numbered(25), ids)
	r.requireUntouched(25)
}

func TestDeadLetters(t *testing.T) {
	r := newRig(t, client.MaxDeliveries(2))
	r.fill(2)
	receiver := r.Receiver("q", client.MaxPrefetch(0))
	for delivery := 1; delivery <= 2; delivery++ {
		m := r.receiveOne(receiver)
		require.Equal(t, "0", m.ID)
		require.Equal(t, delivery, m.DeliveryCount)
		require.NoError(t, m.Abandon(r.ctx))
	}
	require.NoError(t, r.receiveOne(receiver).DeadLetter(r.ctx, "reason", "description"))
	assert.Equal(t, numbered(2), idsOf(r.stored(client.DeadLetters())))

	dead := r.Receiver("q", client.DeadLetters())
	exhausted, refused := r.receiveOne(dead), r.receiveOne(dead)
	assert.NotEmpty(t, exhausted.DeadLetterReason)
	assert.Equal(t, "reason", refused.DeadLetterReason)
	assert.Equal(t, "description", refused.DeadLetterDescription)
	requireError(t, receiver.Settle(r.ctx, client.Complete, refused), client.ErrInvalidArgument, surelyFailed, "another receiver")
	requireError(t, refused.DeadLetter(r.ctx, "", ""), client.ErrInvalidArgument, surelyFailed, "already")
	require.NoError(t, dead.Settle(r.ctx, client.Complete, exhausted, refused))
	assert.Zero(t, r.counts().DeadLetter)
}

func TestLockExpiresUnlessRenewed(t *testing.T) {
	clock := clockwork.NewFakeClock()
	r := newTimedRig(t, clock)
	r.fill(2)
	receiver := r.Receiver("q")
	messages, err := receiver.Fetch(r.ctx, 2, 0)
	require.NoError(t, err)
	renewed, expired := messages[0], messages[1]

	clock.Advance(40 * time.Second)
	until, err := renewed.Renew(r.ctx)
	require.NoError(t, err)
	assert.WithinDuration(t, renewed.LockedUntil.Add(40*time.Second), until, time.Second)
	clock.Advance(40 * time.Second)

	_, err = expired.Renew(r.ctx)
	requireError(t, err, client.ErrLockLost, surelyFailed)
	requireError(t, expired.Complete(r.ctx), client.ErrLockLost, surelyFailed)
	require.NoError(t, renewed.Complete(r.ctx))
	r.await("the expiry is counted", func() bool {
		clock.Advance(time.Second)
		return r.counts().Active == 1
	})
	again := r.receiveOne(receiver)
	assert.Equal(t, expired.ID, again.ID)
	assert.Equal(t, 2, again.DeliveryCount)
}

func TestDetachedLockOutlivesItsReceiver(t *testing.T) {
	r := newRig(t)
	r.fill(1)
	token := r.receiveOne(r.Receiver("q")).Detach()
	require.NoError(t, r.Close())
	require.EqualValues(t, 1, r.counts().Locked)

	conn, err := grpc.NewClient(r.node.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	_, err = api.NewMessagingClient(conn).Settle(r.ctx, &api.SettleRequest{Entity: "q", Settlements: []*api.Settlement{{LockToken: token}}})
	require.NoError(t, err)
	assert.Empty(t, r.stored())
}

func TestOrderHoldsWhenAReceiverShedsItsPrefetch(t *testing.T) {
	t.Parallel()
	const total = 3000
	r := newRig(t)
	r.fill(total)
	receiver := r.Receiver("q")
	taken := r.receiveUntilPrefetching(receiver)
	r.await("the prefetch is shed", func() bool { return r.counts().Locked == uint64(len(taken)) })
	for len(taken) < total {
		taken = append(taken, r.receiveOne(receiver))
	}
	for i, id := range numbered(total) {
		require.Equal(t, id, taken[i].ID)
		require.Equal(t, 1, taken[i].DeliveryCount)
	}
}

func TestClosingLosesNothingAndLeavesNothingLocked(t *testing.T) {
	const total = 2000
	for name, options := range modes {
		for how, closeIt := range map[string]func(*rig, *client.Receiver){
			"receiver": func(r *rig, receiver *client.Receiver) { require.NoError(r.t, receiver.Close(r.ctx)) },
			"client":   func(r *rig, _ *client.Receiver) { require.NoError(r.t, r.Close()) },
			"ended context": func(r *rig, receiver *client.Receiver) {
				_ = receiver.Close(ended())
				require.NoError(r.t, r.Close())
			},
		} {
			t.Run(name+"/"+how, func(t *testing.T) {
				r := newRig(t, client.Fragments(4))
				r.fill(total)
				receiver := r.Receiver("q", options...)
				taken := r.receiveUntilPrefetching(receiver)
				closeIt(r, receiver)
				if options == nil {
					taken = nil // they were not settled
				}
				r.requireUntouched(total - len(taken))
				_, err := receiver.Receive(r.ctx, 1)
				requireError(t, err, client.ErrClosed, surelyFailed)
			})
		}
	}
}

func TestClosingEndsTheCallsThatWait(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(context.Context, *client.Receiver) ([]*client.Received, error){
		"receive": func(ctx context.Context, r *client.Receiver) ([]*client.Received, error) { return r.Receive(ctx, 1) },
		"fetch": func(ctx context.Context, r *client.Receiver) ([]*client.Received, error) {
			return r.Fetch(ctx, 1, time.Hour)
		},
	} {
		for _, total := range []int{2, 2000} { // the call is waiting, or is busy
			t.Run(fmt.Sprint(name, total), func(t *testing.T) {
				r := newRig(t)
				r.fill(total)
				receiver := r.Receiver("q")
				var calls errgroup.Group
				var begun atomic.Int64
				calls.Go(func() (err error) {
					for err == nil {
						begun.Add(1)
						_, err = call(r.ctx, receiver)
					}
					return err
				})
				r.await("some are taken", func() bool { return begun.Load() > 2 })
				began := time.Now()
				require.NoError(t, receiver.Close(r.ctx))
				if name == "fetch" && total > 2 && time.Since(began) >= client.FetchGrace { // its answer may have been cut off
					r.await("at most that one is locked", func() bool { return r.counts().Locked <= 1 })
				} else {
					r.requireUntouched(total)
				}
				requireError(t, calls.Wait(), client.ErrClosed, surelyFailed)
			})
		}
	}
}

func TestRefusedSettlementKeepsTheMessageHeld(t *testing.T) {
	r := newRig(t)
	r.fill(2)
	receiver := r.Receiver("q")
	for _, size := range []int{api.MaxReasonChars + 1, api.MaxFrameBytes} {
		err := r.receiveOne(receiver).DeadLetter(r.ctx, strings.Repeat("x", size), "")
		requireError(t, err, client.ErrInvalidArgument, surelyFailed, "4096")
	}
	require.NoError(t, receiver.Close(r.ctx))
	r.requireUntouched(2)
}

func TestSettlingOnADeletedQueueSurelyFails(t *testing.T) {
	r := newRig(t)
	r.fill(1)
	receiver := r.Receiver("q")
	m := r.receiveOne(receiver)
	_, err := r.Queues().Delete(r.ctx, "q")
	require.NoError(t, err)
	requireError(t, m.Complete(r.ctx), client.ErrNotFound, surelyFailed)
	_, err = receiver.Receive(r.ctx, 1)
	requireError(t, err, client.ErrNotFound, surelyFailed)
}

func TestPrefetchIsBoundedInBytes(t *testing.T) {
	const total, size, bound = 12, 4 << 20, 32 << 20
	r := newRig(t, client.MaxMessageSize(size))
	receiver := r.Receiver("q")
	var pending []*client.Pending
	for range total {
		pending = append(pending, r.sender.SendAsync(r.ctx, &client.Message{Body: make([]byte, size)}))
	}
	r.requireStored(pending)

	// The call leaves credit for them all, and nobody to take them.
	taken, err := receiver.Receive(r.ctx, 1000)
	require.NoError(t, err)
	r.await("the prefetch is shed", func() bool { return r.metric(`busd_messages_settled_total{action="release"}`) > 0 })
	assert.LessOrEqual(t, r.metric("busd_messages_delivered_total")-len(taken), bound/size)
	for len(taken) < total {
		taken = append(taken, r.receiveOne(receiver))
	}
}
