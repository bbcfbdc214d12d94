package broker

import (
	"cmp"
	"context"
	"math"
	"sync/atomic"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// PurgeEntity removes the messages of a subqueue that are there, match and are not locked.
// On a topic it purges every subscription.
func (b *Broker) PurgeEntity(ctx context.Context, request *api.PurgeEntityRequest) (*api.PurgeEntityResponse, error) {
	if _, err := kindOf(request.Subqueue); err != nil {
		return nil, err
	}
	if _, err := fragment.NewQuery(request.Selection); err != nil {
		return nil, err
	}
	e, err := b.entityOf(request.Kind, request.Name)
	if err == nil {
		err = e.checkReachable()
	}
	if err != nil {
		return nil, err
	}
	var purged atomic.Uint64
	down, failure := eachFragment(e.fragments(), func(index uint32) *api.Error {
		n, err := e.purge(ctx, index, &pb.PurgeRequest{
			Subqueue: request.Subqueue, Selection: request.Selection, DryRun: request.DryRun, MaxMessages: math.MaxUint64,
		})
		purged.Add(n)
		return err
	})
	if failure != nil {
		return nil, failure.Unsure()
	}
	return &api.PurgeEntityResponse{Purged: purged.Load(), UnavailableFragments: down}, nil
}

// DeleteBefore removes up to n of the receiver's active messages that were enqueued before a time and
// are not locked. It touches no others, so receives can go on meanwhile. It fails only if it counts none.
func (r *Receiver) DeleteBefore(ctx context.Context, beforeUnixMicros int64, n int) (deleted int, failure error) {
	e, selection := r.entity, &api.Selection{States: []api.MessageState{api.MessageState_MESSAGE_STATE_ACTIVE}}
	e.touch()
	from, to := uint32(0), e.fragments()
	if r.session != nil {
		held, err := r.session.Renew()
		if err != nil {
			return 0, err
		}
		selection.SessionId, from, to = &held.Id, r.session.token.Fragment(), r.session.token.Fragment()+1
	}
	for index := from; index < to && deleted < n; index++ {
		purged, err := e.purge(ctx, index, &pb.PurgeRequest{
			Subqueue: api.Subqueue(r.list.Kind), Selection: selection, MaxMessages: uint64(n - deleted), EnqueuedBeforeUnixMicros: &beforeUnixMicros,
		})
		if deleted += int(purged); err != nil && err.OutcomeUnknown { // to go on might remove more than n
			failure = err
			break
		}
		failure = cmp.Or(failure, api.OrNil(err))
	}
	if deleted > 0 {
		return deleted, nil
	}
	return 0, failure
}

// purge counts what it has removed from one fragment, even if it fails.
func (e *entity) purge(ctx context.Context, index uint32, request *pb.PurgeRequest) (purged uint64, _ *api.Error) {
	limit := request.MaxMessages
	err := e.do(ctx, index, cluster.OnceOnly, func(ctx context.Context, route *cluster.Route) error {
		request.Place, request.MaxMessages = e.at(index), limit-purged
		step, err := callHost(ctx, e.broker, route, request, host.Purge, pb.HostClient.Purge)
		if !request.DryRun || step.GetError() == nil { // or the next attempt counts them again
			purged += step.GetMessages()
		}
		return cmp.Or(err, api.OrNil(step.GetError()))
	})
	return purged, err
}

func (h host) Purge(ctx context.Context, request *pb.PurgeRequest) (*pb.Purged, error) {
	f, err := h.lead(request.Place)
	if err != nil {
		return nil, err
	}
	q, err := fragment.NewQuery(request.Selection)
	if err != nil {
		return nil, err
	}
	if request.EnqueuedBeforeUnixMicros != nil {
		q = q.EnqueuedBefore(*request.EnqueuedBeforeUnixMicros)
	}
	var lists []fragment.List
	for _, consumer := range f.entity.consumers() {
		lists = append(lists, consumer.list(fragment.Kind(request.Subqueue)))
	}
	if request.Subqueue == api.Subqueue_SUBQUEUE_MAIN && q.Names(api.MessageState_MESSAGE_STATE_SCHEDULED) && f.consumer == 0 {
		lists = append(lists, f.entity.list(fragment.Scheduled))
	}
	purged := &pb.Purged{}
	for _, list := range lists {
		var n uint64
		n, purged.Error = f.Purge(ctx, f.id, list, q, request.MaxMessages-purged.Messages, request.DryRun)
		if purged.Messages += n; purged.Error != nil {
			break
		}
	}
	return purged, nil
}
