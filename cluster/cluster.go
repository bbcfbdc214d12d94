package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/store"
)

// Limits of a cluster.
const (
	MaxNodes  = 128
	MaxStores = 256
	// Replicas is how many voters each store has, given enough nodes.
	Replicas = 3
)

// Catalog stands for the catalog among the stores' ids.
const Catalog = math.MaxUint32

// reportEvery is how often a node says that it is alive, and looks at what it should do.
const reportEvery = 200 * time.Millisecond

// Options describe this node. Only the id must be set.
type Options struct {
	Node *catalogpb.Node
	// Listener takes calls from other nodes, under TLS. Without it the node can have no peers.
	Listener net.Listener
	TLS      *tls.Config
	// Dial reaches another node's Listener, by default over TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Seeds are the peer addresses of other nodes.
	Seeds []string
	// Founders is how many nodes a cluster that is founded here waits for.
	Founders int
	// Repairs is how many there have been while the node was stopped.
	Repairs uint64
	// Saved is the last layout that was given to Save, so that peers can be found without the catalog.
	Saved *catalogpb.Layout
	Save  func(*catalogpb.Layout) error
	// ElectionTimeout is that of the stores.
	ElectionTimeout time.Duration
	Logger          *slog.Logger
}

// A Host is what a cluster needs of the broker on its node.
type Host struct {
	// Stores is how many a cluster of one has at least.
	Stores int
	// Keeper makes the keeper of a group's replica, with [Group.Connect] on its options.
	Keeper func(*Group) Keeper
	// Commit records a layout in the catalog, which this node leads, and gives it to [Cluster.Adopt].
	Commit func(*catalogpb.Layout) error
	// Mending is a machine's part in a recovery.
	Mending func(id uint32, repairs uint64) store.Mending
	// Rerouted is called when a group gains, changes or loses its route, or the hope of one.
	Rerouted func(*Group)
	// Adopted is called after each change of the layout.
	Adopted func()
	// Register adds the services that other nodes call.
	Register func(grpc.ServiceRegistrar)
	// Met runs for as long as another node is in contact. If it returns sooner, the contact is made afresh.
	Met func(context.Context, grpc.ClientConnInterface)
}

// A Keeper is a [store.Keeper] of any machine.
type Keeper interface {
	Enable()
	Disable()
	Status() store.Status
	Tidy() error
	HasFiles() (bool, error)
	Cramped() (size, free uint64)
	Found() error
	Blank() error
	Erase() error
	Secede(store.Mending) error
	Accept(store.ReplicaID, store.Call) (func(net.Conn), error)
}

// A Cluster is one node's part in it.
type Cluster struct {
	opts Options
	id   string
	host Host
	port *port

	// open ends when Close is called, and member when this node can no longer take part.
	open, member context.Context
	close        context.CancelFunc
	expel        context.CancelCauseFunc
	tasks        sync.WaitGroup

	stewarding, adopting sync.Mutex
	peered               atomic.Bool

	mu     sync.Mutex
	layout *catalogpb.Layout // nil until known; never changed, only replaced
	peers  map[string]*peer
	groups map[uint32]*Group
	// heard has where nodes have lately said that they are, which may be news to the layout.
	heard map[string]string
	// caller is a member of a cluster that has dialled this node while it had no data.
	caller string

	empty, started, loaded, stopping bool
	// adrift is set while the catalog goes on without this node's replica, so that its keys and entities may be stale.
	adrift bool
	// changed is closed at any change, and news at one that other nodes should hear of.
	changed, news chan struct{}
	rerouted      time.Time
}

// New answers other nodes' greetings from now on. The node takes part once it is started.
func New(opts Options) *Cluster {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	opts.ElectionTimeout = cmp.Or(opts.ElectionTimeout, store.DefaultElectionTimeout)
	if opts.Dial == nil {
		opts.Dial = new(net.Dialer).DialContext
	}
	c := &Cluster{
		opts: opts, id: opts.Node.Id, layout: opts.Saved,
		peers: map[string]*peer{}, groups: map[uint32]*Group{}, heard: map[string]string{},
		changed: make(chan struct{}), news: make(chan struct{}),
	}
	c.peered.Store(len(opts.Saved.GetNodes()) > 1)
	c.open, c.close = context.WithCancel(context.Background())
	c.member, c.expel = context.WithCancelCause(context.Background())
	if opts.Listener != nil {
		c.port = openPort(c)
	}
	return c
}

// Start opens the node's replicas, and makes contact with its peers.
func (c *Cluster) Start(host Host) {
	c.mu.Lock()
	c.host, c.started, c.empty = host, true, false
	c.mu.Unlock()
	if c.port != nil {
		c.port.serve(host.Register)
		c.tasks.Go(c.greetSeeds)
	}
	c.Group(Catalog)
	c.follow()
	c.tasks.Go(func() { c.repeat(c.open, nil, c.review) })
}

// ID is this node's id.
func (c *Cluster) ID() string { return c.id }

// Loaded says that this node has read its catalog, and so can lead stores.
func (c *Cluster) Loaded() { c.tell(func() { c.loaded = true }) }

// Expelled ends, with the cause, when this node can no longer take part and should stop.
func (c *Cluster) Expelled() context.Context { return c.member }

// retireTime bounds the wait for other nodes to take over.
const retireTime = 5 * time.Second

// Retire hands each store that this node leads to another, where one can take it.
func (c *Cluster) Retire() {
	c.tell(func() { c.stopping = true })
	ctx, cancel := context.WithTimeout(c.open, retireTime)
	defer cancel()
	_ = c.await(ctx, func(s survey) bool { // an election will do instead
		for id, g := range c.groups {
			if g.office != nil && s.hasSuccessor(id) || g.handingOver {
				return false
			}
		}
		return true
	})
}

// Close closes the replicas and the connections.
func (c *Cluster) Close() {
	c.mu.Lock()
	c.close()
	c.mu.Unlock()
	if c.port != nil {
		c.port.close()
	}
	c.tasks.Wait()
	c.review()
}

// repeat runs step now, after each signal, and every so often, until ctx ends.
func (c *Cluster) repeat(ctx context.Context, signal <-chan struct{}, step func()) {
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		step()
		select {
		case <-signal:
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// await waits for a condition, which is checked with mu held.
func (c *Cluster) await(ctx context.Context, holds func(survey) bool) error {
	for {
		c.mu.Lock()
		done, changed := holds(c.look()), c.changed
		c.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-c.open.Done():
			return errClosed
		case <-c.member.Done():
			return context.Cause(c.member)
		}
	}
}

// tell makes a change to this node, and has the others hear of it.
func (c *Cluster) tell(change func()) {
	c.mu.Lock()
	change()
	renew(&c.news)
	c.mu.Unlock()
	c.review()
}

func renew(broadcast *chan struct{}) {
	close(*broadcast)
	*broadcast = make(chan struct{})
}
