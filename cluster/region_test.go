package cluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/cluster/clusterpb"
)

// The world fails a test as soon as any replica is made outside its store's region.

func addStoresIn(region string, count uint32) *api.ChangeClusterRequest {
	return &api.ChangeClusterRequest{Change: &api.ChangeClusterRequest_AddStores{AddStores: count}, Region: region}
}

// try makes a change as the steward does, which keeps nothing of one that is refused.
func (w *world) try(change func() error) error {
	before := w.layout.CloneVT()
	err := change()
	if err != nil {
		w.layout = before
	}
	return err
}

// recoverFrom loses nodes for good, whatever majorities go with them. Each region must have a node left.
func (w *world) recoverFrom(lost ...string) {
	for _, node := range lost {
		delete(w.reports, node)
	}
	recovery := &pb.Recovery{Lost: lost, Survivors: map[uint32]string{}}
	for _, id := range groupIDs(w.layout) {
		survivor, _ := w.startEmpty(id, slices.Min(slices.Collect(maps.Keys(w.reports))))
		for _, node := range w.layout.Nodes {
			if w.replica(node.Id, id) != nil {
				survivor = node.Id
				delete(w.reports[node.Id].Replicas, id)
			}
		}
		recovery.Survivors[id] = survivor
		w.leadAlone(survivor, id)
	}
	w.recover(recovery)
}

func TestRandomChangesKeepEveryReplicaInItsRegion(t *testing.T) {
	regions := []string{"eu", "us", "asia"}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		zone := func() string { return fmt.Sprint("zone", random.IntN(4)) }
		w := newWorld(t, 2, zone())
		for _, region := range regions[:2] {
			w.join(zone(), region)
		}
		w.layout.Founders = 3
		w.rest()
		require.Equal(t, regions[:2], w.layout.Regions())

		for range 25 {
			node, region := w.layout.Nodes[random.IntN(len(w.layout.Nodes))], regions[random.IntN(len(regions))]
			switch random.IntN(9) {
			case 0, 1, 2:
				w.join(zone(), region)
			case 3:
				w.rebalance()
			case 4:
				err := w.apply(addStoresIn(region, 1), node.Id)
				require.Equal(t, len(w.stayingIn(region)) > 0, err == nil, err)
			case 5:
				if w.try(func() error { return w.setState(node.Name, api.NodeState_NODE_STATE_DRAINED) }) == nil {
					w.rest()
					require.NoError(t, w.setState(node.Name, api.NodeState_NODE_STATE_ACTIVE))
				}
			case 6:
				var lost []string
				for _, n := range w.stayingIn(region) {
					lost = append(lost, n.Id)
				}
				if len(lost) > 1 {
					w.recoverFrom(lost[1:]...)
				}
			default:
				spare := !slices.ContainsFunc(append(node.Regions, ""), func(r string) bool { return len(w.stayingIn(r)) < Replicas })
				if w.try(func() error { return w.setState(node.Name, api.NodeState_NODE_STATE_LEAVING) }) == nil && spare && random.IntN(2) == 0 {
					w.lose(node.Id)
				}
			}
			w.rest()
		}
	}
}

func TestRegionNeverBorrowsANode(t *testing.T) {
	w := newWorld(t, 1, "")
	eu := w.join("", "eu")
	w.join("", "us")
	require.ErrorContains(t, w.apply(addStoresIn("asia", 1), "n1"), "the nodes' regions are eu, us")
	require.NoError(t, w.apply(addStoresIn(" EU", 1), "n1"))
	w.rest()
	require.Equal(t, []string{eu}, w.layout.Stores[1].Nodes)

	for _, state := range []api.NodeState{api.NodeState_NODE_STATE_DRAINED, api.NodeState_NODE_STATE_LEAVING} {
		require.ErrorContains(t, w.try(func() error { return w.setState(eu, state) }), `region "eu" would have none`)
	}
	moved := findNode(w.layout, eu).CloneVT()
	moved.Regions = []string{"us"}
	require.ErrorContains(t, checkRegions(w.layout, moved), "--region eu")
	require.ErrorContains(t, w.checkHeir(findNode(w.layout, eu), moved), `the last of region "eu"`)
	w.reports[eu].Node = moved
	w.plan()
	require.Equal(t, []string{"eu"}, findNode(w.layout, eu).Regions)

	delete(w.reports, eu)
	node, step := w.startEmpty(1, "n1")
	require.Empty(t, node)
	require.Contains(t, step, `region "eu" has no node left`)
	heir := w.join("", "eu")
	node, _ = w.startEmpty(1, "n1")
	require.Equal(t, heir, node)
}
