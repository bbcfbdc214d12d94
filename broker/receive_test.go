package broker

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func TestReceiveDrawsFairlyFromEveryFragment(t *testing.T) {
	n := newNode(t, 2)
	n.create(fragments(4))
	for index, count := range []int{100, 6, 6, 6} {
		n.sendTo(uint32(index), count)
	}
	for range 8 {
		require.Len(t, n.receive(1), 1)
	}
	require.Equal(t, []int{98, 4, 4, 4}, n.active())
	require.EqualValues(t, 8, n.queue().Counts.Locked, "a receive for one takes one")

	require.Len(t, n.receive(8), 8)
	require.Equal(t, []int{90, 4, 4, 4}, n.active(), "a little credit is not split")
	require.Len(t, n.receive(8), 8)
	require.Equal(t, []int{90, 0, 0, 4}, n.active(), "what one fragment lacks, the next makes up")

	n.sendTo(1, 200)
	require.Len(t, n.receive(4+2*minShare), 4+2*minShare)
	require.Equal(t, []int{90 - minShare, 200 - minShare, 0, 0}, n.active(), "more is shared")
}

func TestReceiveStopsAtTheMessageThatPassesItsBytes(t *testing.T) {
	n := newNode(t, 1)
	n.create(fragments(4))
	for range 8 {
		n.send(&api.Message{Body: make([]byte, 1000)})
	}
	response, err := n.receiver().Receive(ended(), 8, 2500)
	require.NoError(t, err)
	require.Len(t, response.Deliveries, 3)
	require.EqualValues(t, 3, n.queue().Counts.Locked)
}

// Each receiver has just sent a message, so there is always one for it.
func TestReceiveIsNeverEmptyWhileAFragmentHasAMessage(t *testing.T) {
	n := newNode(t, 2)
	n.create(fragments(4))
	r := n.receiver()
	var racing sync.WaitGroup
	for range 4 {
		racing.Go(func() {
			for range 500 {
				_, err := n.Send("q", []*api.Message{{}})
				assert.NoError(t, err)
				response, err := r.Receive(ended(), 1, MaxResponseBytes)
				assert.NoError(t, err)
				assert.Len(t, response.GetDeliveries(), 1)
			}
		})
	}
	racing.Wait()
	require.EqualValues(t, 4*500, n.queue().Counts.Locked)
}

type received struct {
	*api.ReceiveResponse
	err error
}

// waitForOne starts receivers, and returns once the first is waiting.
func (n *node) waitForOne(receivers int) <-chan received {
	r, results := n.receiver(), make(chan received, receivers)
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	n.t.Cleanup(cancel)
	for range receivers {
		go func() {
			response, err := r.Receive(ctx, 1, MaxResponseBytes)
			assert.NoError(n.t, ctx.Err(), "the receiver was not woken")
			results <- received{response, err}
		}()
	}
	n.awaitWaiter()
	return results
}

func (n *node) awaitWaiter() {
	r, err := n.subqueue("q", mainQueue)
	require.NoError(n.t, err)
	n.await("a receiver waits", func() bool {
		return len(r.entity.hubs[r.list.Kind].front) == 1 && len(r.entity.hubs[r.list.Kind].candidates(r.entity.fragments(), nil)) == 0
	})
}

func TestWaitingReceiversAreWoken(t *testing.T) {
	n := newNode(t, 2)
	n.create(fragments(4))
	waiting := n.waitForOne(3)
	sent := n.sendTo(3, 3)
	deliveries := slices.Concat((<-waiting).GetDeliveries(), (<-waiting).GetDeliveries(), (<-waiting).GetDeliveries())
	require.ElementsMatch(t, sent, n.ids(deliveries))

	for i, action := range []api.Action{api.Action_ACTION_ABANDON, api.Action_ACTION_RELEASE} {
		waiting = n.waitForOne(1)
		require.Empty(t, n.settle(action, deliveries[i]))
		require.Equal(t, n.ids(deliveries[i:i+1]), n.ids((<-waiting).GetDeliveries()))
	}

	waiting = n.waitForOne(2)
	_, err := n.DeleteEntity(api.Kind_KIND_QUEUE, "q")
	require.NoError(t, err)
	require.ErrorIs(t, (<-waiting).err, api.ErrNotFound)
	require.ErrorIs(t, (<-waiting).err, api.ErrNotFound)
}

func TestReceiveAndDelete(t *testing.T) {
	n := newNode(t, 2)
	n.create(fragments(2))
	sent := n.sendKeyless(4)
	response, err := n.receiver().Delete(n.receive(3))
	require.NoError(t, err)
	require.Len(t, response.Deliveries, 3)
	require.Nil(t, response.Deliveries[0].LockToken)
	n.restart()
	require.ElementsMatch(t, sent, append(n.ids(response.Deliveries), n.drain()...))
}

func TestBadSettlementsFailAlone(t *testing.T) {
	n := newNode(t, 2)
	n.create(fragments(2))
	n.sendKeyless(2)
	locked := n.receive(2)
	token := locked[0].LockToken
	altered := func(at int) []byte {
		b := slices.Clone(token)
		b[at] ^= 0x80
		return b
	}
	bad := []struct {
		settlement *api.Settlement
		kind       *api.Error
		says       string
	}{
		{&api.Settlement{LockToken: token[:5]}, api.ErrInvalidArgument, "a lock token has 16 bytes, not 5"},
		{&api.Settlement{LockToken: altered(0)}, api.ErrLockLost, "not that of a message's lock"},
		{&api.Settlement{LockToken: altered(1)}, api.ErrLockLost, `not from "q"`},
		{&api.Settlement{LockToken: altered(15)}, api.ErrLockLost, "expired or was already settled"},
		{&api.Settlement{LockToken: token, Action: 9}, api.ErrInvalidArgument, "there is no action 9"},
		{&api.Settlement{LockToken: token, DeadLetterReason: strings.Repeat("r", 4097)}, api.ErrInvalidArgument, "limit is 4096 characters"},
	}
	request := &api.SettleRequest{Entity: "q"}
	for _, c := range bad {
		request.Settlements = append(request.Settlements, c.settlement)
	}
	request.Settlements = append(request.Settlements, &api.Settlement{LockToken: locked[1].LockToken})
	settling, err := n.Settle(request)
	require.NoError(t, err)
	failures := settling.Wait()
	require.Len(t, failures, len(bad))
	for i, c := range bad {
		require.EqualValues(t, i, failures[i].Index)
		requireError(t, failures[i].Error, c.kind, c.says)
	}

	renewed, err := n.Renew(&api.RenewRequest{Entity: "q", LockTokens: [][]byte{token, locked[1].LockToken}})
	require.NoError(t, err)
	require.Len(t, renewed.Failures, 1)
	require.EqualValues(t, 1, renewed.Failures[0].Index, "only the completed message has lost its lock")
	require.GreaterOrEqual(t, renewed.LockedUntilUnixMicros, locked[0].LockedUntilUnixMicros)
}
