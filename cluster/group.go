package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/cluster/clusterpb"
	"github.com/busd/busd/store"
)

const (
	// Requests wait for a leader for so many election timeouts.
	patientTimeouts = 10
	retryWait       = 5 * time.Millisecond
	// lingerTime lets the answers of a leader that has just handed over arrive.
	lingerTime = 250 * time.Millisecond
)

var errClosed = api.ErrUnavailable.Withf("the broker is shutting down")

// A Group is a store or the catalog, wherever its replicas are.
type Group struct {
	cluster  *Cluster
	id       uint32
	keeper   Keeper
	keeping  chan struct{}
	standing atomic.Pointer[Standing]

	// The rest is guarded by Cluster.mu.
	office              *office
	offices             uint64
	absent, handingOver bool
	// led is when it last had a route, or no hope of one; and able when it last had a route or a majority.
	led, able time.Time
}

// A Standing is where a group's requests go, or why they cannot. It is never changed, only replaced.
type Standing struct {
	// Route is nil while there is no leader. Fault then says why, and Down that it is no use waiting.
	Route *Route
	Fault *api.Error
	Down  bool
	// Replicated is set if another replica could take over.
	Replicated bool
	// Full is set while the disk guard refuses its sends.
	Full bool

	replaced chan struct{}
}

// A Route leads to one spell of one leader.
type Route struct {
	// Conn is nil if the leader is on this node.
	Conn grpc.ClientConnInterface
	// Context ends soon after the route is given up, so that no call waits on a leader that hangs.
	Context context.Context

	end          context.CancelFunc
	term, serial uint64
	local        *office
}

// Group returns a store's group, or the catalog's.
func (c *Cluster) Group(id uint32) *Group {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.groups[id] == nil {
		g := &Group{cluster: c, id: id, keeping: make(chan struct{}, 1), led: time.Now(), able: time.Now()}
		g.standing.Store(&Standing{Fault: g.fault("is not serving"), replaced: make(chan struct{})})
		g.keeper, c.groups[id] = c.host.Keeper(g), g
		if c.open.Err() == nil {
			c.tasks.Go(g.keepReplica)
		}
	}
	return c.groups[id]
}

// ID is the store's id, or [Catalog].
func (g *Group) ID() uint32 { return g.id }

// Connect gives a replica's options what it needs to be part of the group.
func (g *Group) Connect(opts store.Options) store.Options {
	c := g.cluster
	opts.ElectionTimeout, opts.Changed = c.opts.ElectionTimeout, func() { c.tell(func() {}) }
	if c.port != nil {
		opts.Dial = func(ctx context.Context, to store.ReplicaID, call store.Call) (net.Conn, error) {
			opening := &pb.Opening{Purpose: pb.Purpose_PURPOSE_RAFT, To: to.Node(), Store: g.id, Replica: string(to)}
			if call == store.CallCopy {
				opening.Purpose = pb.Purpose_PURPOSE_COPY
			}
			return c.call(ctx, opening)
		}
	}
	return opts
}

// Standing is how the group stands now.
func (g *Group) Standing() *Standing { return g.standing.Load() }

// Expected reports whether the group has a leader, or requests should wait for one.
func (s *Standing) Expected() bool { return s.Route != nil || s.Replicated && !s.Down }

// Usable is false for nil, and for a leader on this node that no majority has lately confirmed.
func (r *Route) Usable() bool { return r != nil && (r.local == nil || r.local.Confirmed()) }

// Await returns the route, and waits out an election for it.
func (g *Group) Await() (*Route, *api.Error) {
	for {
		s := g.Standing()
		switch {
		case !s.Expected():
			return nil, s.Fault
		case s.Route.Usable():
			return s.Route, nil
		}
		// A leader that is not confirmed soon will be, or steps down.
		select {
		case <-s.replaced:
		case <-time.After(2 * retryWait):
		case <-g.cluster.open.Done():
			return nil, errClosed
		}
	}
}

// Moved reports whether an error may only mean that the group's leader has changed.
func (g *Group) Moved(err *api.Error) bool {
	s := g.Standing()
	return err != nil && (s.Replicated || s.Route != nil && s.Route.Conn != nil) && (err.Is(api.ErrStoreUnavailable) || err.Is(api.ErrUnavailable))
}

// A Patience bounds one request's attempts through changes of leader.
type Patience struct{ began time.Time }

// Again pauses, and reports whether another attempt is in order.
func (p *Patience) Again(g *Group) bool {
	if p.began.IsZero() {
		p.began = time.Now()
	}
	time.Sleep(retryWait)
	return time.Since(p.began) < g.cluster.patience() && g.cluster.open.Err() == nil
}

func (c *Cluster) patience() time.Duration { return patientTimeouts * c.opts.ElectionTimeout }

// Repetition says what [Group.Do] does after an attempt whose outcome is unknown.
type Repetition bool

// The repetitions.
const (
	Repeatable Repetition = true
	OnceOnly   Repetition = false
)

