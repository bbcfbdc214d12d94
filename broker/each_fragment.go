package broker

import (
	"cmp"
	"sync"

	"github.com/busd/busd/api"
)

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
