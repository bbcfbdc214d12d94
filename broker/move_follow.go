package broker

import (
	"context"
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// How requests follow a fragment to another store.

// do is [cluster.Group.Do] on a fragment's store, which waits out a move.
func (e *entity) do(ctx context.Context, index uint32, repeat cluster.Repetition, call func(context.Context, *cluster.Route) error) *api.Error {
	var d detour
	for unknown := false; ; {
		slot := e.slot(index)
		err := slot.Do(ctx, repeat, func(ctx context.Context, route *cluster.Route) error {
			err := call(ctx, route)
			// A host goes by where it knows the fragment to be, and may not lead that store.
			if refusal := api.AsError(err); refusal.Is(api.ErrStoreUnavailable) && !refusal.OutcomeUnknown && e.slot(index) != slot {
				return fragment.ErrMoved
			}
			return err
		})
		unknown = unknown || err.GetOutcomeUnknown()
		if fragment.IsMoved(err) {
			if err = e.detourError(); ctx.Err() == nil && !e.definition().Deleted && !e.stuck(index) && d.again(e) {
				continue
			}
		}
		if err != nil && unknown {
			return err.Unsure()
		}
		return err
	}
}

// detourError is for a request that has waited for a move in vain.
func (e *entity) detourError() *api.Error {
	if e.definition().Deleted {
		return errDeleted
	}
	return e.errRerouting()
}

// stuck reports whether a fragment is sealed, and has been for so long that it counts as down.
func (e *entity) stuck(index uint32) bool {
	v := e.root().current.Load()
	move := v.MoveOf(index)
	return move != nil && (move.Stage == catalogpb.Move_STAGE_SEALED && time.Since(v.published) > 2*maxSeal ||
		e.broker.cluster.Group(cluster.Catalog).Standing().Down)
}

// awaitSwitch spares a send the breaking of its stream, for as long as a seal should last.
func (e *entity) awaitSwitch() { e.outwait(maxSeal, (*version).Sealed) }

// leaderOf is nil unless some fragments are all on one store, which this node leads.
func (e *entity) leaderOf(first uint32, others []uint32) *fragment.Leader {
	stores := e.root().definition().Stores
	if slices.ContainsFunc(others, func(index uint32) bool { return int(index) >= len(stores) || stores[index] != stores[first] }) {
		return nil
	}
	return e.broker.slot(stores[first]).leader.Load()
}

// missedMove reports whether a look at all the fragments, begun under a version of
// their queue or topic, may have passed one over. It waits for any that is sealed.
func (e *entity) missedMove(v *version) bool {
	if len(v.Moves) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxSeal)
	defer cancel()
	for _, move := range v.Moves {
		if move.Attempt != 0 && move.Stage != catalogpb.Move_STAGE_CLEARING {
			_ = e.do(ctx, move.Fragment, cluster.Repeatable, func(ctx context.Context, route *cluster.Route) error { // or it is down
				_, err := callHost(ctx, e.broker, route, e.at(move.Fragment), host.CheckHome, pb.HostClient.CheckHome)
				return err
			})
		}
	}
	return e.root().current.Load() != v
}

func (h host) CheckHome(_ context.Context, place *pb.Place) (*pb.Nothing, error) {
	_, err := h.lead(place)
	return &pb.Nothing{}, api.OrNil(err)
}

// lookAfterMoves has receivers look again at the fragments that have changed stores.
func (e *entity) lookAfterMoves(old []uint32) {
	for index, store := range e.definition().Stores {
		if index < len(old) && old[index] != store {
			for _, hub := range e.hubs {
				hub.announce(uint32(index))
			}
		}
	}
}

// announceMoves wakes the pumps of moving fragments, which have found nothing for as long as requests went by another store.
func (b *Broker) announceMoves(definitions []*catalogpb.Entity) {
	for _, definition := range definitions {
		for _, move := range definition.Moves {
			if e := b.entityByID(definition.Id); e != nil && move.Attempt != 0 {
				e.wakeFragment(move.Fragment)
			}
		}
	}
}

// keepers lists the stores that must hear of an entity's deletion.
func keepers(definition *catalogpb.Entity) []uint32 {
	stores := slices.Clone(definition.Stores)
	for _, move := range definition.Moves {
		stores = append(stores, move.From, move.To)
	}
	return stores
}
