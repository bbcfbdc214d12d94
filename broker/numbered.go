package broker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/budget"
	"github.com/busd/busd/cluster"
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
		if err := e.checkNumber(sequence); err != nil {
			return nil, err
		}
		index := api.FragmentOf(sequence)
		counters[index] = append(counters[index], api.CounterOf(sequence))
	}
	for a := (allowance{memory: r.Memory, room: budget.SmallBytes}); ; a.taken = 0 {
		taken, err := r.takeDeferred(counters, &a)
		outsized, again := errors.AsType[outsizedError](err)
		if !again {
			r.Memory.Shrink(a.taken)
			return taken, err
		}
		a.room = a.taken + outsized.bytes + budget.OrdinaryBytes
	}
}

func (r *Receiver) takeDeferred(counters map[uint32][]uint64, a *allowance) (*api.ReceiveResponse, error) {
	if err := a.reserve(); err != nil {
		return nil, err
	}
	e, taken := r.entity, &api.ReceiveResponse{}
	for _, index := range slices.Sorted(maps.Keys(counters)) {
		request := &pb.NumbersRequest{Place: e.at(index), Counters: counters[index], Bytes: int64(maxDeferredBytes - a.taken), Room: a.left(), Holder: r.Holder}
		if r.session != nil {
			if err := r.session.vouch(request); err != nil {
				_ = e.unlock(nil, taken.Deliveries...) // or they expire
				return nil, err
			}
		}
		answer, err := ask(e, index, cluster.OnceOnly, request, host.TakeDeferred, pb.HostClient.TakeDeferred)
		if err := cmp.Or(api.OrNil(err), checkFitted(answer)); err != nil {
			_ = e.unlock(nil, taken.Deliveries...) // or they expire
			return nil, err
		}
		taken.Deliveries, taken.LockDuration = append(taken.Deliveries, answer.Messages.Deliveries...), answer.Messages.LockDuration
		a.taken += answer.Messages.SizeVT()
	}
	e.broker.metrics.delivered.Add(float64(len(taken.Deliveries)))
	return taken, nil
}

// vouch names the session in a request. Its deferred messages stay behind when it moves to another fragment.
func (s *Session) vouch(request *pb.NumbersRequest) error {
	if s.token.Fragment() == request.Place.Fragment {
		request.SessionToken = s.token[:]
		return nil
	}
	held, err := s.Renew()
	request.MovedSession = new(held.GetId())
	return err
}

func (h host) TakeDeferred(ctx context.Context, request *pb.NumbersRequest) (*pb.Taken, error) {
	f, err := h.lead(request.Place)
	if err != nil {
		return nil, err
	}
	var token *fragment.Token
	if len(request.SessionToken) > 0 {
		token = new(fragment.Token(request.SessionToken))
	}
	haul := &fragment.Haul{Bytes: int(request.Bytes), Holder: strings.Clone(request.Holder)}
	if err := f.TakeDeferred(f.id, f.consumer, request.Counters, token, request.MovedSession, haul); err != nil {
		return nil, err
	}
	if haul.Bytes < 0 {
		_ = f.entity.unlock(haul.Found) // or they expire
		return nil, api.ErrTooLarge.Withf("the messages are %s; ask for fewer", api.OverLimit(maxDeferredBytes-haul.Bytes, maxDeferredBytes))
	}
	taken, err := h.lend(ctx, new(loan), f.entity, haul, request.Room)
	return taken, api.OrNil(err)
}

// checkNumber refuses one that names none of the entity's fragments.
func (e *entity) checkNumber(sequence uint64) *api.Error {
	if has, doubt := e.has(api.FragmentOf(sequence)); !has {
		return cmp.Or(doubt, api.ErrMessageNotFound.Withf("%d is not the number of a message of %q", sequence, e.name()))
	}
	return nil
}

// CancelScheduled removes messages that are waiting for their time, and returns those that it could not.
func (b *Broker) CancelScheduled(name string, sequences []uint64) ([]*api.Failure, error) {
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
		if errs[i] = e.checkNumber(sequence); errs[i] == nil {
			index := api.FragmentOf(sequence)
			positions[index] = append(positions[index], i)
		}
	}
	var canceling sync.WaitGroup
	for index, positions := range positions {
		canceling.Go(func() {
			counters := make([]uint64, len(positions))
			for i, position := range positions {
				counters[i] = api.CounterOf(sequences[position])
			}
			response, err := ask(e, index, cluster.OnceOnly, &pb.NumbersRequest{Place: e.at(index), Counters: counters}, host.Cancel, pb.HostClient.Cancel)
			spreadErrors(errs, positions, err, response.GetFailures())
		})
	}
	canceling.Wait()
	return failuresOf(errs), nil
}

func (h host) Cancel(_ context.Context, request *pb.NumbersRequest) (*api.SettleResponse, error) {
	f, err := h.lead(request.Place)
	if err != nil {
		return nil, err
	}
	outcomes, err := f.Cancel(f.id, request.Counters)
	errs := make([]*api.Error, len(outcomes))
	for i, outcome := range outcomes {
		errs[i] = outcome.Err
	}
	return &api.SettleResponse{Failures: failuresOf(errs)}, api.OrNil(err)
}

// spreadErrors notes the outcome of a call that had the items at some positions of a request.
func spreadErrors(errs []*api.Error, positions []int, all *api.Error, failures []*api.Failure) {
	for _, position := range positions {
		errs[position] = all
	}
	for _, failure := range failures {
		errs[positions[failure.Index]] = failure.Error
	}
}

func failuresOf(errs []*api.Error) (failures []*api.Failure) {
	for i, err := range errs {
		if err != nil {
			failures = append(failures, &api.Failure{Index: uint32(i), Error: err})
		}
	}
	return failures
}
