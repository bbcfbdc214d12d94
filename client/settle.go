package client

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"github.com/busd/busd/api"
)

// An Outcome is a way to end a lock.
type Outcome struct {
	action              api.Action
	reason, description string
}

// The outcomes. See also [DeadLetter].
var (
	// Complete removes the message.
	Complete = Outcome{action: api.Action_ACTION_COMPLETE}
	// Abandon makes it ready again and counts the delivery. At the entity's limit it is dead-lettered.
	Abandon = Outcome{action: api.Action_ACTION_ABANDON}
	// Release makes it ready again without counting the delivery.
	Release = Outcome{action: api.Action_ACTION_RELEASE}
)

// DeadLetter moves the message to the dead-letter queue. Each text may have 4,096 characters.
func DeadLetter(reason, description string) Outcome {
	return Outcome{api.Action_ACTION_DEAD_LETTER, reason, description}
}

// Settle ends the locks of messages from this receiver, and returns the first
// error among them. Once it returns nil, the outcome is on disk.
//
// It returns [ErrLockLost] if a lock expired first; another receiver may now hold
// that message. If ctx ends, the outcome is unknown.
func (r *Receiver) Settle(ctx context.Context, outcome Outcome, messages ...*Received) error {
	if r.deleting {
		return ErrInvalidArgument.Withf("a message that was received and deleted has no lock to settle")
	}
	if slices.ContainsFunc(messages, func(m *Received) bool { return m.receiver != r }) {
		return ErrInvalidArgument.Withf("a message came from another receiver")
	}
	if err := r.check(outcome); err != nil {
		return err
	}
	errs, err := r.settleAndWait(ctx, outcome, messages)
	return asError(cmp.Or(err, cmp.Or(errs...)))
}

// check refuses an outcome that the broker would, while the receiver still holds
// the messages: their locks are then renewed, and released on closing.
func (r *Receiver) check(outcome Outcome) *Error {
	if outcome.action != api.Action_ACTION_DEAD_LETTER {
		return nil
	}
	if r.subqueue == api.Subqueue_SUBQUEUE_DEAD_LETTER {
		return ErrInvalidArgument.Withf("the message is a dead letter already")
	}
	for _, text := range []string{outcome.reason, outcome.description} {
		if utf8.RuneCountInString(text) > api.MaxReasonChars || !utf8.ValidString(text) {
			return ErrInvalidArgument.Withf("a dead letter's reason and description must each be UTF-8 of at most %d characters", api.MaxReasonChars)
		}
	}
	return nil
}

// settleAndWait returns an error for each message, or one for them all.
func (r *Receiver) settleAndWait(ctx context.Context, outcome Outcome, messages []*Received) ([]*Error, *Error) {
	if len(messages) == 0 {
		return nil, nil
	}
	if ctx.Err() != nil {
		return nil, withOutcome(ctx.Err(), false)
	}
	errs, done := make([]*Error, len(messages)), make(chan struct{})
	var ended atomic.Int64
	r.settle(outcome, messages, func(i int, err *Error) {
		if errs[i] = err; ended.Add(1) == int64(len(errs)) {
			close(done)
		}
	})
	select {
	case <-done:
		return errs, nil
	case <-ctx.Done():
		return nil, withOutcome(ctx.Err(), true)
	}
}

// settle starts to settle messages, and calls done, which must not block, for each.
func (r *Receiver) settle(outcome Outcome, messages []*Received, done func(i int, err *Error)) {
	r.mu.Lock()
	for _, m := range messages {
		r.disown(m)
	}
	r.mu.Unlock()
	ops := make([]*settlement, len(messages))
	for i, m := range messages {
		ops[i] = &settlement{token: m.token, index: i, done: done}
		ops[i].start(outcome)
	}
	_ = r.settler.add(context.Background(), ops...) // it fails only when its context ends
}

type settlement struct {
	operationState
	wire  api.Settlement
	token lockToken
	index int
	done  func(int, *Error)
}

func (s *settlement) start(outcome Outcome) {
	s.wire.LockToken, s.wire.Action = s.token[:], outcome.action
	s.wire.DeadLetterReason, s.wire.DeadLetterDescription = outcome.reason, outcome.description
	s.items, s.bytes = 1, len(outcome.reason)+len(outcome.description)
}

func (s *settlement) fail(err *Error) { s.done(s.index, err) }

// A settler carries the settlements of all of a client's receivers on one entity.
type settler = pipeline[*settlement, api.SettleRequest, api.SettleResponse]

func (c *Client) settler(entity string) *settler {
	return shared(c, c.settlers, entity, func() *settler { return newPipeline(c, settleProtocol{c, entity}) })
}

type settleProtocol struct {
	client *Client
	entity string
}

func (s settleProtocol) open(ctx context.Context) (api.Messaging_SettleStreamClient, error) {
	return s.client.messaging.SettleStream(ctx)
}

func (s settleProtocol) request(f *frame[*settlement], _, _ uint64) *api.SettleRequest {
	request := &api.SettleRequest{Entity: s.entity, Retry: f.resent(), Settlements: make([]*api.Settlement, len(f.ops))}
	for i, op := range f.ops {
		request.Settlements[i] = &op.wire
	}
	return request
}

func (settleProtocol) answer(f *frame[*settlement], response *api.SettleResponse) {
	failures := response.Failures
	for i, op := range f.ops {
		var err *Error
		if len(failures) > 0 && int(failures[0].Index) == i {
			err, failures = f.doubt(failures[0].Error), failures[1:]
		}
		op.done(op.index, err)
	}
}
