package broker

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/fragment/fragmentpb"
)

func (n *node) beginMove(name string, index, to uint32) {
	n.t.Helper()
	_, err := n.MoveFragment(&api.MoveFragmentRequest{Entity: name, Fragment: index, Store: to})
	require.NoError(n.t, err)
}

func (n *node) moves() []*api.Move {
	listed, err := n.ListMoves(&api.ListMovesRequest{})
	assert.NoError(n.t, err)
	return listed.GetMoves()
}

func (n *node) awaitMoves() {
	n.t.Helper()
	n.await("the moves have ended", func() bool { return len(n.moves()) == 0 })
	require.Nil(n.t, n.catchUp())
}

// swapStores moves each fragment of some entities to the other of two stores.
func (n *node) swapStores(names ...string) {
	n.t.Helper()
	before := map[string][]*api.Fragment{}
	for _, name := range names {
		before[name] = n.get(name).Fragments
		for _, f := range before[name] {
			n.beginMove(name, f.Id, 1-f.Store)
		}
	}
	n.awaitMoves()
	for _, name := range names {
		for i, f := range n.get(name).Fragments {
			require.Equal(n.t, 1-before[name][i].Store, f.Store)
		}
	}
}

// holdCopies keeps moves waiting for their turn.
func (n *node) holdCopies() (release func()) {
	for range maxCopies {
		n.copies <- struct{}{}
	}
	return func() {
		for range maxCopies {
			<-n.copies
		}
	}
}

func TestAReadThatAMoveThereAndBackOvertakesIsNoDamage(t *testing.T) {
	n := newTimedNode(t)
	n.addQueue("q", nil)
	n.send(&api.Message{Id: "m"})
	e := n.entityByName("q")
	found, err := e.leader(0).Peek(e.id(0), fragment.List{}, 0, 1, nil)
	require.Nil(t, err)
	require.Len(t, found, 1)
	n.swapStores("q")
	n.swapStores("q")

	_, whole := fragment.Load(found)
	require.True(t, whole, "the store has stopped")
	require.Equal(t, []string{"m"}, n.ids(n.take("q", mainQueue, nil, 1)))
}

// A receiver locks messages, their fragment moves, and it locks more there before it has read the first.
func TestAReadThatAMoveOvertakesLetsNoLaterMessagePass(t *testing.T) {
	t.Parallel()
	for _, later := range []string{"locked here", "from another node"} {
		t.Run(later, func(t *testing.T) {
			n := newTimedNode(t)
			n.addQueue("q", nil)
			sent := n.sendKeyless(4)
			e, haul := n.entityByName("q"), &fragment.Haul{Bytes: MaxResponseBytes}
			e.leader(0).Take(e.id(0), fragment.List{}, 2, haul)
			require.Len(t, haul.Found, 2)

			n.swapStores("q")
			n.await("the old store has freed their bytes", func() bool {
				read, _ := fragment.Load(haul.Found)
				return len(read) == 0
			})
			var arrived []*api.Delivery
			if later == "locked here" {
				e.leader(0).Take(e.id(0), fragment.List{}, 2, haul)
			} else {
				arrived = n.receive(2)
			}
			require.Equal(t, 4, len(haul.Found)+len(arrived))

			require.Empty(t, new(loan).load(e, haul.Found, arrived))
			again := n.receive(4)
			require.Equal(t, sent, n.ids(again))
			for _, d := range again {
				require.EqualValues(t, 1, d.DeliveryCount)
			}
		})
	}
}

func TestLocksSessionsAndRecordsFollowAMove(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addTopic("t", &api.Settings{DedupWindow: durationpb.New(time.Hour)})
		n.subscribe(subA, withSessions())
		n.subscribe(subB, nil)
		batch := inSession("s", 3)
		sequences := n.post("t", batch...)
		granted := n.accept(subA, new("s"))
		require.NoError(t, n.held(subA, granted).SetState([]byte("state")))
		inSession, plain := n.take(subA, mainQueue, granted, 2), n.take(subB, mainQueue, nil, 2)

		n.swapStores("t")
		n.swapStores("t")
		n.swapStores("t")
		state, err := n.held(subA, granted).State()
		require.NoError(t, err)
		require.Equal(t, "state", string(state.Data))
		renewed, err := n.Renew(&api.RenewRequest{Entity: subB, LockTokens: [][]byte{plain[0].LockToken}})
		require.NoError(t, err)
		require.Empty(t, renewed.Failures)
		n.end(subA, api.Action_ACTION_COMPLETE, inSession...)
		n.end(subB, api.Action_ACTION_COMPLETE, plain...)
		require.Equal(t, sequences, n.post("t", batch...), "they are duplicates")
		require.Equal(t, idsOf(batch[2:]), n.ids(n.take(subA, mainQueue, granted, 9)))
		require.Equal(t, idsOf(batch[2:]), n.ids(n.take(subB, mainQueue, nil, 9)))
	})
}

