package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/busd/busd/broker"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/server/rpc"
	"github.com/busd/busd/store"
	"github.com/busd/busd/topology"
)

// A Node is a running broker.
type Node struct {
	addr, httpAddr       string
	advertised, peerAddr string
	cluster              *cluster.Cluster
	// listening is every address that clients can connect to.
	listening []*net.TCPAddr
	broker    *broker.Broker
	security  *security
	azure     []azurePort
	// serving is set between opening and draining.
	serving atomic.Pointer[rpc.Server]
	health  sync.Mutex

	// cleanups run in reverse, once.
	cleanups []func() error
	close    func() error
}

// Start runs a node, and returns once each of its stores is serving or known to
// be down, and its topology has been applied. ctx bounds only that wait.
func Start(ctx context.Context, c Config) (*Node, error) {
	n := &Node{}
	n.close = sync.OnceValue(func() (err error) {
		for _, cleanup := range slices.Backward(n.cleanups) {
			if failure := cleanup(); !errors.Is(failure, net.ErrClosed) {
				err = errors.Join(err, failure)
			}
		}
		return err
	})
	if err := n.start(ctx, c.withDefaults()); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) start(ctx context.Context, c Config) error {
	if err := c.check(); err != nil {
		return err
	}
	var entities *topology.File
	if c.Topology != "" {
		var err error
		if entities, err = topology.Read(c.Topology); err != nil {
			return err
		}
	}
	if err := store.MakeDir(c.disk, filepath.Clean(c.DataDir)); err != nil {
		return err
	}
	dir, err := lockDataDir(c.disk, c.DataDir)
	if err != nil {
		return err
	}
	n.cleanups = append(n.cleanups, dir.close)
	memory, err := dir.budget(c)
	if err != nil {
		return err
	}

	// Bound now, so that a port in use fails the start at once. Clients that connect wait to be accepted.
	var grpcListener, httpListener net.Listener
	if grpcListener, n.addr, err = n.listen(c.Listen); err != nil {
		return err
	}
	n.advertised = cmp.Or(c.Advertise, n.addr)
	if c.HTTP != "" {
		if httpListener, n.httpAddr, err = n.listen(c.HTTP); err != nil {
			return err
		}
	}
	if err := n.listenAzure(c); err != nil {
		return err
	}
	if n.cluster, err = n.takePlace(ctx, c, dir); err != nil {
		return err
	}
	c.Advertise = cmp.Or(c.Advertise, n.advertised) // for its certificate

	metrics := prometheus.NewRegistry()
	metrics.MustRegister(memory, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	options := dir.options(c)
	options.Cluster, options.Metrics, options.Memory, options.Changed = n.cluster, metrics, memory, n.reportHealth
	n.broker = broker.Open(options)
	n.onClose(n.broker.Close)
	security, err := newSecurity(c, n.broker, metrics, n.listening)
	if err != nil {
		return err
	}
	n.security = security
	if httpListener != nil {
		web, gated := n.newHTTPServer(n.withEntityMetrics(c, metrics), n.newConsole(c.Logger), security.guard), security.gate(httpListener, "http/1.1", true)
		n.cleanups = append(n.cleanups, web.Close)
		go func() { _ = web.Serve(gated) }() // it ends only by being closed
	}
	if err := n.broker.AwaitStores(ctx); err != nil {
		return err
	}
	stopFollowing, err := security.start(ctx, n.reportHealth)
	if err != nil {
		return err
	}
	n.onClose(stopFollowing)
	if entities != nil {
		if err := n.applyTopology(ctx, entities, c.Logger); err != nil {
			return err
		}
	}

	guarding := []rpc.Option{rpc.Guarded(security.guard)}
	if security.gated() {
		grpcListener, guarding = security.gate(grpcListener, "h2", false), append(guarding, rpc.Gated())
	}
	front := rpc.New(n.broker, c.Logger, guarding...)
	n.serving.Store(front)
	n.reportHealth()
	n.onClose(func() {
		n.serving.Store(nil)
		front.Stop()
	})
	go func() { _ = front.Serve(grpcListener) }() // likewise
	n.serveAzure(c, security)
	return nil
}

func (n *Node) listen(address string) (net.Listener, string, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, "", fmt.Errorf("bad address %q: %w", address, err)
	}
	l, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, "", err
	}
	n.cleanups = append(n.cleanups, l.Close)
	bound := l.Addr().(*net.TCPAddr)
	if resolved.IP != nil {
		bound = &net.TCPAddr{IP: resolved.IP, Port: bound.Port, Zone: bound.Zone} // 0.0.0.0 as it was given, and not as [::]
	}
	n.listening = append(n.listening, bound)
	return l, bound.String(), nil
}

func (n *Node) onClose(cleanup func()) {
	n.cleanups = append(n.cleanups, func() error {
		cleanup()
		return nil
	})
}

func (n *Node) ready() bool {
	return n.serving.Load() != nil && n.broker.CanSend() && !n.security.guard.Shut()
}

func (n *Node) reportHealth() {
	n.health.Lock()
	defer n.health.Unlock()
	if front := n.serving.Load(); front != nil {
		front.SetHealthy(n.ready())
	}
}

// Addr is the node's gRPC address.
func (n *Node) Addr() string { return n.addr }

// HTTPAddr is the node's HTTP address, if it has one.
func (n *Node) HTTPAddr() string { return n.httpAddr }

// Close drains the node: it answers the requests already taken, hands what it leads
// to other nodes, and closes the stores. Without those, locks end with it.
func (n *Node) Close() error { return n.close() }
