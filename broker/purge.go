package broker

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// PurgeEntity removes the messages of a subqueue that are there and not locked.
// On a topic it purges every subscription.
func (b *Broker) PurgeEntity(ctx context.Context, request *api.PurgeEntityRequest) (*api.PurgeEntityResponse, error) {
	if _, err := kindOf(request.Subqueue); err != nil {
		return nil, err
	}
	e, err := b.entityOf(request.Kind, request.Name)
	if err == nil {
		err = e.checkReachable()
	}
	if err != nil {
		return nil, err
	}
	fragments := e.fragments()
	purged, errs := make([]uint64, fragments), make([]*api.Error, fragments)
	var purging sync.WaitGroup
	for index := range fragments {
		purging.Go(func() {
			errs[index] = e.slot(index).Do(ctx, cluster.OnceOnly, func(ctx context.Context, route *cluster.Route) error {
				step, err := callHost(ctx, b, route, &pb.PurgeRequest{Place: e.at(index), Subqueue: request.Subqueue}, host.Purge, pb.HostClient.Purge)
				purged[index] += step.GetMessages()
				return cmp.Or(err, asError(step.GetError()))
			})
		})
	}
	purging.Wait()

	response := &api.PurgeEntityResponse{}
	for index, err := range errs {
		response.Purged += purged[index]
		switch {
		case err == nil:
		case errors.Is(err, api.ErrStoreUnavailable):
			response.UnavailableFragments = append(response.UnavailableFragments, uint32(index))
		default:
			return nil, err.Unsure()
		}
	}
	return response, nil
}

func (h host) Purge(ctx context.Context, request *pb.PurgeRequest) (*pb.Purged, error) {
	f, err := h.lead(request.Place)
	if err != nil {
		return nil, err
	}
	purged := &pb.Purged{}
	for _, consumer := range f.entity.consumers() {
		var n uint64
		n, purged.Error = f.Purge(ctx, f.id, consumer.list(fragment.Kind(request.Subqueue)))
		if purged.Messages += n; purged.Error != nil {
			break
		}
	}
	return purged, nil
}
