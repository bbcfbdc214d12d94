package broker

import (
	"cmp"
	"context"
	"sync"

	"github.com/busd/busd/api"
	"github.com/busd/busd/cluster"
)

// askWithin is [ask] for a call that leaves no locks behind, and so can be cancelled.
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

// atOnce makes n calls side by side, and returns the error of each.
func atOnce(n uint32, call func(index uint32) *api.Error) []*api.Error {
	errs := make([]*api.Error, n)
	var calls sync.WaitGroup
	for index := range n {
		calls.Go(func() { errs[index] = call(index) })
	}
	calls.Wait()
	return errs
}

// eachOf is [atOnce] for calls that must all succeed. It returns the first of their errors.
func eachOf(n int, call func(index uint32) *api.Error) *api.Error {
	return cmp.Or(atOnce(uint32(n), call)...)
}

// eachFragment makes a call for each of an entity's first n fragments, all at once.
// It lists those that are down, and returns the first error of any other kind.
func eachFragment(n uint32, call func(index uint32) *api.Error) (down []uint32, failure *api.Error) {
	for index, err := range atOnce(n, call) {
		if err.Is(api.ErrStoreUnavailable) {
			down = append(down, uint32(index))
		} else {
			failure = cmp.Or(failure, err)
		}
	}
	return down, failure
}
