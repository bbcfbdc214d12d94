package broker

import (
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
)

// Calls that name messages by their sequence numbers.

// maxDeferredBytes keeps the answer to ReceiveDeferred within a frame.
const maxDeferredBytes = api.MaxMessageBytes + 1<<20

// ReceiveDeferred locks deferred messages, all or none, and returns them in order of number.
func (r *Receiver) ReceiveDeferred(sequences []uint64) (*api.ReceiveResponse, error) {
	e := r.entity
	if err := api.CheckBatch(len(sequences), 0); err != nil {
		return nil, err
	}
	e.touch()
	counters := map[uint32][]uint64{}
	for _, sequence := range slices.Compact(slices.Sorted(slices.Values(sequences))) {
		index := api.FragmentOf(sequence)
		if index >= e.fragments() {
			return nil, errNoSuchNumber(e, sequence)
		}
		counters[index] = append(counters[index], api.CounterOf(sequence))
	}
	var token *fragment.Token
	if r.session != nil {
		token = &r.session.token
	}

	haul := &fragment.Haul{Bytes: maxDeferredBytes}
	for _, index := range slices.Sorted(maps.Keys(counters)) {
		leader, err := e.reach(index)
		switch {
		case token != nil && token.Fragment() != index:
			err = api.ErrMessageNotFound.Withf("message %d is not in this session", api.Sequence(index, counters[index][0]))
		case err == nil:
			err = leader.TakeDeferred(e.id(index), r.list.Consumer, counters[index], token, haul)
		}
		if err == nil && haul.Bytes < 0 {
			err = api.ErrTooLarge.Withf("the messages are %s; ask for fewer", api.OverLimit(maxDeferredBytes-haul.Bytes, maxDeferredBytes))
		}
		if err != nil {
			taken := make([]*api.Delivery, len(haul.Found))
			for i := range taken {
				taken[i] = &api.Delivery{LockToken: haul.Found[i].Token[:]}
			}
			r.Release(taken)
			return nil, err
		}
	}
	deliveries, _ := fragment.Load(haul.Found)
	if len(deliveries) < len(haul.Found) {
		r.Release(deliveries)
		return nil, api.ErrStoreUnavailable.Withf("a store of %q has just stopped", e.name())
	}
	e.broker.metrics.delivered.Add(float64(len(deliveries)))
	return &api.ReceiveResponse{Deliveries: deliveries, LockDuration: durationpb.New(haul.LockDuration)}, nil
}

func errNoSuchNumber(e *entity, sequence uint64) *api.Error {
	return api.ErrMessageNotFound.Withf("%d is not the number of a message of %q", sequence, e.name())
}

// CancelScheduled removes messages that are waiting for their time, and returns those that it could not.
func (b *Broker) CancelScheduled(name string, sequences []uint64) (failures []*api.Failure, _ error) {
	e, err := b.entity(name)
	if err == nil {
		err = api.CheckBatch(len(sequences), 0)
	}
	if err != nil {
		return nil, err
	}
	if e.topic != nil {
		return nil, api.ErrNotAllowed.Withf("%q is a subscription; scheduled messages wait in its topic", e.name())
	}
	e.touch()
	errs, positions := make([]*api.Error, len(sequences)), map[uint32][]int{}
	for i, sequence := range sequences {
		if index := api.FragmentOf(sequence); index < e.fragments() {
			positions[index] = append(positions[index], i)
		} else {
			errs[i] = errNoSuchNumber(e, sequence)
		}
	}
	var cancelling sync.WaitGroup
	for index, positions := range positions {
		cancelling.Go(func() {
			counters := make([]uint64, len(positions))
			for i, position := range positions {
				counters[i] = api.CounterOf(sequences[position])
			}
			leader, err := e.reach(index)
			var outcomes []fragment.Outcome
			if err == nil {
				outcomes, err = leader.Cancel(e.id(index), counters)
			}
			for i, position := range positions {
				if errs[position] = err; err == nil {
					errs[position] = outcomes[i].Err
				}
			}
		})
	}
	cancelling.Wait()
	for i, err := range errs {
		if err != nil {
			failures = append(failures, &api.Failure{Index: uint32(i), Error: err})
		}
	}
	return failures, nil
}
