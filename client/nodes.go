package client

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/busd/busd/api"
	"github.com/busd/busd/internal/bell"
)

// GivenAddressesOnly keeps the client from connecting to the nodes that it learns
// of. It is for a client that must go through a proxy or load balancer.
func GivenAddressesOnly() Option { return func(c *Client) { c.givenOnly = true } }

// A node is one way into the cluster.
type node struct {
	address string
	conn    *grpc.ClientConn
	// sockets has the latest to each address. gRPC tries several at once, and does not say which it keeps.
	sockets sync.Map
	// given is set for the addresses that the user gave, which need not prove that they lead to the cluster.
	given   bool
	streams atomic.Int64

	// The rest is guarded by router.mu.
	name    string
	health  health
	probing bool
	// asked is when it was last probed, and silent when the first probe that it has not answered began.
	asked, silent time.Time
}

// hangUp fails the node's calls.
func (n *node) hangUp() {
	for _, socket := range n.sockets.Range {
		_ = socket.(net.Conn).Close() // it fails only when it is closed already
	}
}

// health is in order of preference.
type health int

const (
	fit health = iota
	untried
	// An unfit node answers, but is drained, stopping or cut off.
	unfit
	failed
)

// A router is the client's connection. It takes each call to the node that leads the
// call's store, if that is known and in reach, and else to any that is fit.
type router struct {
	client *Client
	// front leads to the first of the given addresses that answers.
	front *node
	view  atomic.Pointer[view]

	begin sync.Once
	kick  chan struct{}
	// used is set by each call, and each frame that is sent.
	used atomic.Bool

	mu      sync.Mutex
	nodes   []*node
	cluster *api.LocateResponse // the last word of a fit node
	layouts *inUse[string, layout]
}

// A view is where calls go. It is never changed, only replaced.
type view struct {
	clustered bool
	usual     *node
	leaders   map[uint32]*node
	// hopeful is set if any node is fit, or may be.
	hopeful bool
	// replaced is closed once calls go another way.
	replaced chan struct{}
}

func newRouter(c *Client, addresses []string) (_ *router, err error) {
	r := &router{client: c, kick: make(chan struct{}, 1), layouts: newInUse[string, layout]()}
	r.view.Store(&view{replaced: make(chan struct{})})
	if r.front, err = r.add(true, addresses...); err != nil {
		return nil, err
	}
	for _, address := range addresses {
		if len(addresses) > 1 && err == nil {
			_, err = r.add(true, address)
		}
	}
	r.review()
	return r, err
}

// add and review must be called with mu held.
func (r *router) add(given bool, addresses ...string) (n *node, err error) {
	n = &node{given: given, health: untried}
	if len(addresses) == 1 {
		n.address = addresses[0]
	}
	if n.conn, err = r.client.dial(addresses, func(address string, socket net.Conn) { n.sockets.Store(address, socket) }); err == nil {
		r.nodes = append(r.nodes, n)
	}
	return n, err
}

func (r *router) review() {
	next := &view{clustered: r.cluster.GetNodes() > 1, usual: r.front, leaders: map[uint32]*node{}, replaced: make(chan struct{})}
	old := r.view.Load()
	if old.usual != nil && old.usual.health == fit {
		next.usual = old.usual
	}
	for _, n := range r.nodes {
		usable := n.health == fit || n.given && (n != r.front || len(r.nodes) == 1)
		// With none that answers, the front tries them all.
		if usable && n.health < next.usual.health && (n.health != untried || next.usual.health == unfit) {
			next.usual = n
		}
		next.hopeful = next.hopeful || n.health <= untried
		for store, leader := range r.cluster.GetLeaders() {
			if n.health == fit && n.name == leader && next.leaders[store] == nil {
				next.leaders[store] = n
			}
		}
	}
	if next.usual != old.usual || !maps.Equal(next.leaders, old.leaders) || next.clustered != old.clustered || next.hopeful != old.hopeful {
		r.view.Store(next)
		close(old.replaced)
	}
}

func (r *router) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.nodes {
		_ = n.conn.Close() // it fails only when it is closed already
	}
}

// A destination is the store that a call is for, if it is for one.
type destination struct {
	store uint32
	known bool
}

type destinationKey struct{}

func (d destination) on(ctx context.Context) context.Context {
	if !d.known {
		return ctx
	}
	return context.WithValue(ctx, destinationKey{}, d)
}

func (r *router) choose(d destination) *node {
	v := r.view.Load()
	if leader := v.leaders[d.store]; d.known && leader != nil {
		return leader
	}
	return v.usual
}

func (r *router) pick(ctx context.Context) *node {
	r.begin.Do(func() { go r.watch() })
	r.used.Store(true)
	d, _ := ctx.Value(destinationKey{}).(destination)
	return r.choose(d)
}

func (r *router) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	n := r.pick(ctx)
	return r.judge(n, n.conn.Invoke(ctx, method, request, response, options...))
}

func (r *router) NewStream(ctx context.Context, kind *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	n := r.pick(ctx)
	stream, err := n.conn.NewStream(ctx, kind, method, options...)
	if err != nil {
		return nil, r.judge(n, err)
	}
	n.streams.Add(1)
	context.AfterFunc(ctx, func() { n.streams.Add(-1) })
	return routedStream{stream, r, n}, nil
}

type routedStream struct {
	grpc.ClientStream
	router *router
	node   *node
}

func (s routedStream) SendMsg(request any) error {
	s.router.used.Store(true)
	return s.ClientStream.SendMsg(request)
}

func (s routedStream) RecvMsg(response any) error {
	return s.router.judge(s.node, s.ClientStream.RecvMsg(response))
}

// judge shuns a node that has failed a call, until it has been probed. If the node
// is cut off and another may not be, the error becomes an outage, which calls ride out.
func (r *router) judge(n *node, err error) error {
	if err == nil {
		return nil
	}
	e, verdict := api.AsError(err), failed
	if e.NodeIsolated {
		verdict = unfit
	} else if !e.Is(ErrUnavailable) {
		return err
	}
	r.mu.Lock()
	n.health = verdict
	r.review()
	r.mu.Unlock()
	bell.Ring(r.kick)
	if e.NodeIsolated && r.view.Load().hopeful {
		return withOutcome(ErrUnavailable.Withf("%s", e.Message), e.OutcomeUnknown)
	}
	return err
}

// A course is where a stream was opened to. It should be opened afresh once that is no longer the best way.
type course struct {
	router *router
	to     destination
	node   *node
}

func (r *router) setCourse(ctx context.Context, to destination) (context.Context, course) {
	return to.on(ctx), course{r, to, r.choose(to)}
}

func (c course) outdated() bool {
	return c.router.view.Load().clustered && c.router.choose(c.to) != c.node
}

func (r *router) find(address string) *node {
	if at := slices.IndexFunc(r.nodes, func(n *node) bool { return n.address == address }); at >= 0 {
		return r.nodes[at]
	}
	return nil
}
