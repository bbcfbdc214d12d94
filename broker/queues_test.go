package broker

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

func TestQueueFromCreationToDeletion(t *testing.T) {
	n := newNode(t, 2)
	require.Len(t, n.create(nil).Fragments, 1)
	_, err := n.CreateQueue("Q", nil)
	requireError(t, err, api.ErrAlreadyExists, `queue "q" already exists`)
	n.sendKeyless(3)

	locked := n.receive(1)
	_, err = n.UpdateQueue("Q", &api.Settings{LockDuration: durationpb.New(time.Hour)})
	require.NoError(t, err)
	_, err = n.UpdateQueue("q", fragments(2))
	requireError(t, err, api.ErrInvalidArgument, "fixed at creation")

	purged, err := n.PurgeQueue(t.Context(), "q", api.Subqueue_SUBQUEUE_MAIN)
	require.NoError(t, err)
	require.EqualValues(t, 2, purged.Purged)
	require.Empty(t, n.settle(api.Action_ACTION_DEAD_LETTER, locked...))

	n.restart()
	require.Equal(t, time.Hour, n.queue().Settings.LockDuration.AsDuration())
	require.EqualValues(t, 1, n.queue().Counts.DeadLetter)

	pending, err := n.DeleteQueue("q")
	require.NoError(t, err)
	require.Empty(t, pending)
	_, err = n.GetQueue("q")
	requireError(t, err, api.ErrNotFound, `queue "q" does not exist`)

	require.Zero(t, n.create(nil).Counts.Bytes, "the name is a new queue's")
	require.EqualValues(t, 1, n.send(&api.Message{})[0].Sequence)
}

func TestBadQueueIsNotCreated(t *testing.T) {
	n := newNode(t, 1)
	_, err := n.CreateQueue("a b", nil)
	requireError(t, err, api.ErrInvalidArgument, "bad name")
	_, err = n.CreateQueue("q", fragments(257))
	requireError(t, err, api.ErrInvalidArgument, "from 1 to 256")
	page, err := n.ListQueues("")
	require.NoError(t, err)
	require.Empty(t, page.Queues)
}

func TestListQueuesPagesInOrderOfName(t *testing.T) {
	n := newNode(t, 1)
	var want, got []string
	for i := range pageFragments/api.MaxFragments + 2 {
		want = append(want, fmt.Sprintf("%c%02d", "qQ"[i%2], i))
	}
	for _, name := range slices.Backward(want) {
		_, err := n.CreateQueue(name, fragments(api.MaxFragments))
		require.NoError(t, err)
	}
	token := ""
	for _, last := range []bool{false, true} {
		page, err := n.ListQueues(token)
		require.NoError(t, err)
		token = page.NextPageToken
		require.Equal(t, last, token == "")
		for _, queue := range page.Queues {
			got = append(got, queue.Name)
		}
	}
	require.Equal(t, want, got)
}

func TestFragmentsSpreadEvenlyOverStores(t *testing.T) {
	for stores, each := range map[int]uint32{16: 1, 4: 4} {
		n := newNode(t, stores)
		n.create(fragments(16))
		sent := n.sendKeyless(16)
		for _, s := range n.ListStores().Stores {
			require.Equal(t, each, s.Fragments)
			require.Equal(t, n.queue().Counts.Bytes/uint64(stores), s.MessageBytes)
		}
		require.ElementsMatch(t, sent, n.drain())
	}
}
