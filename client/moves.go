package client

import (
	"context"
	"slices"
	"time"

	"github.com/busd/busd/api"
)

// A Move is one fragment on its way from one store to another.
type Move = api.Move

// Moves takes fragments to other stores under traffic. A move goes on by itself
// once it is recorded, through restarts too.
type Moves struct{ client *Client }

// Moves takes fragments to other stores.
func (c *Client) Moves() Moves { return Moves{c} }

// Begin records the move of one fragment of a queue or topic.
func (m Moves) Begin(ctx context.Context, entity string, fragment, store uint32) (*Move, error) {
	return invoke(ctx, m.client, m.client.admin.MoveFragment, &api.MoveFragmentRequest{Entity: entity, Fragment: fragment, Store: store}, repeatable)
}

// Cancel leaves a fragment where it is. It fails with [ErrNotAllowed] once the fragment has switched stores.
func (m Moves) Cancel(ctx context.Context, entity string, fragment uint32) (*Move, error) {
	return invoke(ctx, m.client, m.client.admin.CancelMove, &api.CancelMoveRequest{Entity: entity, Fragment: fragment}, onceOnly)
}

// Rebalance records up to 1,024 of the moves that even out fragments over the stores, and returns them.
func (m Moves) Rebalance(ctx context.Context) ([]*Move, error) {
	begun, err := invoke(ctx, m.client, m.client.admin.RebalanceStores, &api.RebalanceStoresRequest{}, onceOnly)
	return begun.GetMoves(), err
}

// Plan returns the moves that Rebalance would record.
func (m Moves) Plan(ctx context.Context) ([]*Move, error) {
	planned, err := invoke(ctx, m.client, m.client.admin.RebalanceStores, &api.RebalanceStoresRequest{DryRun: true}, repeatable)
	return planned.GetMoves(), err
}

// List describes the moves that have not ended: those of one entity, or for "" all.
func (m Moves) List(ctx context.Context, entity string) ([]*Move, error) {
	listed, err := invoke(ctx, m.client, m.client.admin.ListMoves, &api.ListMovesRequest{Entity: entity}, repeatable)
	return listed.GetMoves(), err
}

const maxMovePoll = 200 * time.Millisecond

// Await waits until some moves have ended, with those of their partners, and fails with [ErrCanceled] if any has left
// its fragment behind. progress, unless it is nil, is shown those that are under way.
func (m Moves) Await(ctx context.Context, moves []*Move, progress func([]*Move)) error {
	type place struct {
		entity   string
		fragment uint32
	}
	awaited := map[place]bool{}
	for _, move := range moves {
		for _, partner := range move.Partners {
			moves = append(slices.Clip(moves), &Move{Entity: partner, Fragment: move.Fragment, To: move.To})
		}
	}
	for _, move := range moves {
		awaited[place{move.Entity, move.Fragment}] = true
	}
	for rest := minBackoff; ; rest = min(2*rest, maxMovePoll) {
		all, err := m.List(ctx, "")
		if err != nil {
			return err
		}
		var left []*Move
		for _, move := range all {
			if awaited[place{move.Entity, move.Fragment}] {
				left = append(left, move)
			}
		}
		if len(left) == 0 {
			return m.checkArrived(ctx, moves)
		}
		if progress != nil {
			progress(left)
		}
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return withOutcome(ctx.Err(), false).Withf("the move of fragment %d of %q goes on", left[0].Fragment, left[0].Entity)
		}
	}
}

func (m Moves) checkArrived(ctx context.Context, moves []*Move) error {
	for _, move := range moves {
		entity, err := invoke(ctx, m.client, m.client.admin.GetEntity, &api.GetEntityRequest{Name: move.Entity}, repeatable)
		if err != nil {
			return err
		}
		if int(move.Fragment) >= len(entity.Fragments) || entity.Fragments[move.Fragment].Store != move.To {
			return ErrCanceled.Withf("fragment %d of %q is not on store %d: its move was canceled, or that store's disk is nearly full", move.Fragment, move.Entity, move.To)
		}
	}
	return nil
}
