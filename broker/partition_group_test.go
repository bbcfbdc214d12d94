package broker

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
)

func inGroup(settings *api.Settings) *api.Settings {
	settings.PartitionGroup = new("shop")
	return settings
}

func (n *node) storesOf(name string) []uint32 { return n.entityByName(name).definition().Stores }

// requireTogether sends the same keys to some entities, and checks that each lands on one fragment number and store.
func (n *node) requireTogether(names ...string) {
	n.t.Helper()
	var want []uint32
	for _, name := range names {
		n.await("the routing has changed", func() bool { return n.entityByName(name).definition().Handover == nil })
		var messages []*api.Message
		for i := range 64 {
			messages = append(messages, &api.Message{PartitionKey: fmt.Sprint("key", i)})
		}
		var got []uint32
		for _, sequence := range n.post(name, messages...) {
			got = append(got, api.FragmentOf(sequence))
		}
		if want == nil {
			want = got
		}
		require.Equal(n.t, want, got, name)
		require.Equal(n.t, n.storesOf(names[0]), n.storesOf(name), name)
	}
}

func TestPartitionGroupGrowsAsOneAndTakesLateMembers(t *testing.T) {
	t.Parallel()
	n := newNode(t, 5)
	require.NoError(t, n.createError("orders", fragments(2)))
	n.update("orders", inGroup(&api.Settings{}))
	n.must(n.CreateEntity(&api.CreateEntityRequest{Name: "payments", Kind: api.Kind_KIND_TOPIC, Settings: &api.Settings{PartitionGroup: new("Shop")}}))
	n.requireTogether("orders", "payments")

	n.resize("payments", 3)
	n.requireTogether("orders", "payments")
	n.resize("orders", 7)
	n.update("orders", &api.Settings{
		Pins: &api.Pins{Items: []*api.Pin{{Key: "key1", Prefix: true, Fragments: 2}}}, HotKeys: &api.HotKeys{Items: []*api.HotKey{{Key: "key2", Fragments: 3, By: "user"}}},
	})
	n.requireTogether("orders", "payments")
	require.Len(t, n.get("payments").Settings.Pins.Items, 1)

	n.remove("orders")
	n.restart()
	refunds := inGroup(&api.Settings{Fragments: new(uint32(7)), Partitioner: new("Consistent"), DedupWindow: durationpb.New(time.Minute)})
	requireError(t, n.createError("refunds", refunds), api.ErrInvalidArgument, `under duplicate detection the hot key "key2"`)
	n.update("payments", &api.Settings{HotKeys: &api.HotKeys{}})
	n.await("the hot key has gone", func() bool { return n.entityByName("payments").definition().Handover == nil })
	require.NoError(t, n.createError("refunds", refunds))
	n.requireTogether("payments", "refunds")
	require.True(t, n.entityByName("refunds").definition().Routing.ById)

	n.update("refunds", &api.Settings{PartitionGroup: new("")})
	n.resize("refunds", 8)
	require.EqualValues(t, 7, n.get("payments").Settings.GetFragments())
	requireError(t, n.updateError("refunds", inGroup(&api.Settings{})), api.ErrInvalidArgument, `where "payments" has them`)
}

func TestPartitionGroupRefusesWhatWouldPartIt(t *testing.T) {
	t.Parallel()
	n := newNode(t, 2)
	require.NoError(t, n.createError("orders", inGroup(fragments(4))))
	for says, settings := range map[string]*api.Settings{
		`share their fragments, and "orders" has 4`: fragments(8),
		`partitioner, and "orders" has consistent`:  {Partitioner: new(api.Murmur2)},
		`key-expr, and "orders" has none`:           {KeyExpr: new("tenant")},
		"share their pins":                          {Pins: &api.Pins{Items: []*api.Pin{{Key: "big"}}}},
	} {
		requireError(t, n.createError("other", inGroup(settings)), api.ErrInvalidArgument, `cannot join partition group "shop"`, says)
	}
	spread := func(by string) *api.Settings {
		return &api.Settings{HotKeys: &api.HotKeys{Items: []*api.HotKey{{Key: "hot", Fragments: 2, By: by}}}}
	}
	requireError(t, n.updateError("orders", spread("")), api.ErrInvalidArgument, "must be spread by an expression")

	require.NoError(t, n.createError("carts", inGroup(withSessions())))
	requireError(t, n.updateError("orders", spread("user")), api.ErrInvalidArgument, "changes as one", `"carts"`, "sessions")
	require.Empty(t, n.get("orders").Settings.HotKeys.Items)

	// A member that is still draining holds up the others' next change.
	n.post("carts", inSession(movingKeys(t, 1, 4, 8)[0], 1)...)
	n.resize("orders", 8)
	require.Len(t, n.get("carts").Fragments, 8)
	next := n.entityByName("orders").definition().CloneVT()
	next.Settings.Fragments = new(uint32(9))
	n.admin.Lock()
	_, err := n.planChange(next)
	n.admin.Unlock()
	require.Equal(t, unsettled{n.entityByName("carts")}, err)
}

func TestPartitionGroupMovesAsOne(t *testing.T) {
	t.Parallel()
	n := newNode(t, 2)
	names := []string{"orders", "payments", "refunds"}
	for _, name := range names {
		require.NoError(t, n.createError(name, inGroup(fragments(4))))
	}
	n.requireTogether(names...)
	home := n.storesOf("orders")[0]
	requireOn := func(store uint32) {
		t.Helper()
		n.awaitMoves()
		require.Equal(t, store, n.storesOf("orders")[0])
		n.requireTogether(names...)
	}

	release := n.holdCopies()
	n.beginMove("payments", 0, 1-home)
	require.Len(t, n.moves(), 3)
	requireError(t, n.createError("late", inGroup(&api.Settings{})), api.ErrNotAllowed, "being changed or moved")
	_, err := n.CancelMove(&api.CancelMoveRequest{Entity: "refunds"})
	require.NoError(t, err)
	requireOn(home)
	release()

	// One member has arrived by the time that another's move is canceled.
	begin := func(name string) {
		require.NoError(t, n.change(func() error {
			return n.beginMoves(catalog.Relocation{Entity: n.entityByName(name).definition(), To: 1 - home})
		}))
	}
	begin("orders")
	n.awaitMoves()
	release = n.holdCopies()
	begin("payments")
	_, err = n.CancelMove(&api.CancelMoveRequest{Entity: "payments"})
	require.NoError(t, err)
	release()
	requireOn(home)

	n.beginMove("refunds", 0, 1-home)
	requireOn(1 - home)
	begun, err := n.RebalanceStores(&api.RebalanceStoresRequest{})
	require.NoError(t, err)
	require.Len(t, begun.Moves, 3)
	requireOn(1 - home)
	require.ElementsMatch(t, []uint32{0, 0, 1, 1}, n.storesOf("orders"))
}
