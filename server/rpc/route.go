package rpc

import (
	"context"

	"github.com/busd/busd/api"
)

func (a *admin) Route(_ context.Context, r *api.RouteRequest) (*api.RouteResponse, error) {
	return a.broker.Route(r)
}
