package cluster

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/cluster/clusterpb"
	"github.com/busd/busd/store"
)

// An office is this node's leading of a group.
type office struct {
	*store.Office
	serial uint64
	began  time.Time
	gauge  func() (messageBytes uint64, full bool)
}

// A Service is what a leader offers while it is in office.
type Service struct {
	// Gauge must not block.
	Gauge func() (messageBytes uint64, full bool)
	// Stop answers the requests already taken, and Note is then for the next leader.
	Stop func()
	Note func() []byte
}

// Lead routes the group's requests to this node, and tends its members, until ctx
// or the office ends, or another node should lead. Then it stops the service.
func (g *Group) Lead(ctx context.Context, held *store.Office, service Service) {
	c, o := g.cluster, &office{Office: held, began: time.Now(), gauge: service.Gauge}
	c.tell(func() {
		g.offices++
		g.office, o.serial = o, g.offices
	})
	heir := g.tend(ctx, o)
	c.tell(func() { g.office, g.handingOver = nil, heir != "" })
	service.Stop()
	if heir == "" {
		if ctx.Err() == nil && errors.Is(held.Err(), store.ErrDeposed) {
			c.opts.Logger.Warn("lost the lead, and the locks with it", "store", g.Name(), "cause", held.Err())
		}
		return
	}
	log := c.opts.Logger.With("store", g.Name(), "to", c.survey().name(nodeOf(heir)))
	if err := held.HandOver(store.ReplicaID(heir), service.Note()); err != nil {
		log.Warn("could not hand over", "cause", err)
	} else {
		log.Info("handed over")
	}
	c.tell(func() { g.handingOver = false })
}

// tend returns the replica to hand over to, if that is why it ends.
func (g *Group) tend(ctx context.Context, o *office) (heir string) {
	c := g.cluster
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if g.id == Catalog {
		c.tasks.Go(func() { c.repeat(ctx, nil, c.steward) })
	}
	for {
		c.mu.Lock()
		s, news, calm := c.look(), c.news, time.Since(c.rerouted) > c.opts.ElectionTimeout
		// An older report could name a replica that an earlier leader has since replaced.
		stale := func(node string) bool {
			return c.peers[node] != nil && c.peers[node].contact.heard.Before(o.began.Add(reportEvery))
		}
		fresh := s.without(stale)
		c.mu.Unlock()

		if leader, _ := s.leader(g.id); leader == c.id {
			o.SetPeerRoom(s.peerRoom(g.id))
			if heir = s.heir(g.id, calm); heir != "" {
				return heir
			}
			if replica, role := fresh.nextRole(g.id); replica != "" && o.SetRole(store.ReplicaID(replica), role) == nil {
				c.opts.Logger.Info("changed a replica's role", "store", g.Name(), "node", s.name(nodeOf(replica)), "role", roleNames[role])
				c.tell(func() {})
			}
		}
		select {
		case <-news:
		case <-time.After(reportEvery):
		case <-o.Done():
			return ""
		case <-ctx.Done():
			return ""
		}
	}
}

var roleNames = map[store.Role]string{store.Outsider: "removed", store.Learner: "learner", store.Voter: "voter"}

func (s survey) without(stale func(node string) bool) survey {
	rest := survey{layout: s.layout, reports: map[string]*pb.Report{}}
	for node, report := range s.reports {
		if !stale(node) {
			rest.reports[node] = report
		}
	}
	return rest
}

// roleOf is the part that the layout gives a node in a group.
func (s survey) roleOf(node string, id uint32) store.Role {
	switch n := findNode(s.layout, node); {
	case slices.Contains(placement(s.layout, id).GetNodes(), node):
		return store.Voter
	case id == Catalog && n != nil && !leaving(n):
		return store.Learner
	default:
		return store.Outsider
	}
}

// nextRole gives the next change that a leader should make to its group, if any.
// A voter that is up goes only once its replacements vote, and never costs the majority.
func (s survey) nextRole(id uint32) (replica string, _ store.Role) {
	leader, o := s.leader(id)
	place := placement(s.layout, id)
	if place == nil || o == nil {
		return "", 0
	}
	var voters, live int
	for _, m := range o.Members {
		if current := s.replica(nodeOf(m.Id), id).GetId(); current != "" && current != m.Id {
			return m.Id, store.Outsider
		}
		if m.Voter {
			voters++
		}
		if m.Voter && m.Live {
			live++
		}
	}
	for _, node := range s.layout.Nodes {
		r := s.replica(node.Id, id)
		if member(o, r.GetId()) == nil && r.GetState() == api.StoreState_STORE_STATE_SERVING && s.roleOf(node.Id, id) != store.Outsider {
			return r.Id, store.Learner
		}
	}
	replaced := !slices.ContainsFunc(place.Nodes, func(node string) bool { return !slices.Contains(voting(o), node) })
	for _, m := range o.Members {
		switch role := s.roleOf(nodeOf(m.Id), id); {
		case nodeOf(m.Id) == leader:
		case !m.Voter && (role == store.Voter && m.CaughtUp || role == store.Outsider):
			return m.Id, role
		case m.Voter && role != store.Voter && (!m.Live || replaced && 2*(live-1) > voters-1):
			return m.Id, role
		}
	}
	return "", 0
}

// peerRoom is the free space of the fullest disk among the roomiest followers that make a majority with the leader.
func (s survey) peerRoom(id uint32) int64 {
	leader, o := s.leader(id)
	voters := voting(o)
	var free []int64
	for _, node := range voters {
		if r := s.replica(node, id); node != leader && r.GetState() == api.StoreState_STORE_STATE_SERVING {
			free = append(free, r.DiskFree)
		}
	}
	if needed := len(voters) / 2; needed > 0 && len(free) >= needed {
		slices.Sort(free)
		return free[len(free)-needed]
	}
	return math.MaxInt64
}
