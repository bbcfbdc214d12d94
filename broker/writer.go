package broker

import (
	"sync"

	"github.com/busd/busd/api"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// A writer starts writes on one store, in order, and does not wait for them.
type writer interface {
	append([]*fragment.Batch)
	settle(e *entity, items []fragment.Settlement, retry bool, pending *sync.WaitGroup)
	commit(commits []*commit, retry bool, pending *sync.WaitGroup)
}

// writer waits out an election for the way to the store's leader.
func (s *storeSlot) writer() writer { return s.writerOn(s.Await()) }

func (s *storeSlot) writerOn(route *cluster.Route, err *api.Error) writer {
	switch {
	case err != nil:
		return refusal{err}
	case route.Conn != nil:
		return s.uplinkTo(route)
	default:
		return s.localWriter()
	}
}

func (s *storeSlot) localWriter() writer {
	if leader := s.leader.Load(); leader != nil {
		return local{leader}
	}
	return refusal{errNotLed}
}

type local struct{ leader *fragment.Leader }

func (l local) append(batches []*fragment.Batch) { l.leader.Append(batches) }

func (l local) settle(e *entity, items []fragment.Settlement, retry bool, pending *sync.WaitGroup) {
	root, consumer := e.place()
	l.leader.Settle(root, consumer, items, retry, pending)
}

func (l local) commit(commits []*commit, retry bool, pending *sync.WaitGroup) {
	transactions := make([]*fragment.Transaction, len(commits))
	pending.Add(len(commits))
	for i, c := range commits {
		transactions[i] = c.prepare(l.leader, retry, pending.Done)
	}
	l.leader.Commit(transactions)
}

type refusal struct{ err *api.Error }

func (r refusal) append(batches []*fragment.Batch) {
	for _, batch := range batches {
		batch.Done(nil, r.err)
	}
}

func (r refusal) settle(_ *entity, items []fragment.Settlement, _ bool, _ *sync.WaitGroup) {
	for i := range items {
		items[i].Err = r.err
	}
}

func (r refusal) commit(commits []*commit, _ bool, _ *sync.WaitGroup) {
	for _, c := range commits {
		c.fail(r.err)
	}
}

func responseOf(outcomes []fragment.Outcome, err *api.Error) *api.CommitResponse {
	if err != nil {
		return &api.CommitResponse{Error: err}
	}
	response, results := &api.CommitResponse{Results: make([]*api.SendResult, len(outcomes))}, make([]api.SendResult, len(outcomes))
	for i, o := range outcomes {
		response.Results[i] = &results[i]
		results[i].Sequence, results[i].Duplicate, results[i].Error = o.Sequence, o.Duplicate, o.Err
	}
	return response
}

func outcomesOf(response *api.CommitResponse) []fragment.Outcome {
	outcomes := make([]fragment.Outcome, len(response.Results))
	for i, r := range response.Results {
		outcomes[i] = fragment.Outcome{Sequence: r.Sequence, Duplicate: r.Duplicate, Err: r.Error}
	}
	return outcomes
}
