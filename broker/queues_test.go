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
	_, err := n.CreateEntity(&api.CreateEntityRequest{Name: "Q"})
	requireError(t, err, api.ErrAlreadyExists, `queue "q" already exists`)
	n.sendKeyless(3)

	locked := n.receive(1)
	_, err = n.UpdateEntity(&api.UpdateEntityRequest{Name: "Q", Settings: &api.Settings{LockDuration: durationpb.New(time.Hour)}})
	require.NoError(t, err)
	_, err = n.UpdateEntity(&api.UpdateEntityRequest{Name: "q", Settings: fragments(2)})
	requireError(t, err, api.ErrNotAllowed, "confirmed")

	purged, err := n.PurgeEntity(t.Context(), &api.PurgeEntityRequest{Name: "q"})
	require.NoError(t, err)
	require.EqualValues(t, 2, purged.Purged)
	require.Empty(t, n.settle(api.Action_ACTION_DEAD_LETTER, locked...))

	n.restart()
	require.Equal(t, time.Hour, n.queue().Settings.LockDuration.AsDuration())
	require.EqualValues(t, 1, n.queue().Counts.DeadLetter)

	pending, err := n.DeleteEntity(api.Kind_KIND_QUEUE, "q")
	require.NoError(t, err)
	require.Empty(t, pending)
	_, err = n.GetEntity(api.Kind_KIND_QUEUE, "q")
	requireError(t, err, api.ErrNotFound, `queue "q" does not exist`)

	require.Zero(t, n.create(nil).Counts.Bytes, "the name is a new queue's")
	require.EqualValues(t, 1, n.send(&api.Message{})[0].Sequence)
}

func TestBadQueueIsNotCreated(t *testing.T) {
	n := newNode(t, 1)
	_, err := n.CreateEntity(&api.CreateEntityRequest{Name: "a b"})
	requireError(t, err, api.ErrInvalidArgument, "bad name")
	_, err = n.CreateEntity(&api.CreateEntityRequest{Name: "q", Settings: fragments(257)})
	requireError(t, err, api.ErrInvalidArgument, "from 1 to 256")
	page, err := n.ListEntities(&api.ListEntitiesRequest{})
	require.NoError(t, err)
	require.Empty(t, page.Entities)
}

func TestListingPagesInOrderOfName(t *testing.T) {
	n := newNode(t, 1)
	_, err := n.CreateEntity(&api.CreateEntityRequest{Name: "t", Kind: api.Kind_KIND_TOPIC})
	require.NoError(t, err)
	var bulky []*api.Rule // two subscriptions fill a page
	for i := range 10 {
		bulky = append(bulky, &api.Rule{Name: fmt.Sprint(i), Parameters: map[string]*api.Value{
			"p": {Kind: &api.Value_Binary{Binary: make([]byte, MaxResponseBytes/19)}},
		}})
	}
	var want, got []string
	for i := range 3 {
		want = append(want, fmt.Sprintf("t/subscriptions/%c%02d", "qQ"[i%2], i))
	}
	for _, name := range slices.Backward(want) {
		_, err := n.CreateEntity(&api.CreateEntityRequest{Name: name, Rules: bulky})
		require.NoError(t, err)
	}
	token := ""
	for _, last := range []bool{false, true} {
		page, err := n.ListEntities(&api.ListEntitiesRequest{Topic: "t", PageToken: token})
		require.NoError(t, err)
		token = page.NextPageToken
		require.Equal(t, last, token == "")
		for _, queue := range page.Entities {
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
