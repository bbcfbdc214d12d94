package broker

import (
	"cmp"
	"context"
	"strings"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/budget"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// maxAccepted bounds the sessions that one call locks.
const maxAccepted = 1024

// AcceptSessions locks the next sessions that have a message and no holder, and takes their first
// messages, which memory pays for. It waits for one until ctx ends, and then returns none.
func (b *Broker) AcceptSessions(ctx context.Context, request *api.AcceptSessionsRequest, memory *budget.Hold) ([]*api.AcceptedSession, error) {
	e, err := b.entityToAccept(request.Entity, request.Holder)
	if err != nil {
		return nil, err
	}
	if err := e.checkReachable(); err != nil {
		return nil, err
	}
	a := &accepter{
		entity: e, holder: request.Holder,
		sessions: int(min(max(request.MaxSessions, 1), maxAccepted)), each: min(request.MaxMessages, api.MaxBatchMessages),
		allowance: allowance{memory: memory, room: MaxResponseBytes + budget.OrdinaryBytes},
	}
	if a.from, err = e.choose(fragment.Main, request.From); err != nil {
		return nil, err
	}
	if err = e.await(ctx, fragment.Main, a.from, a); len(a.accepted) == 0 {
		return nil, cmp.Or(err, a.halt)
	}
	memory.Shrink(a.taken)
	for _, s := range a.accepted {
		b.metrics.delivered.Add(float64(len(s.Deliveries)))
	}
	return a.accepted, nil
}

// ReleaseSessions unlocks sessions that never reached their holder, and their messages.
func (b *Broker) ReleaseSessions(name string, accepted []*api.AcceptedSession) {
	if e := b.entityByName(name); e != nil {
		e.releaseSessions(accepted)
	}
}

func (e *entity) releaseSessions(accepted []*api.AcceptedSession) {
	locks := make([]*api.Delivery, len(accepted))
	for i, s := range accepted {
		locks[i] = &api.Delivery{LockToken: s.Session.Token}
	}
	_ = e.unlock(nil, locks...) // or they expire
}

// An accepter takes all that it can from one fragment before it turns to the next,
// since sessions that arrived together share runs, and so reads and fsyncs.
type accepter struct {
	entity   *entity
	holder   string
	from     *choice
	sessions int
	each     uint32
	allowance

	accepted []*api.AcceptedSession
	// halt ends the accepting, for want of memory.
	halt error
}

func (a *accepter) ready() bool {
	a.halt = a.reserve()
	return a.halt == nil
}

func (a *accepter) rest() {
	if len(a.accepted) == 0 {
		a.memory.Release()
	}
}

func (a *accepter) found() bool { return len(a.accepted) > 0 || a.halt != nil }
func (a *accepter) sated() bool { return len(a.accepted) >= a.sessions || a.halt != nil }

func (a *accepter) draw(route *cluster.Route, indexes []uint32, _ int) (visit, *api.Error) {
	request := a.entity.takeRequest(indexes, a.from.shown())
	request.Holder, request.Sessions, request.Messages = a.holder, uint32(a.sessions-len(a.accepted)), a.each
	request.Bytes = int64(MaxResponseBytes - a.taken)
	taken, err := callHost(route.Context, a.entity.broker, route, request, host.AcceptNextSessions, pb.HostClient.AcceptNextSessions)
	a.accepted, a.taken = append(a.accepted, taken.GetSessions()...), a.taken+taken.SizeVT()
	return visitOf(taken), api.AsError(err)
}

func (h host) AcceptNextSessions(ctx context.Context, request *pb.TakeRequest) (*pb.Taken, error) {
	f, err := h.reach(request.Place, request.Fragments...)
	if err != nil {
		return nil, err
	}
	haul := &fragment.SessionHaul{Sessions: int(request.Sessions), Each: int(request.Messages)}
	haul.Bytes, haul.Holder = int(request.Bytes), strings.Clone(request.Holder)
	var v visit
	for caller := h.listeners.of(request.Node); !haul.Full() && v.fragments < len(request.Fragments); {
		index := request.Fragments[v.fragments]
		v.add(f.entity.hubs[fragment.Main].serve(index, caller, func() (more bool) {
			more, err = f.AcceptNextSessions(rightOf(request), f.entity.id(index), f.consumer, haul)
			return more
		}))
	}
	taken := &pb.Taken{Visited: uint32(v.fragments), More: v.more}
	if len(haul.Accepted) == 0 {
		return taken, api.OrNil(err)
	}
	for _, s := range haul.Accepted {
		taken.Sessions = append(taken.Sessions, &api.AcceptedSession{Session: s.Session})
	}
	lent, err := h.lend(ctx, new(loan), f.entity, &haul.Haul, 0)
	if err != nil { // a session without its first messages would go on with later ones
		f.entity.releaseSessions(taken.Sessions)
		return nil, err
	}
	deliveries := lent.Messages.Deliveries
	for i, s := range haul.Accepted {
		taken.Sessions[i].Deliveries, deliveries = deliveries[:s.Messages], deliveries[s.Messages:]
	}
	return taken, nil
}
