package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/cluster/clusterpb"
	"github.com/busd/busd/store"
)

// Describe says how the cluster stands, but for the number of fragments on each store.
func (c *Cluster) Describe() *api.Cluster {
	c.review()
	s := c.survey()
	d := &api.Cluster{Id: s.layout.GetCluster(), Catalog: c.Group(Catalog).describe(s), Pending: s.pending()}
	for id := range s.layout.GetStores() {
		d.Stores = append(d.Stores, c.Group(uint32(id)).describe(s))
	}
	leads, load := s.leads(), s.load()
	for _, node := range s.nodesByName() {
		n := &api.Node{
			Name: node.Name, Zone: node.Zone, Regions: node.Regions, Address: node.Address, PeerAddress: node.PeerAddress, State: node.State,
			Reachable: s.reports[node.Id] != nil, Leaders: uint32(leads[node.Id]), Replicas: uint32(load[node.Id]),
		}
		for _, r := range s.reports[node.Id].GetReplicas() {
			if free := uint64(r.DiskFree); r.State == api.StoreState_STORE_STATE_SERVING && (n.DiskFreeBytes == 0 || free < n.DiskFreeBytes) {
				n.DiskFreeBytes = free
			}
		}
		d.Nodes = append(d.Nodes, n)
	}
	return d
}

// nodesByName is for listings, since the layout has them in the order in which they happened to join.
func (s survey) nodesByName() []*catalogpb.Node {
	return slices.SortedFunc(slices.Values(s.layout.GetNodes()), func(a, b *catalogpb.Node) int { return strings.Compare(a.Name, b.Name) })
}

// Describe says how one group stands.
func (g *Group) Describe() *api.Store { return g.describe(g.cluster.survey()) }

func (g *Group) describe(s survey) *api.Store {
	leader, o := s.leader(g.id)
	d, own := &api.Store{MessageBytes: o.GetMessageBytes(), Region: placement(s.layout, g.id).GetRegion()}, s.replica(g.cluster.id, g.id)
	if g.id != Catalog {
		d.Id = g.id
	}
	switch {
	case o.GetFull():
		d.State, d.Reason = api.StoreState_STORE_STATE_FULL, "its disk is nearly full, so it refuses sends"
	case o != nil:
		d.State = api.StoreState_STORE_STATE_SERVING
	case placement(s.layout, g.id).GetDisabled():
		d.State = api.StoreState_STORE_STATE_DISABLED
	case !g.Standing().Down:
		d.State = api.StoreState_STORE_STATE_OPENING
	case len(s.layout.GetNodes()) <= 1:
		d.State, d.Reason = own.GetState(), own.GetReason()
	default:
		d.State, d.Reason = api.StoreState_STORE_STATE_UNREACHABLE, g.Standing().Fault.GetMessage()
	}
	if o != nil {
		d.Leader, d.DiskFreeBytes = s.name(leader), uint64(s.replica(leader, g.id).DiskFree)
	}

	voters := s.voters(g.id)
	for _, node := range s.nodesByName() {
		r, voter := s.replica(node.Id, g.id), slices.ContainsFunc(voters, func(v string) bool { return nodeOf(v) == node.Id })
		if r == nil && !voter && s.roleOf(node.Id, g.id) == store.Outsider {
			continue
		}
		replica := &api.Replica{Node: node.Name, State: r.GetState(), Reason: r.GetReason(), Voter: voter, DiskFreeBytes: uint64(r.GetDiskFree())}
		if s.reports[node.Id] == nil {
			replica.State = api.StoreState_STORE_STATE_UNREACHABLE
		}
		if at := slices.IndexFunc(o.GetMembers(), func(m *pb.Member) bool { return nodeOf(m.Id) == node.Id }); at >= 0 {
			replica.Lag = o.Members[at].Lag
		}
		d.Replicas = append(d.Replicas, replica)
	}
	return d
}

// pending lists what has yet to happen before the cluster is as its layout says.
// A node that is merely down is not among that.
func (s survey) pending() (steps []string) {
	note := func(format string, args ...any) { steps = append(steps, fmt.Sprintf(format, args...)) }
	if founders := int(s.layout.GetFounders()); len(s.layout.GetNodes()) < founders {
		note("%d of the %d founding nodes have joined", len(s.layout.Nodes), founders)
	}
	for _, id := range groupIDs(s.layout) {
		leader, o := s.leader(id)
		switch place := placement(s.layout, id); {
		case place.GetDisabled():
			continue
		case o == nil:
			note("%s has no leader", title(id))
			continue
		case place.GetForming():
			note("%s is being made", title(id))
		case findNode(s.layout, leader).GetState() == api.NodeState_NODE_STATE_DRAINED && s.hasSuccessor(id):
			note("%s is to be handed over by %s", title(id), s.name(leader))
		}
		for _, node := range s.layout.GetNodes() {
			role, voter, r := s.roleOf(node.Id, id), slices.Contains(voting(o), node.Id), s.replica(node.Id, id)
			switch {
			case role == store.Voter && !voter, role != store.Outsider && s.reports[node.Id] != nil && !member(o, r.GetId()).GetCaughtUp():
				note("%s is catching up on %s", title(id), node.Name)
			case role != store.Voter && voter, role == store.Outsider && r != nil:
				note("%s is moving off %s", title(id), node.Name)
			}
		}
	}
	for _, node := range s.layout.GetNodes() {
		if leaving(node) {
			note("%s is leaving", node.Name)
		}
	}
	if next := s.nextSpread(); next.to != "" {
		note("%s is to be led by %s", title(next.store), s.name(nodeOf(next.to)))
	}
	return steps
}

// Locate lists the nodes that clients should use, and the stores' leaders.
func (c *Cluster) Locate() *api.LocateResponse {
	c.mu.Lock()
	s, isolated := c.look(), c.isolated()
	c.mu.Unlock()
	located := &api.LocateResponse{
		Node: c.opts.Node.Name, Nodes: uint32(len(s.layout.GetNodes())), NodeIsolated: isolated,
		Cluster: s.layout.GetCluster(), Addresses: map[string]string{}, Leaders: map[uint32]string{}, Zones: map[string]string{},
	}
	for _, node := range s.layout.GetNodes() {
		if node.Zone != "" {
			located.Zones[node.Name] = node.Zone
		}
		if r := s.reports[node.Id]; r.GetFit() && node.State == api.NodeState_NODE_STATE_ACTIVE {
			located.Addresses[r.Node.GetName()] = r.Node.GetAddress()
		}
	}
	for id := range uint32(len(s.layout.GetStores())) {
		if leader, o := s.leader(id); o != nil {
			located.Leaders[id] = s.name(leader)
		}
	}
	return located
}
