package client

import (
	"context"

	"github.com/busd/busd/api"
)

// Monitor says what is going on, in the whole cluster.
type Monitor struct{ client *Client }

// Monitor says what is going on, in the whole cluster.
func (c *Client) Monitor() Monitor { return Monitor{c} }

// Top ranks the entities, sums them all, and gives the stores' health. It needs [RightMonitor].
func (m Monitor) Top(ctx context.Context, request *api.ListStatsRequest) (*api.ListStatsResponse, error) {
	return invoke(ctx, m.client, m.client.admin.ListStats, request, repeatable)
}

// Stats gives the rates and backlog of an entity and of each of its fragments. It
// needs [RightMonitor], and [RightManage] for the hottest keys.
func (m Monitor) Stats(ctx context.Context, request *api.GetStatsRequest) (*api.GetStatsResponse, error) {
	return invoke(ctx, m.client, m.client.admin.GetStats, request, repeatable)
}

// Locks says who holds the messages and sessions of a queue or subscription. It needs [RightListen].
func (m Monitor) Locks(ctx context.Context, request *api.ListLocksRequest) (*api.ListLocksResponse, error) {
	return invoke(ctx, m.client, m.client.admin.ListLocks, request, repeatable)
}

// Connections lists the gRPC and AMQP clients. It needs [RightManage] on the namespace.
func (m Monitor) Connections(ctx context.Context, request *api.ListConnectionsRequest) (*api.ListConnectionsResponse, error) {
	return invoke(ctx, m.client, m.client.admin.ListConnections, request, repeatable)
}
