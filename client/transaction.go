package client

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/busd/busd/api"
)

// A Transaction collects work, and then does all of it or none. Nothing reaches
// the broker before Commit, so one that is dropped has had no effect. Unlike the
// rest of this package, it is not safe for concurrent use.
//
// On a partitioned entity, its settlements, session state and direct sends must
// share one key, though a lone settlement needs none. SendVia has no such limit.
type Transaction struct {
	client  *Client
	entity  string
	work    api.Work
	settled []settled
	// session is one that it settles in or sets the state of, if there is any.
	session *Session
	err     *Error
}

type settled struct {
	outcome  Outcome
	messages []*Received
}

// Begin starts a transaction on the entity that its messages were received from
// or, if it settles none, on the one that it sends to.
func (c *Client) Begin(entity string) *Transaction { return &Transaction{client: c, entity: entity} }

// Complete adds the removal of messages.
func (t *Transaction) Complete(messages ...*Received) *Transaction {
	return t.Settle(Complete, messages...)
}

// Settle adds the settlement of messages.
func (t *Transaction) Settle(outcome Outcome, messages ...*Received) *Transaction {
	for _, m := range messages {
		wire := &api.Settlement{}
		outcome.toWire(m.token[:], wire)
		t.err = cmp.Or(t.err, t.checkEntity(m.source.entity), m.source.check(outcome))
		t.work.Settlements, t.session = append(t.work.Settlements, wire), cmp.Or(t.session, m.Session())
	}
	t.settled = append(t.settled, settled{outcome, slices.Clone(messages)})
	return t
}

func (t *Transaction) checkEntity(entity string) *Error {
	if strings.EqualFold(entity, t.entity) {
		return nil
	}
	return ErrNotAllowed.Withf("a transaction on %q cannot settle or set state on %q", t.entity, entity)
}

// Send adds sends, or schedules, to the transaction's own queue or topic.
func (t *Transaction) Send(messages ...*Message) *Transaction {
	t.work.Sends = append(t.work.Sends, copies(messages)...)
	return t
}

// SendVia adds sends to any entity and key. They arrive exactly once, just after
// the commit. One that its target refuses goes to this entity's transfer dead-letter queue.
func (t *Transaction) SendVia(entity string, messages ...*Message) *Transaction {
	t.work.SendsVia = append(t.work.SendsVia, &api.SendRequest{Entity: entity, Messages: copies(messages)})
	return t
}

func copies(messages []*Message) []*api.Message {
	wires := make([]*api.Message, len(messages))
	for i, m := range messages {
		var wire api.Message
		m.toWire(m.idOrNew(), &wire)
		wires[i] = wire.CloneVT()
	}
	return wires
}

// SetState adds the replacement of a session's state.
func (t *Transaction) SetState(s *Session, data []byte) *Transaction {
	t.err = cmp.Or(t.err, t.checkEntity(s.entity))
	t.work.SessionState, t.session = s.stateRequest(bytes.Clone(data)), s
	return t
}

// Commit does the work, and returns a result for each direct send. Once it returns
// nil, all of it is on disk. After an error whose outcome is known, none of it
// happened, and the messages are still locked unless the error says otherwise.
// Concurrent commits share frames, and a lost answer is asked for again.
func (t *Transaction) Commit(ctx context.Context) (_ []SendResult, err error) {
	if t.client.tracer != nil && t.err == nil {
		span := t.trace(ctx)
		defer func() { span.End(err) }()
	}
	if size := t.work.SizeVT(); size > api.MaxTransactionBytes { // it could break the stream
		t.err = cmp.Or(t.err, ErrTooLarge.Withf("the transaction is %s", api.OverLimit(size, api.MaxTransactionBytes)))
	}
	if t.err != nil {
		return nil, t.err
	}
	t.err = ErrNotAllowed.Withf("the transaction has been committed once; begin another")
	if t.session != nil {
		if err := t.session.awaitSettlements(ctx); err != nil {
			return nil, err
		}
	}

	id := api.NewID()
	op := &commit{done: make(chan struct{}), request: api.CommitRequest{
		Transaction: &api.CommitRequest_Id{Id: id[:]}, Entity: t.entity, Work: &t.work,
	}}
	op.items, op.bytes = 1, op.request.SizeVT()
	if err := t.committer().add(ctx, op); err != nil {
		return nil, err
	}
	if err := awaitResult(ctx, op.done); err != nil {
		return nil, withOutcome(err, !op.claimed.CompareAndSwap(false, true))
	}
	if op.response.Error != nil {
		return nil, op.response.Error
	}
	for _, s := range t.settled {
		for one := range slices.Chunk(s.messages, 1) { // each may have its own receiver
			one[0].source.keeper.letGo(s.outcome, one)
		}
	}
	results := make([]SendResult, min(len(op.response.Results), len(t.work.Sends)))
	for i, result := range op.response.Results[:len(results)] {
		results[i] = SendResult{ID: t.work.Sends[i].Id, Sequence: result.Sequence, Duplicate: result.Duplicate}
	}
	return results, nil
}

type commit struct {
	operationState
	request  api.CommitRequest
	response *api.CommitResponse
	done     chan struct{}
}

func (c *commit) fail(err *Error) { c.finish(&api.CommitResponse{Error: err}) }

func (c *commit) finish(response *api.CommitResponse) {
	c.response = response
	close(c.done)
}

// A committer carries all of a client's transactions or, in a cluster, those for one store.
type committer = pipeline[*commit, api.CommitFrame, api.CommitFrameResponse]

func (t *Transaction) committer() *committer {
	var fragment uint32
	switch work := &t.work; {
	case len(work.Settlements) > 0:
		fragment = api.FragmentOfToken(work.Settlements[0].LockToken)
	case t.session != nil:
		fragment = t.session.home
	case len(work.Sends) > 0:
		key, _ := work.Sends[0].RoutingKey()
		fragment = t.client.router.likelyHome(t.entity, key)
	}
	c, to := t.client, t.client.router.toward(t.entity, fragment)
	return shared(c, c.committers, to, func() *committer { return newPipeline(c, to, commitProtocol{c}) })
}

type commitProtocol struct{ client *Client }

func (p commitProtocol) open(ctx context.Context) (api.Messaging_CommitStreamClient, error) {
	return p.client.messaging.CommitStream(ctx)
}

func (commitProtocol) frameBytes() int { return largeFrameBytes }

func (commitProtocol) request(f *frame[*commit], _, _ uint64) *api.CommitFrame {
	request := &api.CommitFrame{Commits: make([]*api.CommitRequest, len(f.ops)), FirstAttempt: !f.resent()}
	for i, op := range f.ops {
		request.Commits[i] = &op.request
	}
	return request
}

func (commitProtocol) answer(f *frame[*commit], answer *api.CommitFrameResponse) {
	for i, op := range f.ops {
		switch {
		case i >= len(answer.Responses):
			op.fail(ErrInternal.Withf("the broker's answer has too few results"))
		case answer.Responses[i].Error != nil:
			op.fail(f.doubt(answer.Responses[i].Error))
		default:
			op.finish(answer.Responses[i])
		}
	}
}
