package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/cluster/clusterpb"
	"github.com/busd/busd/store"
)

// A world carries out what a survey's functions decide, one step at a time, with no raft or disks.
type world struct {
	survey
	t      *testing.T
	serial int
}

// newWorld has one node that leads all, as at a founding.
func newWorld(t *testing.T, stores int, zone string) *world {
	w := &world{t: t, survey: survey{layout: &catalogpb.Layout{Catalog: &catalogpb.Placement{}}, reports: map[string]*pb.Report{}}}
	first := w.join(zone)
	for range stores {
		w.layout.Stores = append(w.layout.Stores, &catalogpb.Placement{})
	}
	for _, id := range groupIDs(w.layout) {
		placement(w.layout, id).Nodes = []string{first}
		w.leadAlone(first, id)
	}
	return w
}

// leadAlone gives a group a new replica, as its only member.
func (w *world) leadAlone(node string, id uint32) {
	r := w.blank(node, id)
	r.Office = &pb.Office{Term: 1, Members: []*pb.Member{{Id: r.Id, Voter: true, Live: true, CaughtUp: true}}}
}

func (w *world) join(zone string, regions ...string) string {
	w.serial++
	node := &catalogpb.Node{Id: fmt.Sprint("n", w.serial), Name: fmt.Sprint("n", w.serial), Zone: zone, Regions: regions}
	w.layout.Nodes = append(w.layout.Nodes, node)
	w.reports[node.Id] = &pb.Report{Node: node.CloneVT(), Fit: true, Replicas: map[uint32]*pb.Replica{}}
	return node.Id
}

func (w *world) blank(node string, id uint32) *pb.Replica {
	w.serial++
	r := &pb.Replica{Id: fmt.Sprintf("%s/%d", node, w.serial), State: api.StoreState_STORE_STATE_SERVING, DiskFree: 2 * ampleDisk}
	require.True(w.t, w.reports[node].Node.In(placement(w.layout, id).Region), "%s has a replica on %s, outside its region", title(id), node)
	w.reports[node].Replicas[id] = r
	return r
}

func (w *world) handOver(id uint32, to string) {
	leader, o := w.leader(id)
	w.replica(leader, id).Office, w.replica(nodeOf(to), id).Office = nil, o
	o.Term++
}

// lose takes a node away, and has the others elect leaders in its place.
func (w *world) lose(node string) {
	for _, id := range groupIDs(w.layout) {
		if leader, o := w.leader(id); leader == node {
			at := slices.IndexFunc(o.Members, func(m *pb.Member) bool { return m.Voter && m.Live && nodeOf(m.Id) != node })
			w.handOver(id, o.Members[at].Id)
		}
	}
	delete(w.reports, node)
}

// step reports whether anything was left to do in a group.
func (w *world) step(id uint32) bool {
	_, o := w.leader(id)
	if o == nil {
		maker := placement(w.layout, id).Nodes[0]
		require.Equal(w.t, found, w.choreOf(maker, id, holding{}))
		w.leadAlone(maker, id)
		return true
	}
	var voters, live int
	for _, m := range o.Members {
		m.Live = w.replica(nodeOf(m.Id), id).GetId() == m.Id
		m.CaughtUp = m.Live
		voters, live = voters+oneIf(m.Voter), live+oneIf(m.Voter && m.Live)
	}
	require.Greater(w.t, 2*live, voters, "%s has lost its majority", title(id))

	for node, report := range w.reports {
		switch w.choreOf(node, id, holding{files: report.Replicas[id] != nil}) {
		case rebuild:
			w.blank(node, id)
			return true
		case erase:
			delete(report.Replicas, id)
			return true
		}
	}
	if heir := w.heir(id, true); heir != "" {
		w.handOver(id, heir)
		return true
	}
	replica, role := w.nextRole(id)
	o.Members = slices.DeleteFunc(o.Members, func(m *pb.Member) bool { return m.Id == replica })
	if role != store.Outsider {
		o.Members = append(o.Members, &pb.Member{Id: replica, Voter: role == store.Voter})
	}
	return replica != ""
}

