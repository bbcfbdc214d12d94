package client

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/busd/busd/api"
)

// A source is what a receiver and a session share: where messages come from, and how they are settled.
type source struct {
	client  *Client
	entity  string
	settler *settler
	// home stands for one of the entity's fragments.
	home uint32
	receiveOptions
	// keeper is told of the messages that are settled or detached.
	keeper interface {
		letGo(Outcome, []*Received)
		settlementFailed()
		extend(context.Context, *Received) (time.Time, error)
	}
}

func (c *Client) source(entity string, options []ReceiveOption) source {
	s := source{client: c, entity: entity, settler: c.settler(entity), home: rand.Uint32(), receiveOptions: newReceiveOptions(options)}
	s.choose()
	return s
}

// Settle ends the locks of messages that were received here, and returns the first
// error among them. Once it returns nil, the outcome is on disk.
//
// It returns [ErrLockLost] or [ErrSessionLockLost] if a lock expired first; another
// receiver may now hold that message. If ctx ends, the outcome is unknown.
func (s *source) Settle(ctx context.Context, outcome Outcome, messages ...*Received) error {
	if slices.ContainsFunc(messages, func(m *Received) bool { return m.source != s }) {
		return ErrInvalidArgument.Withf("a message came from another receiver")
	}
	if err := s.check(outcome); err != nil {
		return err
	}
	errs, err := s.settleAndWait(ctx, outcome, messages)
	if err = cmp.Or(err, overall(errs)); err != nil {
		s.keeper.settlementFailed()
	}
	return api.OrNil(err)
}

// check refuses an outcome that the broker would, while the receiver still holds
// the messages: their locks are then renewed, and released on closing.
func (s *source) check(outcome Outcome) *Error {
	if s.deleting {
		return ErrInvalidArgument.Withf("a message that was received and deleted has no lock to settle")
	}
	var wire api.Settlement
	outcome.toWire(nil, &wire)
	return wire.Check(s.subqueue)
}

// settleAndWait returns an error for each message, or one for them all.
func (s *source) settleAndWait(ctx context.Context, outcome Outcome, messages []*Received) ([]*Error, *Error) {
	if len(messages) == 0 {
		return nil, nil
	}
	if ctx.Err() != nil {
		return nil, withOutcome(ctx.Err(), false)
	}
	errs, done := make([]*Error, len(messages)), make(chan struct{})
	var ended atomic.Int64
	s.settle(ctx, outcome, messages, func(i int, err *Error) {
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

// settle starts to settle messages, and calls done, which must not block, for each. ctx is only for tracing.
func (s *source) settle(ctx context.Context, outcome Outcome, messages []*Received, done func(i int, err *Error)) {
	if s.client.tracer != nil {
		done = s.traceSettle(ctx, outcome, messages, done)
	}
	s.keeper.letGo(outcome, messages)
	ops := make([]*settlement, len(messages))
	for i, m := range messages {
		op := &settlement{token: m.token, index: i, done: done}
		outcome.toWire(op.token[:], &op.wire)
		ops[i], op.items, op.bytes, op.lingers = op, 1, op.wire.SizeVT(), outcome.lingers
	}
	s.settler.add(ops...)
}

// handOut completes messages first, if the receiver deletes. That is not
// canceled: the caller must get every message that may be gone, and so
// also those of a session that it would pass. Better twice than out of order.
func (s *source) handOut(messages []*Received) ([]*Received, *Error) {
	if s.assignment != nil && s.assignment.Lost() {
		return nil, s.assignment.lostError() // closing releases them
	}
	if !s.deleting {
		return messages, nil
	}
	errs, _ := s.settleAndWait(context.Background(), Complete, messages)
	var failure *Error
	_, inSession := s.keeper.(*Session)
	passed := false
	for i, err := range slices.Backward(errs) {
		switch {
		case err == nil || err.OutcomeUnknown:
			passed = inSession && messages[i].State != StateDeferred
		case !passed || !err.Retryable:
			if messages[i] = nil; !err.Is(ErrLockLost) {
				failure = cmp.Or(failure, err)
			}
		}
	}
	if messages = slices.DeleteFunc(messages, func(m *Received) bool { return m == nil }); len(messages) > 0 {
		return messages, nil
	}
	return nil, failure
}
