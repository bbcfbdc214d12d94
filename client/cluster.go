package client

import (
	"context"

	"github.com/busd/busd/api"
)

// Cluster manages the nodes and stores. Its changes return once they are recorded,
// and are done when the Pending of [Cluster.Status] is empty.
type Cluster struct{ client *Client }

// Cluster manages the nodes and stores.
func (c *Client) Cluster() Cluster { return Cluster{c} }

// Status describes the nodes and replicas, as the node that answers sees them.
func (c Cluster) Status(ctx context.Context) (*api.Cluster, error) {
	return invoke(ctx, c.client, c.client.admin.GetCluster, &api.GetClusterRequest{}, repeatable)
}

// AddStores makes more stores, for new entities and for [Moves.Rebalance].
func (c Cluster) AddStores(ctx context.Context, count int) error {
	return c.AddStoresIn(ctx, "", count)
}

// AddStoresIn is like AddStores, for stores that have all their replicas in a region.
func (c Cluster) AddStoresIn(ctx context.Context, region string, count int) error {
	return c.change(ctx, &api.ChangeClusterRequest{Change: &api.ChangeClusterRequest_AddStores{AddStores: *wireCount(count)}, Region: region}, onceOnly)
}

// Drain has a node hand over all that it leads, and sends clients to the others, until Resume.
func (c Cluster) Drain(ctx context.Context, node string) error {
	return c.change(ctx, &api.ChangeClusterRequest{Change: &api.ChangeClusterRequest_DrainNode{DrainNode: node}}, repeatable)
}

// Resume puts a node that is drained or leaving back in service.
func (c Cluster) Resume(ctx context.Context, node string) error {
	return c.change(ctx, &api.ChangeClusterRequest{Change: &api.ChangeClusterRequest_ResumeNode{ResumeNode: node}}, repeatable)
}

// Remove moves a node's replicas to the others, and then stops it for good. It may be up or lost.
func (c Cluster) Remove(ctx context.Context, node string) error {
	return c.change(ctx, &api.ChangeClusterRequest{Change: &api.ChangeClusterRequest_RemoveNode{RemoveNode: node}}, repeatable)
}

// Rebalance moves replicas until the nodes have about as many each.
func (c Cluster) Rebalance(ctx context.Context) error {
	return c.change(ctx, &api.ChangeClusterRequest{Change: &api.ChangeClusterRequest_Rebalance{Rebalance: true}}, repeatable)
}

func (c Cluster) change(ctx context.Context, request *api.ChangeClusterRequest, repeat bool) error {
	_, err := invoke(ctx, c.client, c.client.admin.ChangeCluster, request, repeat)
	return err
}

// Recover puts the stores that have lost their majority for good back in service,
// and returns a line on each. It can lose acknowledged messages.
func (c Cluster) Recover(ctx context.Context, request *api.RecoverClusterRequest) (steps []string, _ error) {
	response, err := invoke(ctx, c.client, c.client.admin.RecoverCluster, request, onceOnly)
	return response.GetSteps(), err
}
