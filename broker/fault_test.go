package broker

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

// newFaultyNode has a queue with fragment i on store i of 3, and a directory that can go wrong.
func newFaultyNode(t *testing.T, dir string) (*node, *faultyDisk) {
	return newWatchfulNode(t, dir, sitePatience)
}

// newWatchfulNode is a faulty node that fails any store whose disk is silent for so long.
func newWatchfulNode(t *testing.T, dir string, stall time.Duration) (*node, *faultyDisk) {
	disk := newFaultyDisk(dir)
	n := foundNode(t, Options{Stores: 3, FS: disk, StallTimeout: stall})
	n.create(fragments(3))
	return n, disk
}

func (n *node) setEnabled(id uint32, enabled bool) {
	n.t.Helper()
	_, err := n.SetStoreEnabled(n.t.Context(), id, enabled)
	require.NoError(n.t, err)
	if enabled && n.far != nil { // either node may win the election
		n.awaitFarLeads()
	}
}

// awaitState waits on store 1, the one that goes wrong.
func (n *node) awaitState(state api.StoreState) {
	n.t.Helper()
	n.await(state.String(), func() bool { return n.ListStores().Stores[1].State == state })
}

// withEachFault runs a test for each way in which store 1 can go down and return.
func withEachFault(t *testing.T, test func(t *testing.T, n *node, breakStore func() (mend func()), state api.StoreState)) {
	run := func(name string, state api.StoreState, stall time.Duration, breakStore func(*node, *faultyDisk) (mend func())) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, disk := newWatchfulNode(t, "/data/stores/1", stall)
			test(t, n, func() func() { return breakStore(n, disk) }, state)
		})
	}
	run("disabled", api.StoreState_STORE_STATE_DISABLED, sitePatience, func(n *node, _ *faultyDisk) func() {
		n.setEnabled(1, false)
		return func() { n.setEnabled(1, true) }
	})
	run("failing", api.StoreState_STORE_STATE_FAILED, sitePatience, func(_ *node, d *faultyDisk) func() { return d.fail() })
	run("hanging", api.StoreState_STORE_STATE_FAILED, hangTimeout, func(n *node, d *faultyDisk) func() { return d.hang(n.t) })
}

func TestStoreThatIsDownStopsOnlyItsFragments(t *testing.T) {
	withEachFault(t, func(t *testing.T, n *node, breakStore func() func(), state api.StoreState) {
		stranded := n.sendTo(1, 5)
		locked := n.receive(1)
		mend := breakStore()

		// These meet the fault before the broker knows of it.
		sent := n.sendKeyless(3)
		n.awaitState(state)
		require.ElementsMatch(t, sent, n.drain())

		sent = n.sendKeyless(12)
		require.Equal(t, []int{6, 0, 6}, n.active())
		results := n.try(n.keyedTo(1), n.keyedTo(2))
		requireError(t, results[0].Error, api.ErrStoreUnavailable, `fragment 1 of "q": store 1 is`)
		require.True(t, results[0].Error.Retryable)
		require.False(t, results[0].Error.OutcomeUnknown)
		require.ElementsMatch(t, append(sent, results[1].Id), n.drain())

		requireError(t, n.settle(api.Action_ACTION_COMPLETE, locked...)[0].Error, api.ErrStoreUnavailable, "store 1 is")
		for _, f := range n.queue().Fragments {
			require.Equal(t, f.Id != 1, f.Available)
		}
		purged, err := n.PurgeEntity(t.Context(), &api.PurgeEntityRequest{Name: "q"})
		require.NoError(t, err)
		require.Equal(t, []uint32{1}, purged.UnavailableFragments)
		require.True(t, n.CanSend())

		waiting := n.waitForOne(1)
		mend()
		back := append(n.ids((<-waiting).GetDeliveries()), n.drain()...)
		// The one keyless send that the fault caught may have been stored here too.
		require.LessOrEqual(t, len(back), len(stranded)+1)
		require.Equal(t, stranded, back[:len(stranded)])
		require.NotContains(t, back, results[0].Id)
		require.Equal(t, n.sendTo(1, 1), n.drain())
	})
}

func TestKeyedSendThatAFaultCatchesIsNotRerouted(t *testing.T) {
	withEachFault(t, func(t *testing.T, n *node, breakStore func() func(), _ api.StoreState) {
		mend := breakStore()
		failure := n.try(n.keyedTo(1))[0].Error
		requireError(t, failure, api.ErrStoreUnavailable, `fragment 1 of "q"`)
		require.True(t, failure.Retryable)
		require.Empty(t, n.drain())

		n.await("the fragment is down", func() bool { return !n.queue().Fragments[1].Available })
		mend()
		n.await("the fragment is back", func() bool { return n.queue().Fragments[1].Available })
		if !failure.OutcomeUnknown {
			require.Empty(t, n.drain())
		}
	})
}

