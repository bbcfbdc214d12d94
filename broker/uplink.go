package broker

import (
	"context"
	"sync"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// An uplink is the writer of a store that another node leads. It lasts as long as its route and its stream.
type uplink struct {
	slot  *storeSlot
	route *cluster.Route

	sending sync.Mutex
	stream  pb.Host_SubmitClient

	mu   sync.Mutex
	last uint64
	// waiting is nil once the stream has broken.
	waiting map[uint64]func(*pb.Submitted)
}

func (s *storeSlot) uplinkTo(route *cluster.Route) writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if u := s.uplink; u != nil && u.route == route && !u.broken() {
		return u
	}
	ctx, cancel := context.WithCancel(route.Context)
	stream, err := pb.NewHostClient(route.Conn).Submit(ctx)
	if err != nil {
		cancel()
		return refusal{errNotLed}
	}
	u := &uplink{slot: s, route: route, stream: stream, waiting: map[uint64]func(*pb.Submitted){}}
	s.uplink = u
	go func() {
		defer cancel()
		u.read()
	}()
	return u
}

func (u *uplink) broken() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.waiting == nil
}

func (u *uplink) read() {
	for {
		answer, err := u.stream.Recv()
		u.mu.Lock()
		if err != nil {
			lost := u.waiting
			u.waiting = nil
			u.mu.Unlock()
			for _, done := range lost {
				done(&pb.Submitted{Error: cluster.ErrLostLeader})
			}
			return
		}
		done := u.waiting[answer.Id]
		delete(u.waiting, answer.Id)
		u.mu.Unlock()
		done(answer)
	}
}

// submit has done called once. The submission's bytes are copied before it returns.
func (u *uplink) submit(s *pb.Submission, done func(*pb.Submitted)) {
	s.Store, s.Serial = u.slot.ID(), u.slot.broker.serial()
	u.sending.Lock()
	defer u.sending.Unlock()
	u.mu.Lock()
	open := u.waiting != nil
	if u.last++; open {
		s.Id, u.waiting[u.last] = u.last, done
	}
	u.mu.Unlock()
	if open {
		_ = u.stream.Send(s) // the reader meets the error
	} else {
		done(&pb.Submitted{Error: errNotLed})
	}
}

func (u *uplink) append(batches []*fragment.Batch) {
	s := &pb.Submission{Batches: make([]*pb.Batch, len(batches))}
	for i, b := range batches {
		s.Batches[i] = &pb.Batch{
			Entity: b.Fragment.Entity, Fragment: b.Fragment.Index, Messages: b.Messages, Hashes: b.Hashes, Identities: b.Identities,
			Origin: b.Origin, Timed: b.Timed, Transfer: b.Transfer, Generation: b.Generation,
		}
	}
	u.submit(s, func(answer *pb.Submitted) {
		if answer.Error != nil {
			refusal{answer.Error}.append(batches)
		}
		for i, result := range answer.Results {
			batches[i].Done(outcomesOf(result), result.Error)
		}
	})
}

func (u *uplink) settle(e *entity, items []fragment.Settlement, retry bool, pending *sync.WaitGroup) {
	s := &pb.Submission{Settling: e.definition().Id, Retry: retry, Settlements: make([]*api.Settlement, len(items))}
	for i := range items {
		s.Settlements[i] = items[i].Settlement
	}
	pending.Add(1)
	u.submit(s, func(answer *pb.Submitted) {
		defer pending.Done()
		refusal{answer.Error}.settle(e, items, retry, pending)
		for _, failure := range answer.Failures {
			items[failure.Index].Err = failure.Error
		}
	})
}

func (u *uplink) commit(commits []*commit, retry bool, pending *sync.WaitGroup) {
	s := &pb.Submission{Retry: retry, Transactions: make([]*pb.Transaction, len(commits))}
	for i, c := range commits {
		s.Transactions[i] = &pb.Transaction{Entity: c.entity.definition().Id, Fragment: c.Fragment.Index, Request: c.request, Refusal: c.doubt, Generation: c.routedBy}
	}
	pending.Add(1)
	u.submit(s, func(answer *pb.Submitted) {
		defer pending.Done()
		if answer.Error != nil {
			refusal{answer.Error}.commit(commits, retry, pending)
		}
		for i, result := range answer.Results {
			commits[i].response = result
		}
	})
}
