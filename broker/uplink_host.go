package broker

import (
	"sync"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/fragment"
)

// Submit is the far end of an [uplink].
func (h host) Submit(call pb.Host_SubmitServer) error {
	stream := h.peerDoor().Wrap(call)
	defer stream.Close()
	var answering sync.WaitGroup
	defer answering.Wait()
	var sending sync.Mutex
	for {
		s := &pb.Submission{}
		frame := &api.Borrowed{Into: s}
		if err := stream.RecvMsg(frame); err != nil {
			frame.Return()
			return err
		}
		wait := h.start(s)
		answering.Go(func() {
			defer frame.Return()
			answer := wait()
			answer.Id = s.Id
			sending.Lock()
			defer sending.Unlock()
			_ = stream.SendMsg(answer) // the reader meets the error
		})
	}
}

func (h host) start(s *pb.Submission) (wait func() *pb.Submitted) {
	w := h.slot(s.Store).localWriter()
	switch {
	case len(s.Batches) > 0:
		return h.startBatches(w, s)
	case len(s.Transactions) > 0:
		return h.startTransactions(w, s)
	default:
		return h.startSettlements(w, s)
	}
}

func (h host) startBatches(w writer, s *pb.Submission) func() *pb.Submitted {
	if _, err := h.find(s.Batches[0].Entity, s.Serial); err != nil {
		w = refusal{err}
	}
	var pending sync.WaitGroup
	pending.Add(len(s.Batches))
	answer, batches := &pb.Submitted{Results: make([]*api.CommitResponse, len(s.Batches))}, make([]*fragment.Batch, len(s.Batches))
	for i, b := range s.Batches {
		batches[i] = &fragment.Batch{
			Fragment: fragment.ID{Entity: b.Entity, Index: b.Fragment}, Messages: b.Messages, Hashes: b.Hashes, Identities: b.Identities,
			Origin: b.Origin, Timed: b.Timed, Transfer: b.Transfer, Generation: b.Generation,
			Done: func(outcomes []fragment.Outcome, err *api.Error) {
				answer.Results[i] = responseOf(outcomes, err)
				pending.Done()
			},
		}
	}
	w.append(batches)
	return func() *pb.Submitted {
		pending.Wait()
		return answer
	}
}

func (h host) startSettlements(w writer, s *pb.Submission) func() *pb.Submitted {
	e, err := h.find(s.Settling, s.Serial)
	if err != nil {
		return func() *pb.Submitted { return &pb.Submitted{Error: err} }
	}
	var pending sync.WaitGroup
	items := make([]fragment.Settlement, len(s.Settlements))
	for i, settlement := range s.Settlements {
		items[i] = fragment.Settlement{Settlement: settlement, Token: fragment.Token(settlement.LockToken)}
	}
	w.settle(e, items, s.Retry, &pending)
	return func() *pb.Submitted {
		pending.Wait()
		answer := &pb.Submitted{}
		for i := range items {
			if items[i].Err != nil {
				answer.Failures = append(answer.Failures, &api.Failure{Index: uint32(i), Error: items[i].Err})
			}
		}
		return answer
	}
}

func (h host) startTransactions(w writer, s *pb.Submission) func() *pb.Submitted {
	all := make([]commit, len(s.Transactions))
	var located []*commit
	for i, t := range s.Transactions {
		c := &all[i]
		e, err := h.find(t.Entity, s.Serial)
		if c.doubt = t.Refusal; err == nil && c.doubt == nil {
			err = c.parse(e, t.Request.Work)
		}
		if err != nil {
			c.fail(err)
			continue
		}
		c.aim(e, t.Fragment, t.Request)
		c.routedBy = t.Generation
		located = append(located, c)
	}
	var pending sync.WaitGroup
	w.commit(located, s.Retry, &pending)
	return func() *pb.Submitted {
		pending.Wait()
		answer := &pb.Submitted{Results: make([]*api.CommitResponse, len(all))}
		for i := range all {
			answer.Results[i] = all[i].response
		}
		return answer
	}
}
