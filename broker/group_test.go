package broker

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func (n *node) receiveFrom(ctx context.Context, from *api.FragmentChoice) ([]*api.Delivery, error) {
	r, err := n.Receiver("q", api.Subqueue_SUBQUEUE_MAIN, nil)
	if err == nil {
		err = r.From(from)
	}
	if err != nil {
		return nil, err
	}
	response, err := r.Receive(ctx, 1, MaxResponseBytes)
	return response.GetDeliveries(), err
}

// waitFrom starts a receiver, and returns once it waits for a fragment.
func (n *node) waitFrom(from *api.FragmentChoice, index uint32) (arrived func() []string) {
	got := make(chan []*api.Delivery, 1)
	go func() {
		deliveries, _ := n.receiveFrom(n.t.Context(), from)
		got <- deliveries
	}()
	n.await("it waits", func() bool {
		e := n.entityByName("q")
		return index < e.fragments() && e.hubs[0].signal(index).watched.Load() > 0
	})
	return func() []string { return n.ids(<-got) }
}

func TestEachWaitingInstanceHearsOfItsOwnFragments(t *testing.T) {
	t.Parallel()
	n := newRemoteNode(t)
	n.create(fragments(4))
	even, odd := n.waitFrom(&api.FragmentChoice{Instances: 2}, 0), n.waitFrom(&api.FragmentChoice{Instance: 1, Instances: 2}, 1)
	require.Equal(t, n.sendTo(3, 1), odd())
	require.Equal(t, n.sendTo(2, 1), even())
}

func TestOwnershipHoldsThroughAnyNode(t *testing.T) {
	t.Parallel()
	n := newRemoteNode(t)
	n.create(fragments(2))
	own := func(member byte, epoch uint64, release bool) uint64 {
		response, err := n.OwnFragment(&api.OwnFragmentRequest{
			Entity: "q", Fragment: 1, Member: bytes.Repeat([]byte{member}, api.MemberIDBytes), Epoch: epoch, Release: release,
		})
		require.NoError(t, err)
		return response.Epoch
	}
	beat, err := n.Heartbeat(&api.HeartbeatRequest{Entity: "q", Member: make([]byte, api.MemberIDBytes)})
	require.NoError(t, err)
	require.Equal(t, []uint32{0, 1}, beat.Assigned)

	first := &api.FragmentChoice{Fragments: []uint32{1}, Epoch: own(1, 0, false)}
	n.restart()
	require.Zero(t, own(2, 0, false))
	arrived := n.waitFrom(first, 1)
	sent := n.sendTo(1, 3)
	require.Equal(t, sent[:1], arrived())

	// That it looks empty to an outsider hides nothing from its owner.
	require.Empty(t, n.receive(1))
	taken, err := n.receiveFrom(t.Context(), first)
	require.NoError(t, err)
	require.Equal(t, sent[1:2], n.ids(taken))

	own(1, first.Epoch, true)
	_, err = n.receiveFrom(t.Context(), first)
	requireError(t, err, api.ErrFragmentLost)
	require.Equal(t, sent[2:], n.ids(n.receive(1)))
	require.Zero(t, own(2, 0, false), "messages are still locked")
}
