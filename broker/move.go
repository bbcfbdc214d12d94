package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/routing"
)

// Calls that begin, cancel and list the moves of fragments between stores.

// maxPlannedMoves bounds what one rebalance records at once.
const maxPlannedMoves = 1024

// MoveFragment returns once a move is recorded.
func (b *Broker) MoveFragment(request *api.MoveFragmentRequest) (*api.Move, error) {
	return askCatalog(b, cluster.Repeatable, request, host.MoveFragment, pb.HostClient.MoveFragment)
}

func (h host) MoveFragment(_ context.Context, request *api.MoveFragmentRequest) (described *api.Move, _ error) {
	err := h.change(func() error {
		definition, err := h.movable(request.Entity, request.Fragment)
		if err != nil {
			return err
		}
		from, move := definition.Stores[request.Fragment], definition.MoveOf(request.Fragment)
		r := catalog.Relocation{Entity: definition, Fragment: request.Fragment, To: request.Store}
		partners := h.partners(definition)
		defer func() { described.Partners = namesOf(partners) }()
		switch described = describeRelocation(r); {
		case move != nil && move.To == r.To && !canceled(definition, move):
			described = h.describeMove(definition, move)
		case move == nil && from == r.To:
			described.Stage = api.Move_STAGE_DONE
		default:
			return h.beginMoves(withPartners(r, partners)...)
		}
		return nil
	})
	return described, err
}

func (b *Broker) movable(name string, index uint32) (*catalogpb.Entity, error) {
	e, err := b.entity(name)
	switch {
	case err != nil:
		return nil, err
	case e.topic != nil:
		return nil, api.ErrNotAllowed.Withf("%q is a subscription, and moves with its topic", e.name())
	case index >= e.fragments():
		return nil, api.ErrNotFound.Withf("%q has no fragment %d; its last is %d", e.name(), index, e.fragments()-1)
	}
	return e.definition(), nil
}

// checkMove alone decides whether a fragment may go to a store. It must be called with admin held.
func (b *Broker) checkMove(r catalog.Relocation) *api.Error {
	definition, stores := r.Entity, b.cluster.Layout().GetStores()
	from, pin := definition.Stores[r.Fragment], routing.PinOf(definition.Routing, r.Fragment)
	switch move := definition.MoveOf(r.Fragment); {
	case int(r.To) >= len(stores):
		return api.ErrNotFound.Withf("there is no store %d; the last is %d", r.To, len(stores)-1)
	case move != nil:
		return api.ErrNotAllowed.Withf("its move from store %d to store %d has not ended", move.From, move.To)
	case definition.Handover != nil || definition.Undrained > 0:
		return api.ErrNotAllowed.Withf("a change of its routing has not ended")
	case stores[r.To].Region != stores[from].Region:
		return api.ErrNotAllowed.Withf("stores %d and %d are not of one region", from, r.To)
	case pin != nil && pin.Store != nil:
		return api.ErrNotAllowed.Withf("the pin of the %s asks for store %d", pin.Label(), *pin.Store)
	case slices.ContainsFunc(definition.Routing.Pins, func(p *catalogpb.Pinned) bool { return p.Pin.Store != nil && *p.Pin.Store == r.To }):
		return api.ErrNotAllowed.Withf("store %d is kept for one of its pins", r.To)
	case stores[r.To].Forming:
		return api.ErrStoreUnavailable.Withf("store %d does not yet have its replicas", r.To)
	}
	if err := b.checkStoresUp(from, r.To); err != nil {
		return err
	}
	if !b.slot(r.To).takesSends() {
		return api.ErrDiskFull.Withf("the disk of store %d is nearly full", r.To)
	}
	return nil
}

func (b *Broker) checkStoresUp(ids ...uint32) *api.Error {
	for _, id := range ids {
		if standing := b.slot(id).Standing(); !standing.Expected() {
			return standing.Fault
		}
	}
	return nil
}

// beginMoves records all of some moves, or none. It must be called with admin held.
func (b *Broker) beginMoves(relocations ...catalog.Relocation) error {
	next := map[uint64]*catalogpb.Entity{}
	for _, r := range relocations {
		if err := b.checkMove(r); err != nil {
			return err.Withf("cannot move fragment %d of %q: %v", r.Fragment, r.Entity.Name, err)
		}
		if next[r.Entity.Id] == nil {
			next[r.Entity.Id] = r.Entity.CloneVT()
		}
		definition := next[r.Entity.Id]
		routing.ReleaseSpare(definition.Routing, r.Fragment)
		definition.Moves = append(definition.Moves, &catalogpb.Move{
			Id: definition.Version + 1, Fragment: r.Fragment, From: definition.Stores[r.Fragment], To: r.To,
		})
	}
	return b.put(slices.Collect(maps.Values(next))...)
}

