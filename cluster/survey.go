package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/cluster/clusterpb"
	"github.com/busd/busd/store"
)

// A survey is how the cluster stands, as one node sees it.
type survey struct {
	layout *catalogpb.Layout
	// reports are those of the nodes in reach, this one among them.
	reports map[string]*pb.Report
}

func (c *Cluster) survey() survey {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.look()
}

// look, and the calls below it down to unreachable, must be called with mu held.
func (c *Cluster) look() survey {
	s := survey{layout: c.layout, reports: map[string]*pb.Report{c.id: c.report()}}
	for id, p := range c.peers {
		if p.contact != nil {
			s.reports[id] = p.contact.report
		}
	}
	return s
}

func (c *Cluster) report() *pb.Report {
	r := &pb.Report{
		Node: c.opts.Node, Fit: c.loaded && !c.stopping && !c.adrift && !c.isolated() && !c.unreachable(),
		Lost: c.lost(), LayoutVersion: c.layout.GetVersion(), Replicas: map[uint32]*pb.Replica{},
	}
	for id, g := range c.groups {
		if replica := g.report(); replica != nil {
			r.Replicas[id] = replica
		}
	}
	return r
}

func (c *Cluster) lost() (nodes []string) {
	for id, p := range c.peers {
		if p.contact == nil && p.tried {
			nodes = append(nodes, id)
		}
	}
	return nodes
}

func (c *Cluster) isolated() bool { return 2*len(c.lost()) > len(c.peers) }

// unreachable reports whether most nodes cannot call this one, though it can call them.
// raft would let it go on leading stores that they have no way to.
func (c *Cluster) unreachable() bool {
	lostBy := 0
	for _, p := range c.peers {
		if p.contact != nil && slices.Contains(p.contact.report.Lost, c.id) {
			lostBy++
		}
	}
	return 2*lostBy > len(c.peers)
}

var states = map[store.State]api.StoreState{
	store.Opening:  api.StoreState_STORE_STATE_OPENING,
	store.Serving:  api.StoreState_STORE_STATE_SERVING,
	store.Disabled: api.StoreState_STORE_STATE_DISABLED,
	store.Failed:   api.StoreState_STORE_STATE_FAILED,
	store.Damaged:  api.StoreState_STORE_STATE_DAMAGED,
	store.Copying:  api.StoreState_STORE_STATE_COPYING,
}

// report is nil where the node has no replica.
func (g *Group) report() *pb.Replica {
	if g.absent {
		return nil
	}
	status := g.keeper.Status()
	r := &pb.Replica{Id: string(status.Replica), State: states[status.State], Reason: g.explain(status)}
	if status.State == store.Disabled && !placement(g.cluster.layout, g.id).GetDisabled() {
		r.State = api.StoreState_STORE_STATE_OPENING
	}
	if m := status.Member; m != nil {
		r.Applied, r.DiskFree = m.Applied(), m.Room().Free
		for _, id := range m.Voters() {
			r.Voters = append(r.Voters, string(id))
		}
	}
	if o := g.office; o != nil && o.Err() == nil {
		r.Office = &pb.Office{Term: o.Term(), Serial: o.serial}
		r.Office.MessageBytes, r.Office.Full = o.gauge()
		for _, p := range o.Peers() {
			r.Office.Members = append(r.Office.Members, &pb.Member{Id: string(p.ID), Voter: p.Voter, Lag: p.Lag, Live: p.Live, CaughtUp: p.CaughtUp})
		}
	}
	return r
}

// explain gives a replica's fault, with the way out where that needs the operator.
func (g *Group) explain(status store.Status) string {
	if status.Fault == nil {
		return ""
	}
	reason := strings.ToValidUTF8(status.Fault.Error(), "\uFFFD")
	if status.State != store.Damaged || len(g.cluster.layout.GetNodes()) > 1 {
		return reason
	}
	return fmt.Sprintf("%s; put its files back, or stop busd and run `busd store salvage %[2]s` or `busd store discard %[2]s`", reason, g.Name())
}

// Name is the store's id, or "catalog".
func (g *Group) Name() string {
	if g.id == Catalog {
		return "catalog"
	}
	return strconv.Itoa(int(g.id))
}

func nodeOf(replica string) string { return store.ReplicaID(replica).Node() }

func (s survey) replica(node string, id uint32) *pb.Replica { return s.reports[node].GetReplicas()[id] }

func (s survey) name(node string) string {
	return cmp.Or(findNode(s.layout, node).GetName(), s.reports[node].GetNode().GetName(), "a former node")
}

// leader finds the latest office of a group. The node is empty if there is none.
func (s survey) leader(id uint32) (node string, latest *pb.Office) {
	for other := range s.reports {
		if o := s.replica(other, id).GetOffice(); o != nil && cmp.Or(cmp.Compare(o.Term, latest.GetTerm()), cmp.Compare(o.Serial, latest.GetSerial())) > 0 {
			node, latest = other, o
		}
	}
	return node, latest
}

// voters lists a group's voters by their nodes, with their replicas' ids where those are known.
func (s survey) voters(id uint32) []string {
	if leader, o := s.leader(id); o != nil {
		return s.replica(leader, id).Voters
	}
	var newest *pb.Replica
	for node := range s.reports {
		if r := s.replica(node, id); len(r.GetVoters()) > 0 && r.Applied >= newest.GetApplied() {
			newest = r
		}
	}
	if newest != nil {
		return newest.Voters
	}
	return placement(s.layout, id).GetNodes()
}

// hindrance says why a voter cannot vote, if it cannot.
func (s survey) hindrance(voter string, id uint32) string {
	node := nodeOf(voter)
	switch r := s.replica(node, id); {
	case s.reports[node] == nil:
		return "out of reach"
	case r == nil || r.Id != "" && voter != node && r.Id != voter:
		return "its replica is lost"
	default:
		return r.Reason
	}
}

// leads counts the stores that each node leads, the catalog aside.
func (s survey) leads() map[string]int {
	counts := map[string]int{}
	for id := range s.layout.GetStores() {
		node, _ := s.leader(uint32(id))
		counts[node]++
	}
	return counts
}

// voting lists the nodes of an office's voters, in order.
func voting(o *pb.Office) (nodes []string) {
	for _, m := range o.GetMembers() {
		if m.Voter {
			nodes = append(nodes, nodeOf(m.Id))
		}
	}
	slices.Sort(nodes)
	return nodes
}
