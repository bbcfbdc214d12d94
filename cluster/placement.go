package cluster

import (
	"cmp"
	"slices"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/cluster/clusterpb"
)

// The methods here change the survey's layout, which must be a copy.

// plan takes the layout one step nearer to rest.
func (s survey) plan() {
	layout := s.layout
	for _, node := range layout.Nodes {
		if r := s.reports[node.Id].GetNode(); r != nil {
			if _, err := named(layout, r.Name); err != nil {
				node.Name = r.Name
			}
			node.Zone, node.Address, node.PeerAddress = r.Zone, r.Address, r.PeerAddress
			if checkRegions(layout, r) == nil { // or it is about to stop
				node.Regions = r.Regions
			}
		}
	}
	inReach := slices.DeleteFunc(s.staying(), func(n *catalogpb.Node) bool { return s.reports[n.Id] == nil })
	if len(inReach) < int(layout.Founders) { // or the first to answer would get all the replicas
		return
	}
	if layout.Founders > 0 {
		s.foundRegions()
	}
	formed := true
	for _, id := range groupIDs(layout) {
		place := placement(layout, id)
		_, o := s.leader(id)
		if o != nil || !place.Forming { // its first node must stay the only one until it has made it
			s.fill(id)
		}
		place.Forming = place.Forming && (o == nil || !slices.Equal(voting(o), slices.Sorted(slices.Values(place.Nodes))))
		formed = formed && !place.Forming
	}
	if formed {
		layout.Founders = 0
	}
	for _, node := range slices.Clone(layout.Nodes) {
		if leaving(node) && s.hasLeft(node.Id) {
			s.remove(node.Id)
		}
	}
}

func (s survey) staying() []*catalogpb.Node {
	return slices.DeleteFunc(slices.Clone(s.layout.Nodes), leaving)
}

// hasLeft reports whether every leader says that the node is out of its group.
func (s survey) hasLeft(node string) bool {
	return !slices.ContainsFunc(groupIDs(s.layout), func(id uint32) bool {
		leader, o := s.leader(id)
		return o == nil || s.reports[leader].LayoutVersion < s.layout.Version || slices.Contains(placement(s.layout, id).Nodes, node) ||
			slices.ContainsFunc(o.Members, func(m *pb.Member) bool { return nodeOf(m.Id) == node })
	})
}

func (s survey) remove(node string) {
	s.layout.Nodes = slices.DeleteFunc(s.layout.Nodes, func(n *catalogpb.Node) bool { return n.Id == node })
	s.layout.Removed = append(s.layout.Removed, node)
	for _, id := range groupIDs(s.layout) {
		place := placement(s.layout, id)
		place.Nodes = slices.DeleteFunc(place.Nodes, func(other string) bool { return other == node })
	}
}

// fill gives a group as many nodes of its region as it should have, in as many zones as there are.
func (s survey) fill(id uint32) {
	place := placement(s.layout, id)
	place.Nodes = slices.DeleteFunc(place.Nodes, func(node string) bool { return leaving(findNode(s.layout, node)) })
	// A new store was made wherever the catalog was led, which may be the busiest node.
	chooseAfresh := place.Forming && len(place.Nodes) == 1
	if chooseAfresh {
		place.Nodes = nil
	}
	nodes := s.stayingIn(place.Region)
	for len(place.Nodes) < min(Replicas, len(nodes)) {
		place.Nodes = append(place.Nodes, s.best(nodes, place.Nodes))
	}
	for i := range place.Nodes {
		others := slices.Delete(slices.Clone(place.Nodes), i, i+1)
		if best := s.best(nodes, others); s.sharesZone(place.Nodes[i], others) && !s.sharesZone(best, others) && s.reports[best] != nil {
			place.Nodes[i] = best
		}
	}
}

// best chooses a node to stand beside some others: in another zone, up, and with the fewest replicas.
func (s survey) best(among []*catalogpb.Node, others []string) string {
	load := s.load()
	rank := func(n *catalogpb.Node) []int {
		unready := s.reports[n.Id] == nil || n.State != api.NodeState_NODE_STATE_ACTIVE
		return []int{oneIf(s.sharesZone(n.Id, others)), oneIf(unready), load[n.Id]}
	}
	candidates := slices.DeleteFunc(slices.Clone(among), func(n *catalogpb.Node) bool { return slices.Contains(others, n.Id) })
	return slices.MinFunc(candidates, func(a, b *catalogpb.Node) int { return slices.Compare(rank(a), rank(b)) }).Id
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (s survey) sharesZone(node string, others []string) bool {
	zone := findNode(s.layout, node).GetZone()
	return zone != "" && slices.ContainsFunc(others, func(other string) bool { return findNode(s.layout, other).GetZone() == zone })
}

// load counts each node's replicas of stores.
func (s survey) load() map[string]int {
	counts := map[string]int{}
	for _, place := range s.layout.GetStores() {
		for _, node := range place.Nodes {
			counts[node]++
		}
	}
	return counts
}

// rebalance moves replicas to the nodes that are up, for as long as one has two fewer than another.
func (s survey) rebalance() {
	for s.moveOne() {
	}
}

func (s survey) moveOne() bool {
	load, nodes := s.load(), s.staying()
	slices.SortStableFunc(nodes, func(a, b *catalogpb.Node) int { return cmp.Compare(load[a.Id], load[b.Id]) })
	for _, from := range slices.Backward(nodes) {
		for _, to := range nodes {
			if load[from.Id] < load[to.Id]+2 || s.reports[to.Id] == nil || to.State != api.NodeState_NODE_STATE_ACTIVE {
				continue
			}
			for _, place := range s.layout.Stores {
				at := slices.Index(place.Nodes, from.Id)
				if at < 0 || place.Forming || !to.In(place.Region) || slices.Contains(place.Nodes, to.Id) {
					continue
				}
				if others := slices.Delete(slices.Clone(place.Nodes), at, at+1); !s.sharesZone(to.Id, others) || s.sharesZone(from.Id, others) {
					place.Nodes[at] = to.Id
					return true
				}
			}
		}
	}
	return false
}