// Each key's messages go through a relay, a forward, a lock and a transaction, all on fragments that move.
func TestTrafficSeesNothingOfMoves(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", nil)
		n.addQueue("in", forwardTo("q"))
		ctx, stop := context.WithTimeout(t.Context(), 3*patience)
		defer stop()
		var traffic errgroup.Group
		var ending atomic.Bool
		traffic.Go(func() error { return sendInOrder(n.Relay("in"), &ending) })
		traffic.Go(func() error { return n.receiveInOrder(ctx) })
		n.swapStores("in", "q")
		n.swapStores("q", "in")
		ending.Store(true)
		require.NoError(t, traffic.Wait())
		n.awaitCounts("in", &api.Counts{})
		n.awaitCounts("q", &api.Counts{})
	})
}

const trafficKeys = 4

// sendInOrder numbers each key's messages in their ids, and marks the last of each.
func sendInOrder(relay *Relay, ending *atomic.Bool) error {
	for number, last := 0, false; !last; number++ {
		last = ending.Load()
		var waits []func() []*api.SendResult
		for key := range uint32(trafficKeys) {
			encoded, _ := marshal(&api.Message{Id: fmt.Sprint(number), PartitionKey: keyIn(key, 0), Subject: fmt.Sprint(last)})
			waits = append(waits, relay.Send([][]byte{encoded}, nil))
		}
		for _, wait := range waits {
			if err := wait()[0].Error; err != nil {
				return fmt.Errorf("sending: %w", err)
			}
		}
		time.Sleep(time.Millisecond) // the moves need a share of the processor
	}
	return nil
}

func (n *node) receiveInOrder(ctx context.Context) error {
	r, next := n.receiver(), map[string]int{}
	for ended := 0; ended < trafficKeys; {
		response, err := r.Receive(ctx, 16, MaxResponseBytes)
		if err != nil || len(response.Deliveries) == 0 {
			return fmt.Errorf("receiving, after %v: %w", next, err)
		}
		for _, d := range response.Deliveries {
			m := n.decode(d)
			if m.Id != fmt.Sprint(next[m.PartitionKey]) || d.DeliveryCount != 1 {
				return fmt.Errorf("key %s has message %s, in delivery %d, after %v", m.PartitionKey, m.Id, d.DeliveryCount, next)
			}
			if next[m.PartitionKey]++; m.Subject == "true" {
				ended++
			}
		}
		if err := n.commit("q", &api.Work{Settlements: completing(response.Deliveries[0])}); err != nil {
			return fmt.Errorf("committing: %w", err)
		}
		for _, failure := range r.entity.settleAll(response.Deliveries[1:], api.Action_ACTION_COMPLETE) {
			return fmt.Errorf("settling: %w", failure.Error)
		}
	}
	return nil
}

func TestPowerLossAtEachSyncResumesAMove(t *testing.T) {
	batch := scattered("m", 3)
	atEachSync(t, func(n *node) {
		n.create(deduplicated(1))
		n.post("q", batch...)
	}, func(r *recorder, n *node) {
		r.move(ready, idsOf(batch), func() { n.beginMove("q", 0, 1) })
		r.locked(func() { r.created = true })
		r.move(ready, []string{"late"}, func() { n.post("q", &api.Message{Id: "late"}) })
		n.awaitMoves()
	}, func(o outage, t *testing.T, n *node) {
		n.awaitMoves()
		home := n.queue().Fragments[0].Store
		require.True(t, home == 1 || !o.created)
		fates := n.fates()
		for _, m := range batch {
			require.Equal(t, ready, fates[m.Id])
			require.True(t, n.send(m)[0].Duplicate)
		}
		if allowed, sent := o.ledger["late"]; sent {
			require.Contains(t, allowed, fates["late"])
		}
		require.Zero(t, n.slot(1-home).leader.Load().Bytes())
	})
}

