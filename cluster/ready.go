package cluster

import (
	"context"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/cluster/clusterpb"
	"github.com/busd/busd/store"
)

// catchUpTime bounds how long a start waits for its replicas, which may need whole copies.
const catchUpTime = 30 * time.Second

// Settle waits until the cluster has formed, and each group has a leader or is known
// to be down. It also lets this node's replicas catch up, so that in a rolling
// restart the next node can be stopped.
func (c *Cluster) Settle(ctx context.Context) error {
	began := time.Now()
	err := c.await(ctx, func(s survey) bool {
		// When all the nodes start together, the first would tell its clients that every store is down.
		if c.isolated() && time.Since(began) < 2*c.patience() {
			return false
		}
		catalog := c.groups[Catalog]
		if !c.loaded {
			return catalog.settled(s) && catalog.Standing().Down && s.replica(c.id, Catalog).GetReason() != ""
		}
		for _, id := range groupIDs(s.layout) {
			if c.groups[id] == nil || !c.groups[id].settled(s) {
				return false
			}
		}
		return s.layout != nil && s.layout.Founders == 0 && (len(s.layout.Nodes) > 1 || len(s.layout.Stores) >= c.host.Stores)
	})
	if err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	if err := c.await(brief, c.caughtUp); brief.Err() == nil || ctx.Err() != nil {
		return err
	}
	return nil
}

// settled must be called with Cluster.mu held.
func (g *Group) settled(s survey) bool {
	now := g.assess(s)
	return now.Route == g.Standing().Route && now.Down == g.Standing().Down && (now.Route != nil || now.Down)
}

func (c *Cluster) caughtUp(s survey) bool {
	for _, id := range groupIDs(s.layout) {
		_, o := s.leader(id)
		role, own := s.roleOf(c.id, id), s.replica(c.id, id)
		if o == nil || role == store.Outsider || own.GetState() == api.StoreState_STORE_STATE_FAILED {
			continue
		}
		if m := member(o, own.GetId()); !m.GetCaughtUp() || role == store.Voter && !m.Voter {
			return false
		}
	}
	return true
}

func member(o *pb.Office, replica string) *pb.Member {
	for _, m := range o.GetMembers() {
		if m.Id == replica {
			return m
		}
	}
	return nil
}

// InService reports whether clients should come to this node.
func (c *Cluster) InService() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.loaded && !c.stopping && findNode(c.layout, c.id).GetState() == api.NodeState_NODE_STATE_ACTIVE
}
