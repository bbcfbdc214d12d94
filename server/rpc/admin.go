package rpc

import (
	"context"

	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
)

type admin struct {
	api.UnimplementedAdminServer
	broker *broker.Broker
}

func (a *admin) CreateEntity(_ context.Context, r *api.CreateEntityRequest) (*api.Entity, error) {
	return a.broker.CreateEntity(r)
}

func (a *admin) GetEntity(_ context.Context, r *api.GetEntityRequest) (*api.Entity, error) {
	return a.broker.GetEntity(r.Kind, r.Name)
}

func (a *admin) ListEntities(_ context.Context, r *api.ListEntitiesRequest) (*api.ListEntitiesResponse, error) {
	return a.broker.ListEntities(r)
}

func (a *admin) UpdateEntity(_ context.Context, r *api.UpdateEntityRequest) (*api.Entity, error) {
	return a.broker.UpdateEntity(r)
}

func (a *admin) PurgeEntity(ctx context.Context, r *api.PurgeEntityRequest) (*api.PurgeEntityResponse, error) {
	return a.broker.PurgeEntity(ctx, r)
}

func (a *admin) DeleteEntity(_ context.Context, r *api.DeleteEntityRequest) (*api.DeleteEntityResponse, error) {
	pending, err := a.broker.DeleteEntity(r.Kind, r.Name)
	return &api.DeleteEntityResponse{PendingFragments: pending}, err
}

func (a *admin) ChangeRules(_ context.Context, r *api.ChangeRulesRequest) (*api.Entity, error) {
	return a.broker.ChangeRules(r)
}

func (a *admin) TestRules(_ context.Context, r *api.TestRulesRequest) (*api.TestRulesResponse, error) {
	return a.broker.TestRules(r)
}

func (a *admin) CreateKey(_ context.Context, r *api.CreateKeyRequest) (*api.Key, error) {
	return a.broker.CreateKey(r)
}

func (a *admin) ListKeys(_ context.Context, r *api.ListKeysRequest) (*api.ListKeysResponse, error) {
	return a.broker.ListKeys(r)
}

func (a *admin) RegenerateKey(_ context.Context, r *api.RegenerateKeyRequest) (*api.Key, error) {
	return a.broker.RegenerateKey(r)
}

func (a *admin) DeleteKey(_ context.Context, r *api.DeleteKeyRequest) (*api.DeleteKeyResponse, error) {
	return a.broker.DeleteKey(r)
}

func (a *admin) ListStores(context.Context, *api.ListStoresRequest) (*api.ListStoresResponse, error) {
	return a.broker.ListStores(), nil
}

func (a *admin) SetStoreEnabled(ctx context.Context, r *api.SetStoreEnabledRequest) (*api.Store, error) {
	return a.broker.SetStoreEnabled(ctx, r.Id, r.Enabled)
}