// rest steps until nothing is left to do, and checks what must then hold.
func (w *world) rest() {
	w.t.Helper()
	for steps, busy := 0, true; busy; steps++ {
		require.Less(w.t, steps, 1000, "the cluster never comes to rest")
		w.plan()
		for node := range w.reports {
			if findNode(w.layout, node) == nil {
				delete(w.reports, node)
			}
		}
		busy = slices.ContainsFunc(groupIDs(w.layout), w.step)
	}
	require.Empty(w.t, w.pending())
	for _, id := range groupIDs(w.layout) {
		nodes, zones := w.stayingIn(placement(w.layout, id).Region), map[string]bool{}
		for _, node := range nodes {
			zones[node.Zone] = true
		}
		_, o := w.leader(id)
		spanned := map[string]bool{}
		for _, node := range voting(o) {
			spanned[findNode(w.layout, node).Zone] = true
		}
		require.Len(w.t, slices.Compact(voting(o)), min(Replicas, len(nodes)))
		require.Len(w.t, spanned, min(Replicas, len(zones)), "%s is in too few zones", title(id))
	}
}

func spread(counts map[string]int, nodes []*catalogpb.Node) int {
	var all []int
	for _, node := range nodes {
		all = append(all, counts[node.Id])
	}
	return slices.Max(all) - slices.Min(all)
}

func TestClusterGrowsEvenlyAndShrinks(t *testing.T) {
	w := newWorld(t, 10, "")
	for range 4 {
		w.join("")
		w.rest()
	}
	require.Zero(t, w.load()[w.layout.Nodes[4].Id], "data is moved only when asked")
	w.rebalance()
	w.rest()
	require.Zero(t, spread(w.load(), w.layout.Nodes))
	require.LessOrEqual(t, spread(w.leads(), w.layout.Nodes), 1)

	for len(w.layout.Nodes) > 1 {
		require.NoError(t, w.setState(w.layout.Nodes[0].Name, api.NodeState_NODE_STATE_LEAVING))
		w.rest()
	}
	require.ErrorContains(t, w.setState(w.layout.Nodes[0].Name, api.NodeState_NODE_STATE_LEAVING), "is the last")
}

func TestDrainedNodeLeadsNothingAndKeepsItsReplicas(t *testing.T) {
	w := newWorld(t, 4, "")
	w.join("")
	w.join("")
	w.rest()
	require.NoError(t, w.setState("n1", api.NodeState_NODE_STATE_DRAINED))
	w.rest()
	require.Equal(t, []int{0, 4}, []int{w.leads()["n1"], w.load()["n1"]})
}

func TestLiveVoterIsNotRemovedAtTheCostOfTheMajority(t *testing.T) {
	w := newWorld(t, 1, "")
	second, third := w.join(""), w.join("")
	w.rest()
	w.lose(second)
	require.NoError(t, w.setState(third, api.NodeState_NODE_STATE_LEAVING))
	for range 20 {
		w.plan()
		w.step(0) // it checks the majority
	}
	require.Contains(t, w.pending(), third+" is leaving")
}

func TestRandomChangesKeepEveryMajorityAndEndAtRest(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		zone := func() string { return fmt.Sprint("zone", random.IntN(4)) }
		w := newWorld(t, 1+random.IntN(8), zone())
		for range 20 {
			nodes := w.layout.Nodes
			switch node := nodes[random.IntN(len(nodes))]; {
			case len(nodes) < 3 || random.IntN(3) == 0:
				w.join(zone())
			case random.IntN(4) == 0:
				w.rebalance()
			case random.IntN(3) == 0:
				w.lose(node.Id)
				fallthrough
			default:
				require.NoError(t, w.setState(node.Name, api.NodeState_NODE_STATE_LEAVING))
			}
			w.rest()
		}
	}
}

func TestReplicaIsDestroyedOnlyWhileAnotherNodeLeads(t *testing.T) {
	w := newWorld(t, 1, "")
	second := w.join("")
	w.join("")
	w.rest()
	damaged := holding{files: true, damaged: true}
	require.Equal(t, rebuild, w.choreOf(second, 0, damaged))
	leader, o := w.leader(0)
	full := holding{files: true, size: 100 << 20}
	require.Equal(t, rebuild, w.choreOf(second, 0, full))
	o.MessageBytes = full.size
	require.Equal(t, enable, w.choreOf(second, 0, full), "a copy would not fit either")

	w.replica(leader, 0).Office = nil
	require.Equal(t, enable, w.choreOf(second, 0, full))
	require.Equal(t, enable, w.choreOf(second, 0, damaged))
	require.Equal(t, leave, w.choreOf(second, 0, holding{}))
}
