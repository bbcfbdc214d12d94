package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/cluster/clusterpb"
)

// Discover is for a node without data. It joins the cluster that any of its seeds
// is in. If it may found one, and every seed says that it has no data either, it
// reports that it should. So a founder that has been wiped joins the others again.
// One that has no seeds joins the cluster that calls it, and gives that time to.
func (c *Cluster) Discover(ctx context.Context, mayFound bool) (found bool, _ error) {
	c.tell(func() { c.empty = true })
	began, logged := time.Now(), time.Now()
	for {
		seeds := c.seedsOrCaller()
		empty, err := c.tryToJoin(ctx, seeds)
		switch {
		case c.Layout() != nil:
			return false, nil
		case mayFound && empty == len(seeds) && (len(seeds) > 0 || c.port == nil || time.Since(began) > 2*c.opts.ElectionTimeout):
			c.tell(func() { c.empty = false })
			return true, nil
		// A namesake that has only just stopped is still thought to be up.
		case errors.Is(err, api.ErrAlreadyExists) && time.Since(began) > 6*c.opts.ElectionTimeout, errors.Is(err, api.ErrLimitExceeded):
			return false, err
		case time.Since(logged) > 3*time.Second:
			logged = time.Now().Add(10 * time.Second)
			c.opts.Logger.Warn("waiting for the other nodes", "cause", cmp.Or(err, errNoSeeds))
		}
		select {
		case <-time.After(redialWait):
		case <-ctx.Done():
			return false, errors.Join(ctx.Err(), err)
		}
	}
}

var errNoSeeds = errors.New("this node has no data and names no other, so it waits for its cluster to call; give --join, or --cluster to found one")

func (c *Cluster) seedsOrCaller() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.opts.Seeds) == 0 && c.caller != "" {
		return []string{c.caller}
	}
	return c.opts.Seeds
}

// tryToJoin counts the seeds that have no data, and says what else stood in the way.
func (c *Cluster) tryToJoin(ctx context.Context, seeds []string) (empty int, problems error) {
	for _, seed := range seeds {
		answer, err := c.ask(ctx, seed, pb.Purpose_PURPOSE_GREET)
		if answer.GetEmpty() {
			empty++
			err = errors.New("it has no data yet either")
		}
		if answer.GetLayout() != nil {
			if err = c.joinThrough(ctx, seed, answer.Layout); err == nil {
				return 0, nil
			}
		}
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s: %w", seed, err))
		}
	}
	return empty, problems
}

// joinThrough asks each node in turn, since only the catalog's leader can say yes.
func (c *Cluster) joinThrough(ctx context.Context, seed string, layout *catalogpb.Layout) (err error) {
	addresses := []string{seed}
	for _, node := range layout.Nodes {
		if slices.Contains(layout.Catalog.GetNodes(), node.Id) && node.PeerAddress != seed && node.PeerAddress != c.opts.Node.PeerAddress {
			addresses = append(addresses, node.PeerAddress)
		}
	}
	for _, address := range addresses {
		var answer *pb.Answer
		if answer, err = c.ask(ctx, address, pb.Purpose_PURPOSE_JOIN); err == nil {
			c.Adopt(answer.Layout)
		}
		if err == nil || answer != nil && !answer.Refusal.Retryable {
			break
		}
	}
	return err
}

func (c *Cluster) ask(ctx context.Context, address string, purpose pb.Purpose) (*pb.Answer, error) {
	l, answer, err := c.dial(ctx, address, &pb.Opening{Purpose: purpose})
	if err == nil {
		_ = l.Close() // the answer is all there is
	}
	return answer, err
}

// CheckSeeds is for a node with data. It refuses to go on as a cluster of one beside
// a seed that is in another, which the operator takes for the same.
func (c *Cluster) CheckSeeds(ctx context.Context) error {
	own := c.Layout()
	for _, seed := range c.opts.Seeds {
		if len(own.GetNodes()) > 1 {
			break
		}
		answer, _ := c.ask(ctx, seed, pb.Purpose_PURPOSE_GREET) // one that is down or empty may join later
		if theirs := answer.GetLayout(); theirs != nil && findNode(theirs, c.id) == nil && theirs.Cluster != own.GetCluster() {
			return fmt.Errorf("this node has data of its own, and node %q at %s has another cluster's; "+
				"only one node can bring data, so start the others with empty directories", answer.Node.GetName(), seed)
		}
	}
	return nil
}

// greetSeeds finds the members again if their addresses have all changed, or the layout is lost.
func (c *Cluster) greetSeeds() {
	for {
		if _, all := c.Contacts(); !all || c.Layout() == nil {
			for _, seed := range c.opts.Seeds {
				if answer, _ := c.ask(c.open, seed, pb.Purpose_PURPOSE_GREET); findNode(answer.GetLayout(), c.id) != nil {
					c.Adopt(answer.Layout)
					c.mu.Lock()
					c.heard[answer.Node.GetId()] = seed
					c.mu.Unlock()
				}
			}
		}
		select {
		case <-time.After(time.Second):
		case <-c.open.Done():
			return
		}
	}
}

// admit adds a node, in the place of any namesake that is out of reach.
func (c *Cluster) admit(node *catalogpb.Node) (*catalogpb.Layout, error) {
	return c.change(func(s survey) error {
		if findNode(s.layout, node.GetId()) != nil {
			return nil
		}
		if len(s.layout.Nodes) >= MaxNodes {
			return api.ErrLimitExceeded.Withf("the cluster has %d nodes, which is the limit", MaxNodes)
		}
		if old, _ := named(s.layout, node.GetName()); old != nil && s.reports[old.Id] != nil {
			return api.ErrAlreadyExists.Withf("the cluster has a node %q, which is up at %s; choose another name", old.Name, old.PeerAddress)
		} else if old != nil {
			if err := s.checkHeir(old, node); err != nil {
				return err
			}
			old.State = api.NodeState_NODE_STATE_LEAVING
		}
		s.layout.Nodes = append(s.layout.Nodes, node)
		c.opts.Logger.Info("a node is joining", "node", node.GetName(), "peer", node.GetPeerAddress())
		return nil
	})
}
