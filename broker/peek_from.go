package broker

import (
	"math"
	"slices"

	"github.com/busd/busd/api"
)

// PeekFrom is [Broker.Peek] for callers whose cursor is a sequence number. It lists
// in order of number, and so one fragment after another, leaving out those that are down.
func (b *Broker) PeekFrom(request *api.PeekRequest, from uint64, n int) (deliveries []*api.Delivery, _ error) {
	r, err := b.subqueue(request.Entity, request.Subqueue)
	if err != nil {
		return nil, err
	}
	request = request.CloneVT()
	fragments, counter, bytes := r.entity.fragments(), api.CounterOf(from), 0
	for index := api.FragmentOf(from); index < fragments && len(deliveries) < n && bytes < MaxResponseBytes; {
		next := slices.Repeat([]uint64{api.CounterOf(math.MaxUint64)}, int(fragments))
		next[index] = counter
		request.Cursor = r.encodeCursor(next)
		page, err := b.Peek(request, n-len(deliveries))
		if err != nil {
			return nil, err
		}
		if len(page.Deliveries) == 0 { // a page that is only short may have been cut at its size
			index, counter = index+1, 0
		}
		for _, d := range page.Deliveries {
			deliveries, bytes = append(deliveries, d), bytes+len(d.EncodedMessage)
			counter = api.CounterOf(d.Sequence) + 1
		}
	}
	return deliveries, nil
}
