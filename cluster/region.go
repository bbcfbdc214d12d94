package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
)

// A store of a region is only ever placed on that region's nodes, however few they are.
// Members and copies follow the placement, so nothing else needs to know of regions.

// minFoundedStores lets a new region's keyless sends fail over.
const minFoundedStores = 2

// stayingIn lists the nodes that can be given a replica of a region's store.
func (s survey) stayingIn(region string) []*catalogpb.Node {
	return slices.DeleteFunc(s.staying(), func(n *catalogpb.Node) bool { return !n.In(region) })
}

// upIn finds the node of a region that is best to make a store, if any is in reach.
func (s survey) upIn(region string) (node string, ok bool) {
	up := slices.DeleteFunc(s.stayingIn(region), func(n *catalogpb.Node) bool { return s.reports[n.Id] == nil })
	if len(up) == 0 {
		return "", false
	}
	return s.best(up, nil), true
}

// addStores has a node make stores, which then get their other replicas.
func (s survey) addStores(count int, region, maker string) {
	for range count {
		s.layout.Stores = append(s.layout.Stores, &catalogpb.Placement{Nodes: []string{maker}, Forming: true, Region: region})
	}
}

// foundRegions gives each region of the founders a store for each of its nodes.
func (s survey) foundRegions() {
	for _, node := range s.layout.Nodes {
		for _, region := range node.Regions {
			if maker, ok := s.upIn(region); ok && !slices.Contains(s.layout.Regions(), region) {
				s.addStores(min(max(len(s.stayingIn(region)), minFoundedStores), MaxStores-len(s.layout.Stores)), region, maker)
			}
		}
	}
}

// checkRegions says why a member cannot go on as it now describes itself.
func checkRegions(layout *catalogpb.Layout, now *catalogpb.Node) error {
	was := findNode(layout, now.Id)
	for _, region := range layout.Regions() {
		if was.In(region) && !now.In(region) {
			return fmt.Errorf("this node belongs to region %q, which has stores, and so must be started with --region %s; "+
				"to move it, remove it and add it afresh", region, strings.Join(was.Regions, ","))
		}
	}
	return nil
}

// checkHeir says why a node cannot take the place of one that is lost.
func (s survey) checkHeir(lost, heir *catalogpb.Node) error {
	for _, region := range s.layout.Regions() {
		if nodes := s.stayingIn(region); len(nodes) == 1 && nodes[0] == lost && !heir.In(region) {
			return api.ErrAlreadyExists.Withf("node %q is the last of region %q, so one that replaces it needs --region %[2]s", lost.Name, region)
		}
	}
	return nil
}

func (s survey) errNoNodeIn(region string) error {
	var all []string
	for _, node := range s.staying() {
		all = append(all, node.Regions...)
	}
	if slices.Contains(all, region) {
		return api.ErrNotAllowed.Withf("no node of region %q is up", region)
	}
	if all = slices.Compact(slices.Sorted(slices.Values(all))); len(all) == 0 {
		return api.ErrNotFound.Withf("no node is in region %.80q, or any other; start one with --region", region)
	}
	return api.ErrNotFound.Withf("no node is in region %.80q; the nodes' regions are %s", region, strings.Join(all, ", "))
}
