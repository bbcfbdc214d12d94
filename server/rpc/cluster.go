package rpc

import (
	"context"

	"github.com/busd/busd/api"
)

func (m *messaging) Locate(_ context.Context, r *api.LocateRequest) (*api.LocateResponse, error) {
	return m.broker.Locate(r.Entity)
}

func (a *admin) GetCluster(context.Context, *api.GetClusterRequest) (*api.Cluster, error) {
	return a.broker.GetCluster(), nil
}

func (a *admin) ChangeCluster(ctx context.Context, r *api.ChangeClusterRequest) (*api.Cluster, error) {
	return a.broker.ChangeCluster(ctx, r)
}

func (a *admin) RecoverCluster(ctx context.Context, r *api.RecoverClusterRequest) (*api.RecoverClusterResponse, error) {
	return a.broker.RecoverCluster(ctx, r)
}
