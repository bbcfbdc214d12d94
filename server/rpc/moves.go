package rpc

import (
	"context"

	"github.com/busd/busd/api"
)

func (a *admin) MoveFragment(_ context.Context, r *api.MoveFragmentRequest) (*api.Move, error) {
	return a.broker.MoveFragment(r)
}

func (a *admin) CancelMove(_ context.Context, r *api.CancelMoveRequest) (*api.Move, error) {
	return a.broker.CancelMove(r)
}

func (a *admin) ListMoves(_ context.Context, r *api.ListMovesRequest) (*api.Moves, error) {
	return a.broker.ListMoves(r)
}

func (a *admin) RebalanceStores(_ context.Context, r *api.RebalanceStoresRequest) (*api.Moves, error) {
	return a.broker.RebalanceStores(r)
}
