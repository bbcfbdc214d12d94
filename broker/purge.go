package broker

import (
	"context"
	"errors"
	"sync"

	"github.com/busd/busd/api"
)

// PurgeEntity removes the messages of a subqueue that are there and not locked.
// On a topic it purges every subscription.
func (b *Broker) PurgeEntity(ctx context.Context, request *api.PurgeEntityRequest) (*api.PurgeEntityResponse, error) {
	kind, err := kindOf(request.Subqueue)
	if err != nil {
		return nil, err
	}
	e, err := b.entityOf(request.Kind, request.Name)
	if err == nil {
		err = e.checkReachable()
	}
	if err != nil {
		return nil, err
	}
	purged, errs := make([]uint64, e.fragments()), make([]*api.Error, e.fragments())
	consumers := e.consumers()
	var purging sync.WaitGroup
	for index := range e.fragments() {
		purging.Go(func() {
			leader, err := e.reach(index)
			for i := 0; err == nil && i < len(consumers); i++ {
				var n uint64
				n, err = leader.Purge(ctx, e.id(index), consumers[i].list(kind))
				purged[index] += n
			}
			errs[index] = err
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
