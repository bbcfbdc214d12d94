package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

const clusterSize = 3

// A cluster is the servers of a trial that has several.
type cluster struct {
	nodes  []*server
	secret string
	stores int // for busd, or 0 for its default
}

func nodeName(index int) string { return fmt.Sprint("n", index+1) }

// each formats something of every node.
func (c *cluster) each(format func(*server) string) (all []string) {
	for _, s := range c.nodes {
		all = append(all, format(s))
	}
	return all
}

func (c *cluster) named(name string) *server {
	return c.nodes[slices.IndexFunc(c.nodes, func(s *server) bool { return s.name == name })]
}

func (c *cluster) busdFlags(s *server) []string {
	founders := c.each(func(s *server) string { return s.name + "=" + loopback(s.ports.cluster) })
	flags := []string{"--node", s.name, "--cluster", strings.Join(founders, ","), "--cluster-secret", c.secret}
	if c.stores > 0 {
		flags = append(flags, "--stores", fmt.Sprint(c.stores))
	}
	return flags
}

// startCluster launches the nodes, and waits until all are ready. The first is the trial's server.
func (t *trial) startCluster() error {
	c := &cluster{secret: rand.Text(), stores: t.row.stores}
	ports, err := freePorts(clusterSize)
	if err != nil {
		return err
	}
	for i := range clusterSize {
		s := &server{cache: t.Cache, dir: filepath.Join(t.dir, nodeName(i)), ports: ports[i], name: nodeName(i), cluster: c, died: t.fail, cancel: func() {}}
		if err := os.Mkdir(s.dir, 0o700); err != nil {
			return err
		}
		c.nodes = append(c.nodes, s)
	}
	t.server = c.nodes[0]
	for _, s := range c.nodes {
		if err := t.launch(s); err != nil {
			return err
		}
	}
	return t.awaitCluster()
}

// awaitCluster waits until every node is ready and, in busd, all replicas and leaders are in place.
func (t *trial) awaitCluster() error {
	for _, s := range t.server.nodes() {
		if err := t.await(func() (bool, error) { return s.probe() == nil, nil }); err != nil {
			return err
		}
	}
	if t.broker.name != busd {
		return nil
	}
	_, err := t.awaitRest()
	return err
}

func (t *trial) awaitRest() (status *api.Cluster, _ error) {
	sdk, err := client.New(loopback(t.server.ports.client))
	if err != nil {
		return nil, err
	}
	defer sdk.Close()
	err = t.await(func() (_ bool, err error) {
		last := status
		status, err = sdk.Cluster().Status(t.ctx)
		if !slices.EqualFunc(last.GetNodes(), status.GetNodes(), func(a, b *api.Node) bool { return a.Leaders == b.Leaders && a.Replicas == b.Replicas }) {
			t.steps.Add(1) // many stores take long to spread
		}
		return len(status.GetPending()) == 0 && !slices.ContainsFunc(status.GetNodes(), func(n *api.Node) bool { return !n.Reachable }), err
	})
	return status, err
}

func (t *trial) launch(s *server) error {
	s.ctx, s.cancel = context.WithCancel(t.ctx)
	s.stopping.Store(false)
	return t.broker.launch(s)
}

// nodes is the server, and any others of its cluster.
func (s *server) nodes() []*server {
	if s.cluster == nil {
		return []*server{s}
	}
	return s.cluster.nodes
}

// terminate asks the server to stop, and waits until it has.
func (s *server) terminate() error {
	s.stopping.Store(true)
	if err := syscall.Kill(s.pid, syscall.SIGTERM); err != nil {
		return err
	}
	s.processes.Wait()
	s.cancel()
	return nil
}