func TestTargetThatFailsHoldsUpOnlyTheMove(t *testing.T) {
	withEachFault(t, func(t *testing.T, n *node, breakStore func() func(), _ api.StoreState) {
		sent, release := n.sendTo(0, 3), n.holdCopies()
		n.beginMove("q", 0, 1)
		mend := breakStore()
		release()
		var obstacle string // each new attempt clears it
		n.await("the move says what it waits for", func() bool { obstacle = n.moves()[0].Obstacle; return obstacle != "" })
		require.Contains(t, obstacle, "store 1")
		sent = append(sent, n.sendTo(0, 3)...)
		locked := n.receive(2)

		mend()
		n.awaitMoves()
		require.EqualValues(t, 1, n.queue().Fragments[0].Store)
		require.Empty(t, n.settle(api.Action_ACTION_COMPLETE, locked...))
		require.Equal(t, sent[2:], n.drain())
	})
}

func TestMoveIsRefusedCanceledOrEndedByDeletion(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	n.create(fragments(2))
	n.addTopic("t", nil)
	n.subscribe(subA, nil)
	refusal := func(name string, index, to uint32) error {
		_, err := n.MoveFragment(&api.MoveFragmentRequest{Entity: name, Fragment: index, Store: to})
		return err
	}
	requireError(t, refusal("q", 2, 0), api.ErrNotFound, "no fragment 2")
	requireError(t, refusal("q", 0, 2), api.ErrNotFound, "no store 2")
	requireError(t, refusal(subA, 0, 1), api.ErrNotAllowed, "moves with its topic")
	n.setEnabled(1, false)
	requireError(t, refusal("q", 0, 1), api.ErrStoreUnavailable, "store 1 is disabled")
	n.setEnabled(1, true)
	cancel := &api.CancelMoveRequest{Entity: "q"}
	_, err := n.CancelMove(cancel)
	requireError(t, err, api.ErrNotFound, "is not moving")

	sent := n.sendTo(0, 2)
	defer n.holdCopies()()
	n.beginMove("q", 0, 1)
	n.beginMove("q", 0, 1)
	requireError(t, refusal("q", 0, 0), api.ErrNotAllowed, "has not ended")
	_, err = n.UpdateEntity(&api.UpdateEntityRequest{Name: "q", Settings: fragments(4)})
	requireError(t, err, api.ErrNotAllowed, "is moving")
	_, err = n.CancelMove(cancel)
	require.NoError(t, err)
	n.awaitMoves()
	require.Zero(t, n.queue().Fragments[0].Store)
	require.Equal(t, sent, n.ids(n.look("q", mainQueue)))

	id := fragment.ID{Entity: n.entityByName("q").definition().Id}
	n.beginMove("q", 0, 1)
	n.remove("q")
	for store := range uint32(2) {
		n.await("the copy is gone", func() bool { return n.slot(store).leader.Load().Residence(id).Stay == fragmentpb.Stay_STAY_GONE })
	}
	require.Empty(t, n.moves())
}

func TestPinDoesNotGetAFragmentThatHasLeftItsStore(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	pinned := func(pins ...*api.Pin) *api.Settings {
		return &api.Settings{Fragments: new(uint32(2)), Pins: &api.Pins{Items: pins}}
	}
	n.create(pinned(&api.Pin{Key: "a", Store: new(uint32(1))}))
	n.update("q", pinned())
	n.await("the pin has handed over", func() bool { return n.queue().Handover == nil })
	n.beginMove("q", 2, 0)
	n.awaitMoves()
	n.update("q", pinned(&api.Pin{Key: "b", Store: new(uint32(1))}))
	n.await("the pin has its fragment", func() bool { return n.queue().Handover == nil })
	fragments := n.queue().Fragments
	require.Len(t, fragments, 4)
	require.EqualValues(t, 1, fragments[3].Store)
	require.Equal(t, "b", fragments[3].Pin.GetKey())
}

func TestRebalanceUsesAddedStores(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	n.create(fragments(4))
	sent := n.sendKeyless(8)
	_, err := n.ChangeCluster(t.Context(), &api.ChangeClusterRequest{Change: &api.ChangeClusterRequest_AddStores{AddStores: 2}})
	require.NoError(t, err)
	n.await("the stores have formed", func() bool { up, _ := n.storesByHealth(); return len(up) == 4 })
	for _, dryRun := range []bool{true, false} {
		begun, err := n.RebalanceStores(&api.RebalanceStoresRequest{DryRun: dryRun})
		require.NoError(t, err)
		require.Len(t, begun.Moves, 2)
		n.awaitMoves()
	}
	for _, store := range n.ListStores().Stores {
		require.EqualValues(t, 1, store.Fragments)
	}
	require.ElementsMatch(t, sent, n.drain())
}
