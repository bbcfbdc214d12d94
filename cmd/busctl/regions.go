package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/busd/busd/api"
)

// replicas is how many each store has, given enough nodes.
const replicas = 3

// A regionColumn is a table's second, which it has only if anything has a region.
type regionColumn bool

func (shown regionColumn) add(t *table, region string, cells ...any) {
	if shown {
		cells = slices.Insert(cells, 1, any(cmp.Or(region, "-")))
	}
	t.add(cells...)
}

// thinRegions words each region whose stores have fewer replicas than they should.
func thinRegions(status *api.Cluster) (remarks []string) {
	for _, store := range status.Stores {
		nodes := 0
		for _, n := range status.Nodes {
			if slices.Contains(n.Regions, store.Region) && n.State != api.NodeState_NODE_STATE_LEAVING {
				nodes++
			}
		}
		remark := fmt.Sprintf("Region %s has %s, so its stores have no replica to spare.", store.Region, plural(nodes, "node"))
		if store.Region != "" && nodes < replicas && !slices.Contains(remarks, remark) {
			remarks = append(remarks, remark)
		}
	}
	return remarks
}

type regionName string

func (r regionName) String() string { return string(r) }