// RebalanceStores records the moves that even out fragments over the stores that are up.
func (b *Broker) RebalanceStores(request *api.RebalanceStoresRequest) (*api.Moves, error) {
	return askCatalog(b, cluster.OnceOnly, request, host.RebalanceStores, pb.HostClient.RebalanceStores)
}

func (h host) RebalanceStores(_ context.Context, request *api.RebalanceStoresRequest) (*api.Moves, error) {
	begun := &api.Moves{}
	err := h.change(func() error {
		up, _ := h.storesByHealth()
		plan := h.planBalance(up)
		for _, r := range plan {
			begun.Moves = append(begun.Moves, describeRelocation(r))
		}
		if request.DryRun || len(plan) == 0 {
			return nil
		}
		return h.beginMoves(plan...)
	})
	return begun, err
}

// CancelMove leaves a fragment where it is, unless it has switched stores.
func (b *Broker) CancelMove(request *api.CancelMoveRequest) (*api.Move, error) {
	return askCatalog(b, cluster.OnceOnly, request, host.CancelMove, pb.HostClient.CancelMove)
}

func (h host) CancelMove(_ context.Context, request *api.CancelMoveRequest) (described *api.Move, _ error) {
	err := h.change(func() error {
		definition, err := h.movable(request.Entity, request.Fragment)
		if err != nil {
			return err
		}
		definition = definition.CloneVT()
		move := definition.MoveOf(request.Fragment)
		switch {
		case move == nil:
			return api.ErrNotFound.Withf("fragment %d of %q is not moving; it is on store %d", request.Fragment, definition.Name, definition.Stores[request.Fragment])
		case definition.Stores[move.Fragment] == move.To:
			return api.ErrNotAllowed.Withf("fragment %d of %q has already switched to store %d; move it back instead", move.Fragment, definition.Name, move.To)
		}
		move.Stage = catalogpb.Move_STAGE_CLEARING
		described = h.describeMove(definition, move)
		return h.put(definition)
	})
	return described, err
}

func canceled(definition *catalogpb.Entity, move *catalogpb.Move) bool {
	return move.Stage == catalogpb.Move_STAGE_CLEARING && definition.Stores[move.Fragment] == move.From
}

// ListMoves describes the moves that have not ended, with the progress that only the catalog's leader knows.
func (b *Broker) ListMoves(request *api.ListMovesRequest) (*api.Moves, error) {
	return askCatalog(b, cluster.Repeatable, request, host.ListMoves, pb.HostClient.ListMoves)
}

func (h host) ListMoves(_ context.Context, request *api.ListMovesRequest) (*api.Moves, error) {
	if !h.leadsCatalog() {
		return nil, errNotCatalog
	}
	entities := h.allEntities()
	if request.Entity != "" {
		e, err := h.entity(request.Entity)
		if err != nil {
			return nil, err
		}
		entities = []*entity{e.root()}
	}
	listed := &api.Moves{}
	for _, e := range entities {
		definition := e.definition()
		for _, move := range definition.Moves {
			listed.Moves = append(listed.Moves, h.describeMove(definition, move))
		}
	}
	slices.SortFunc(listed.Moves, func(a, b *api.Move) int {
		return cmp.Or(cmp.Compare(a.Entity, b.Entity), cmp.Compare(a.Fragment, b.Fragment))
	})
	return listed, nil
}

func describeRelocation(r catalog.Relocation) *api.Move {
	return &api.Move{Entity: r.Entity.Name, Fragment: r.Fragment, From: r.Entity.Stores[r.Fragment], To: r.To}
}

func (b *Broker) describeMove(definition *catalogpb.Entity, move *catalogpb.Move) *api.Move {
	described := &api.Move{}
	if progress, ok := b.moveProgress.Load(moveJob{definition.Id, move.Fragment, move.Id}); ok {
		described = progress.(*api.Move).CloneVT()
	}
	described.Entity, described.Fragment, described.From, described.To = definition.Name, move.Fragment, move.From, move.To
	switch {
	case canceled(definition, move):
		described.Stage = api.Move_STAGE_CANCELING
	case move.Stage == catalogpb.Move_STAGE_CLEARING:
		described.Stage = api.Move_STAGE_CLEARING
	case move.Stage != catalogpb.Move_STAGE_COPYING:
		described.Stage = api.Move_STAGE_SWITCHING
	}
	return described
}