func TestAdminChangesReachAStoreWhenItReturns(t *testing.T) {
	withEachFault(t, func(t *testing.T, n *node, breakStore func() func(), state api.StoreState) {
		_, err := n.CreateEntity(&api.CreateEntityRequest{Name: "deleted", Settings: fragments(3)})
		require.NoError(t, err)
		_, err = n.Send("deleted", []*api.Message{n.keyedTo(1)})
		require.NoError(t, err)
		require.NotZero(t, n.ListStores().Stores[1].MessageBytes)
		mend := breakStore()

		_, err = n.UpdateEntity(&api.UpdateEntityRequest{Name: "q", Settings: &api.Settings{LockDuration: durationpb.New(time.Hour)}})
		require.NoError(t, err)
		n.awaitState(state)
		pending, err := n.DeleteEntity(api.Kind_KIND_QUEUE, "deleted")
		require.NoError(t, err)
		require.Equal(t, []uint32{1}, pending)
		created, err := n.CreateEntity(&api.CreateEntityRequest{Name: "created", Settings: fragments(3)})
		require.NoError(t, err)
		require.EqualValues(t, 1, created.Fragments[2].Store)

		mend()
		n.awaitState(api.StoreState_STORE_STATE_SERVING)
		n.await("the deleted queue's messages go", func() bool { return n.ListStores().Stores[1].MessageBytes == 0 })
		results, err := n.Send("created", []*api.Message{n.keyedTo(2)})
		require.NoError(t, err)
		require.Nil(t, results[0].Error)
		n.sendTo(1, 1)
		response, err := n.receiver().Receive(ended(), 1, MaxResponseBytes)
		require.NoError(t, err)
		require.Equal(t, time.Hour, response.LockDuration.AsDuration())
	})
}

func TestDisabledStoreStaysSoThroughARestart(t *testing.T) {
	n := newNode(t, 1)
	n.create(fragments(2))
	sent := n.sendKeyless(2)
	n.setEnabled(0, false)
	n.restart()

	require.False(t, n.CanSend())
	requireError(t, n.try(&api.Message{})[0].Error, api.ErrStoreUnavailable, "store 0 is disabled")
	_, err := n.Receiver("q", api.Subqueue_SUBQUEUE_MAIN, nil)
	requireError(t, err, api.ErrStoreUnavailable, "store 0 is disabled")
	_, err = n.SetStoreEnabled(t.Context(), 1, true)
	requireError(t, err, api.ErrNotFound, "stores 0 to 0")

	n.setEnabled(0, true)
	require.ElementsMatch(t, sent, n.drain())
}

func TestFullStoreRefusesSendsAndCanBeDrained(t *testing.T) {
	t.Parallel()
	n, disk := newFaultyNode(t, "/data/stores/1")
	backlog := n.sendTo(1, 5)
	disk.free.Store(100 << 20)
	n.awaitState(api.StoreState_STORE_STATE_FULL)

	sent := n.sendKeyless(12)
	failure := n.try(n.keyedTo(1))[0].Error
	requireError(t, failure, api.ErrDiskFull, `fragment 1 of "q"`, "100 MiB free", "640 MiB is kept in reserve")
	require.True(t, failure.Retryable)
	require.False(t, failure.OutcomeUnknown)
	require.Equal(t, []int{6, 5, 6}, n.active())

	_, err := n.CreateEntity(&api.CreateEntityRequest{Name: "other", Settings: fragments(3)})
	require.NoError(t, err)
	n.restart()
	require.ElementsMatch(t, slices.Concat(backlog, sent), n.drain())

	disk.free.Store(diskBytes)
	n.awaitState(api.StoreState_STORE_STATE_SERVING)
	require.Equal(t, n.sendTo(1, 1), n.drain())
}

func TestFullStoreKeepsASendersChainAndFirstResults(t *testing.T) {
	t.Parallel()
	n, disk := newFaultyNode(t, "/data/stores/1")
	first := n.frame(1, n.keyedTo(1))
	stored := n.pipeline(n.stream(1), first)[0]
	disk.free.Store(100 << 20)
	n.awaitState(api.StoreState_STORE_STATE_FULL)

	results := n.pipeline(n.stream(2), first, n.frame(2, n.keyedTo(1)), n.frame(3, n.keyedTo(1)))
	require.Equal(t, stored.Sequence, results[0].Sequence)
	for _, refused := range results[1:] {
		requireError(t, refused.Error, api.ErrDiskFull)
		require.False(t, refused.Error.OutcomeUnknown)
	}
}

func TestFillingStoreRefusesItsLargestQueueFirst(t *testing.T) {
	t.Parallel()
	n, disk := newFaultyNode(t, "/data/stores/1")
	_, err := n.CreateEntity(&api.CreateEntityRequest{Name: "small", Settings: fragments(3)})
	require.NoError(t, err)
	large := n.keyedTo(1)
	large.Body = make([]byte, 1<<20)
	n.send(large)
	disk.free.Store(600 << 20)
	n.awaitState(api.StoreState_STORE_STATE_FULL)

	require.ErrorIs(t, n.try(n.keyedTo(1))[0].Error, api.ErrDiskFull)
	results, err := n.Send("small", []*api.Message{n.keyedTo(1)})
	require.NoError(t, err)
	require.Nil(t, results[0].Error)
}

func TestMessagesFlowWhileTheCatalogIsDown(t *testing.T) {
	t.Parallel()
	n, disk := newFaultyNode(t, "/data/catalog")
	mendCatalog := disk.fail()
	_, err := n.CreateEntity(&api.CreateEntityRequest{Name: "caught"})
	requireError(t, err, api.ErrStoreUnavailable, "the catalog")
	n.await("the catalog fails", func() bool { return n.ListStores().Catalog.State == api.StoreState_STORE_STATE_FAILED })

	_, err = n.DeleteEntity(api.Kind_KIND_QUEUE, "q")
	requireError(t, err, api.ErrStoreUnavailable, "the catalog is down")
	require.False(t, api.AsError(err).OutcomeUnknown)
	require.True(t, n.CanSend())
	require.ElementsMatch(t, n.sendKeyless(6), n.drain())
	sent := n.sendKeyless(3)

	mendCatalog()
	n.await("the catalog returns", func() bool { return n.ListStores().Catalog.State == api.StoreState_STORE_STATE_SERVING })
	_, err = n.CreateEntity(&api.CreateEntityRequest{Name: "later"})
	require.NoError(t, err)
	require.ElementsMatch(t, sent, n.drain())
}
