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

func (a *admin) CreateQueue(_ context.Context, r *api.CreateQueueRequest) (*api.Queue, error) {
	return a.broker.CreateQueue(r.Name, r.Settings)
}

func (a *admin) GetQueue(_ context.Context, r *api.GetQueueRequest) (*api.Queue, error) {
	return a.broker.GetQueue(r.Name)
}

func (a *admin) ListQueues(_ context.Context, r *api.ListQueuesRequest) (*api.ListQueuesResponse, error) {
	return a.broker.ListQueues(r.PageToken)
}

func (a *admin) UpdateQueue(_ context.Context, r *api.UpdateQueueRequest) (*api.Queue, error) {
	return a.broker.UpdateQueue(r.Name, r.Settings)
}

func (a *admin) PurgeQueue(ctx context.Context, r *api.PurgeQueueRequest) (*api.PurgeQueueResponse, error) {
	return a.broker.PurgeQueue(ctx, r.Name, r.Subqueue)
}

func (a *admin) DeleteQueue(_ context.Context, r *api.DeleteQueueRequest) (*api.DeleteQueueResponse, error) {
	pending, err := a.broker.DeleteQueue(r.Name)
	return &api.DeleteQueueResponse{PendingFragments: pending}, err
}

func (a *admin) ListStores(context.Context, *api.ListStoresRequest) (*api.ListStoresResponse, error) {
	return a.broker.ListStores(), nil
}

func (a *admin) SetStoreEnabled(ctx context.Context, r *api.SetStoreEnabledRequest) (*api.Store, error) {
	return a.broker.SetStoreEnabled(ctx, r.Id, r.Enabled)
}
