package broker

import (
	"context"
	"sync"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// Renew extends the locks that a request names.
func (b *Broker) Renew(request *api.RenewRequest) (*api.RenewResponse, error) {
	if err := api.CheckBatch(len(request.LockTokens), 0); err != nil {
		return nil, err
	}
	e, err := b.entity(request.Entity)
	if err != nil {
		return nil, err
	}
	errs, byFragment := make([]*api.Error, len(request.LockTokens)), map[uint32][]int{}
	for i, encoded := range request.LockTokens {
		var token fragment.Token
		if token, errs[i] = e.parseToken(encoded); errs[i] == nil {
			byFragment[token.Fragment()] = append(byFragment[token.Fragment()], i)
		}
	}

	var mu sync.Mutex
	var renewing sync.WaitGroup
	response := &api.RenewResponse{}
	for index, positions := range byFragment {
		renewing.Go(func() {
			call := &pb.RenewRequest{Place: e.at(index)}
			for _, i := range positions {
				call.LockTokens = append(call.LockTokens, request.LockTokens[i])
			}
			renewed, err := ask(e, index, cluster.Repeatable, call, host.Renew, pb.HostClient.Renew)
			spreadErrors(errs, positions, err, renewed.GetFailures())
			mu.Lock()
			defer mu.Unlock()
			noteRenewal(response, renewed.GetLockedUntilUnixMicros(), renewed.GetLockDuration())
		})
	}
	renewing.Wait()
	response.Failures = failuresOf(errs)
	return response, nil
}

// noteRenewal keeps the one that ends first.
func noteRenewal(response *api.RenewResponse, until int64, duration *durationpb.Duration) {
	if duration != nil && (response.LockDuration == nil || until < response.LockedUntilUnixMicros) {
		response.LockedUntilUnixMicros, response.LockDuration = until, duration
	}
}

func (h host) Renew(_ context.Context, request *pb.RenewRequest) (*api.RenewResponse, error) {
	f, err := h.lead(request.Place)
	if err != nil {
		return nil, err
	}
	response := &api.RenewResponse{}
	for i, token := range request.LockTokens {
		switch until, duration, err := f.Renew(f.id.Entity, f.consumer, fragment.Token(token)); {
		case err.Is(api.ErrStoreUnavailable) || err.Is(api.ErrRerouted):
			return nil, err
		case err != nil:
			response.Failures = append(response.Failures, &api.Failure{Index: uint32(i), Error: err})
		default:
			noteRenewal(response, until, durationpb.New(duration))
		}
	}
	return response, nil
}
