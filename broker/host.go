package broker

import (
	"context"

	"google.golang.org/grpc"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// A host carries out calls on the stores that its node leads. Each of its methods
// stands beside the call of [Broker] that it serves.
type host struct {
	pb.UnsafeHostServer
	*Broker
}

// The two ways to one method of a host.
type (
	localCall[Request, Response any]  = func(host, context.Context, *Request) (*Response, error)
	remoteCall[Request, Response any] = func(pb.HostClient, context.Context, *Request, ...grpc.CallOption) (*Response, error)
)

func callHost[Request, Response any](
	ctx context.Context, b *Broker, route *cluster.Route, request *Request, local localCall[Request, Response], remote remoteCall[Request, Response],
) (*Response, error) {
	if route.Conn == nil {
		return local(host{Broker: b}, ctx, request)
	}
	return remote(pb.NewHostClient(route.Conn), ctx, request)
}

// askGroup is never canceled by its caller, since an answer that was dropped could leave locks behind.
func askGroup[Request, Response any](
	b *Broker, g *cluster.Group, repeat cluster.Repetition, request *Request, local localCall[Request, Response], remote remoteCall[Request, Response],
) (response *Response, _ *api.Error) {
	if err := g.Do(context.Background(), repeat, func(ctx context.Context, route *cluster.Route) (err error) {
		response, err = callHost(ctx, b, route, request, local, remote)
		return err
	}); err != nil {
		return nil, err
	}
	return response, nil
}

// ask calls the host of a fragment.
func ask[Request, Response any](
	e *entity, index uint32, repeat cluster.Repetition, request *Request, local localCall[Request, Response], remote remoteCall[Request, Response],
) (*Response, *api.Error) {
	response, err := askWithin(context.Background(), e, index, repeat, request, local, remote)
	switch {
	case err == nil:
		return response, nil
	case err.Is(api.ErrStoreUnavailable):
		err = e.blame(index, err)
	}
	return nil, err
}

// askWithin is [ask] for a call that leaves no locks behind, and so can be canceled.
func askWithin[Request, Response any](
	ctx context.Context, e *entity, index uint32, repeat cluster.Repetition,
	request *Request, local localCall[Request, Response], remote remoteCall[Request, Response],
) (response *Response, _ *api.Error) {
	err := e.do(ctx, index, repeat, func(ctx context.Context, route *cluster.Route) (err error) {
		response, err = callHost(ctx, e.broker, route, request, local, remote)
		return err
	})
	return response, err
}

// askCatalog calls the host of the catalog.
func askCatalog[Request, Response any](
	b *Broker, repeat cluster.Repetition, request *Request, local localCall[Request, Response], remote remoteCall[Request, Response],
) (*Response, error) {
	response, err := askGroup(b, b.cluster.Group(cluster.Catalog), repeat, request, local, remote)
	return response, api.OrNil(err)
}

// at names one of the entity's fragments to its host.
func (e *entity) at(index uint32) *pb.Place {
	return &pb.Place{Entity: e.definition().Id, Fragment: index, Serial: e.broker.serial()}
}

var (
	errNotLed  = api.ErrStoreUnavailable.Withf("its store has stopped")
	errBehind  = api.ErrStoreUnavailable.Withf("its store's leader has not yet heard of it")
	errDeleted = api.ErrNotFound.Withf("the entity has been deleted")
)

// missedTheLog reports whether a repeat failed before it could learn what became of the first attempt.
func missedTheLog(err *api.Error) bool { return err.GetRetryable() || err.Is(errDeleted) }

// find looks up an entity that a caller knew of at a serial of the catalog.
func (h host) find(id, serial uint64) (*entity, *api.Error) {
	caughtUp := h.awaitSerial(serial)
	switch e := h.entityByID(id); {
	case e != nil:
		return e, nil
	case caughtUp:
		return nil, errDeleted
	default:
		return nil, errBehind
	}
}

// A led fragment is one whose store this node leads.
type led struct {
	*fragment.Leader
	entity   *entity
	id       fragment.ID
	consumer uint64
}

// lead is reach, for a fragment that is not in the middle of a move.
func (h host) lead(place *pb.Place) (f led, err *api.Error) {
	if f, err = h.reach(place); err == nil {
		err = f.CheckHome(f.id)
	}
	return f, err
}

// reach fails unless a majority has lately confirmed the leader, so that one that is cut
// off grants no locks. The place's fragment and the others must share a store.
func (h host) reach(place *pb.Place, others ...uint32) (f led, err *api.Error) {
	if f.entity, err = h.find(place.Entity, place.Serial); err != nil {
		return f, err
	}
	if place.Fragment >= f.entity.fragments() {
		return f, errBehind
	}
	if f.Leader = f.entity.leaderOf(place.Fragment, others); f.Leader == nil || !f.Confirmed() {
		return f, errNotLed
	}
	f.id, f.consumer = fragment.Locate(f.entity.definition(), place.Fragment)
	return f, nil
}