// Do runs a call against the leader, and against the next if that one fails it.
func (g *Group) Do(ctx context.Context, repeat Repetition, call func(context.Context, *Route) error) *api.Error {
	var patience Patience
	for unknown := false; ; {
		route, err := g.Await()
		if err == nil {
			if err = route.run(ctx, call); err == nil {
				return nil
			}
			unknown = unknown || err.OutcomeUnknown
			if g.Moved(err) && (!unknown || repeat == Repeatable) && ctx.Err() == nil && patience.Again(g) {
				continue
			}
		}
		if unknown {
			return err.Unsure()
		}
		return err
	}
}

// ErrLostLeader ends a call whose leader was lost before it answered.
var ErrLostLeader = api.ErrStoreUnavailable.Withf("its store's leader was lost during the call").Unsure()

func (r *Route) run(ctx context.Context, call func(context.Context, *Route) error) *api.Error {
	if r.Conn == nil {
		return api.AsError(call(ctx, r))
	}
	routed, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.Context, cancel)()
	err := api.AsError(call(routed, r))
	if err != nil && ctx.Err() == nil && (errors.Is(err, api.ErrCanceled) || errors.Is(err, api.ErrUnavailable)) {
		return ErrLostLeader
	}
	return err
}

// review works out each group's standing anew.
func (c *Cluster) review() {
	c.mu.Lock()
	s := c.look()
	catalogLeader, _ := s.leader(Catalog)
	c.adrift = c.loaded && catalogLeader != "" && catalogLeader != c.id && s.replica(c.id, Catalog).GetReason() != ""
	var rerouted []*Group
	for _, g := range c.groups {
		old, next := g.Standing(), g.assess(s)
		sameWay := next.Route == old.Route && next.Down == old.Down && next.Fault.GetNodeIsolated() == old.Fault.GetNodeIsolated()
		if sameWay && next.Replicated == old.Replicated && next.Full == old.Full && next.Fault.GetMessage() == old.Fault.GetMessage() {
			continue
		}
		next.replaced = make(chan struct{})
		g.standing.Store(next)
		close(old.replaced)
		if next.Route != old.Route && old.Route != nil {
			time.AfterFunc(lingerTime, old.Route.end)
		}
		if !sameWay {
			rerouted, c.rerouted = append(rerouted, g), time.Now()
		}
	}
	renew(&c.changed)
	c.mu.Unlock()
	for _, g := range rerouted {
		c.host.Rerouted(g)
	}
}

// assess must be called with Cluster.mu held.
func (g *Group) assess(s survey) *Standing {
	c, voters := g.cluster, s.voters(g.id)
	next := &Standing{Replicated: len(voters) > 1 || len(placement(s.layout, g.id).GetNodes()) > 1}
	if c.adrift {
		next.Down, next.Fault = true, g.fault("is not served by %s, whose replica of the catalog is down: %s", s.name(c.id), s.replica(c.id, Catalog).GetReason())
		next.Fault.NodeIsolated = true
		return next
	}
	if node, o := s.leader(g.id); o != nil {
		next.Route, next.Full, g.led, g.able = g.routeTo(node, o), o.Full, time.Now(), time.Now()
		return next
	}

	var hindrances []string
	for _, voter := range voters {
		if p := c.peers[nodeOf(voter)]; p != nil && !p.tried {
			continue
		}
		if why := s.hindrance(voter, g.id); why != "" {
			hindrances = append(hindrances, fmt.Sprintf("%s: %s", s.name(nodeOf(voter)), why))
		}
	}
	if len(hindrances) == 0 || 2*len(hindrances) < len(voters) {
		g.able = time.Now()
	}
	switch own := s.replica(c.id, g.id).GetReason(); {
	case placement(s.layout, g.id).GetDisabled():
		next.Down, next.Fault = true, g.fault("is disabled")
	case own != "" && len(s.layout.GetNodes()) <= 1:
		next.Down, next.Fault = true, g.fault("is down: %s", own)
	case time.Since(g.able) > c.opts.ElectionTimeout: // a node that has itself been held up sees all the others as lost, for a moment
		next.Down, next.Fault = true, g.fault("has no majority (%s)", strings.Join(hindrances, "; "))
	case len(s.layout.GetNodes()) > 1 && time.Since(g.led) > c.patience():
		next.Down, next.Fault = true, g.fault("has no leader that %s can reach", s.name(c.id))
		next.Fault.NodeIsolated = slices.ContainsFunc(voters, func(voter string) bool { return s.reports[nodeOf(voter)] == nil })
		return next
	default:
		next.Fault = g.fault("is not serving")
		return next
	}
	next.Fault.NodeIsolated, g.led = c.isolated(), time.Now()
	return next
}

func (g *Group) fault(format string, args ...any) *api.Error {
	return api.ErrStoreUnavailable.Withf("%s %s", title(g.id), fmt.Sprintf(format, args...))
}

// routeTo keeps the route that there is, if it leads to the same office.
func (g *Group) routeTo(node string, o *pb.Office) *Route {
	route := &Route{term: o.Term, serial: o.Serial, local: g.office}
	if node != g.cluster.id {
		route.Conn, route.local = g.cluster.peers[node].contact.conn, nil
	}
	if old := g.Standing().Route; old != nil && old.Conn == route.Conn && old.term == route.term && old.serial == route.serial {
		return old
	}
	route.Context, route.end = context.WithCancel(g.cluster.open)
	return route
}
