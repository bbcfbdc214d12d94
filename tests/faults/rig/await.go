package rig

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
	"github.com/busd/busd/tests/faults/history"
)

// Await tries something until it succeeds or the bound has passed, and records how long that took.
func (c *Cluster) Await(name string, try func(context.Context) error) (err error) {
	op := history.Op{Kind: history.Wait, Name: name, Start: c.Record.Now()}
	ctx, cancel := context.WithTimeout(context.Background(), c.Bound)
	defer cancel()
	for began := time.Now(); ctx.Err() == nil; time.Sleep(20*time.Millisecond + time.Since(began)/20) {
		failure := try(ctx)
		if failure == nil || err == nil || ctx.Err() == nil { // the last may say only that time is up
			err = failure
		}
		if err == nil {
			break
		}
		op.Obstacle = err.Error()
	}
	c.Record.Add(op, err)
	return err
}

func (c *Cluster) awaitExit(n *Node) error {
	if !n.running() || !n.process.told.Load() {
		return nil
	}
	return c.Await("a node to stop", func(context.Context) error {
		if n.running() {
			return fmt.Errorf("%s still runs", n.Name)
		}
		return nil
	})
}

// Admin returns a client of a node, past the proxies.
func (n *Node) Admin() *client.Client { return n.process.direct }

// probeQueue has a fragment on each of the first stores.
const probeQueue = "probe"

// AwaitFounding waits for a new cluster.
func (c *Cluster) AwaitFounding() error {
	if err := c.Await("the founding", func(ctx context.Context) error {
		_, err := c.all[0].Admin().Queues().Create(ctx, probeQueue, client.Fragments(Stores), client.TimeToLive(time.Millisecond))
		if errors.Is(err, client.ErrAlreadyExists) {
			return nil
		}
		return err
	}); err != nil {
		return err
	}
	return c.AwaitRest()
}

// AwaitService waits until each node is ready, and takes a send for each store.
func (c *Cluster) AwaitService() error {
	unproven := c.Nodes()
	return c.Await("service", func(ctx context.Context) (err error) {
		for ; len(unproven) > 0; unproven = unproven[1:] {
			if err := unproven[0].Probe(ctx); err != nil {
				return fmt.Errorf("%s: %w", unproven[0].Name, err)
			}
		}
		return c.look(ctx)
	})
}

func (c *Cluster) look(ctx context.Context) error {
	status, err := c.Nodes()[0].Admin().Cluster().Status(ctx)
	if err != nil {
		return err
	}
	if status.Catalog.GetLeader() == "" {
		return errors.New("the catalog has no leader")
	}
	c.Status = status
	return nil
}

// Probe succeeds if the node is ready, and takes a send for each store.
func (n *Node) Probe(ctx context.Context) error {
	if n.mayEnd.Load() && !n.running() {
		n.Start()
	}
	ready, err := http.DefaultClient.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+local(n.http)+"/readyz", nil)))
	if err != nil {
		return err
	}
	if ok(ready.Body.Close()); ready.StatusCode != http.StatusOK {
		return errors.New("it is not ready")
	}
	var probes []*client.Message
	for fragment := range uint32(Stores) {
		probes = append(probes, &client.Message{ToFragment: &fragment})
	}
	if _, err = n.Admin().Sender(probeQueue).SendBatch(ctx, probes); err == nil {
		n.mayEnd.Store(false)
	}
	return err
}

// AwaitRest waits until every replica is in its place and has caught up, so that any one can be lost.
func (c *Cluster) AwaitRest() error {
	if err := c.AwaitService(); err != nil {
		return err
	}
	return c.Await("rest", func(ctx context.Context) error {
		if err := c.look(ctx); err != nil {
			return err
		}
		if err := c.unrest(); err != nil {
			return err
		}
		for _, n := range c.all {
			if n.leaving && n.running() {
				return fmt.Errorf("%s has been removed, and still runs", n.Name)
			}
		}
		return nil
	})
}

func (c *Cluster) unrest() error {
	for _, step := range c.Status.Pending {
		if !strings.Contains(step, "is to be led by") { // no replica's safety waits for that
			return errors.New(step)
		}
	}
	if len(c.Status.Nodes) != len(c.Nodes()) {
		return fmt.Errorf("the nodes are %v", c.Status.Nodes)
	}
	for _, s := range append(slices.Clone(c.Status.Stores), c.Status.Catalog) {
		voters := 0
		for _, r := range s.Replicas {
			if r.State != api.StoreState_STORE_STATE_SERVING {
				return fmt.Errorf("a replica is not serving: %v", s)
			}
			if r.Voter {
				voters++
			}
		}
		if voters != min(c.Size, 3) {
			return fmt.Errorf("a store has %d voters: %v", voters, s)
		}
	}
	return nil
}
