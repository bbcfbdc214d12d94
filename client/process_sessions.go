package client

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	defaultSessions = 8
	// A session that still has messages after sessionTurn goes to the back of the queue.
	sessionTurn = 250 * time.Millisecond
	// maxSessionBatch bounds the messages taken ahead from one session.
	maxSessionBatch = 256
)

// ProcessSessions is like [Client.Process], for an entity with sessions. Each
// session's messages reach handle one at a time and in order, and one that is
// abandoned is the session's next. [Received.Session] gives the session's state.
//
// Sessions take turns, so none starves however few are worked on at once.
//
// If the process dies, each session that it held counts a delivery for its oldest
// unsettled message. That may be one whose completion had not yet left, unless
// [MaxPrefetch] is 0: then each is settled before the next is handled.
func (c *Client) ProcessSessions(ctx context.Context, entity string, handle Handler, options ...ReceiveOption) error {
	from := c.source(entity, append([]ReceiveOption{Concurrency(defaultSessions)}, options...))
	p := &sessionProcessor{crew: &crew{source: &from, handler: handle}}
	p.turns.accept = func(ctx context.Context, n int) ([]turn, *Error) { return from.acceptTurns(ctx, n, p.limit()) }
	p.batch.Store(1)
	return p.run(ctx, p.work, p.settler.flush)
}

type sessionProcessor struct {
	*crew
	// batch follows how many messages the handlers get through in a turn.
	batch atomic.Int64
	turns turnstile
}

func (p *sessionProcessor) limit() int {
	if p.deleting {
		return 1 // each is deleted as it is handed out
	}
	return max(min(int(p.batch.Load()), p.maxPrefetch), 1)
}

// work gives the next session its turn.
func (p *sessionProcessor) work(taking, handling context.Context) *Error {
	t := p.turns.next(taking)
	if t.session != nil {
		defer t.session.closeBehindSettlements()
	}
	if t.err != nil {
		return t.err
	}
	s, messages, asked := t.session, t.messages, t.asked
	if len(messages) == 0 && taking.Err() == nil { // the answer had no room for them
		messages = p.fetch(handling, s, asked)
	}

	began, handled, careful := time.Now(), 0, p.maxPrefetch == 0
	for len(messages) > 0 && taking.Err() == nil {
		for _, m := range messages {
			// If this process dies, the oldest unsettled message is blamed. After a sign of that,
			// each is settled before the next begins, so that the blame falls on the poison one.
			careful = careful || m.DeliveryCount > 1
			if handled++; !p.handleOne(handling, s, m, careful) || taking.Err() != nil {
				return nil
			}
			if time.Since(began) > sessionTurn {
				p.batch.Store(int64(min(handled, maxSessionBatch)))
				return nil
			}
		}
		if len(messages) < asked { // it has no more, or they are large and worth a turn each
			return nil
		}
		p.batch.Store(int64(min(2*asked, maxSessionBatch)))
		asked = p.limit()
		messages = p.fetch(handling, s, asked)
	}
	return nil
}

func (p *sessionProcessor) fetch(ctx context.Context, s *Session, limit int) []*Received {
	request := s.request(limit, 0)
	request.OneByOne = true
	messages, err := s.fetch(ctx, request)
	if err != nil {
		p.report(nil, err)
	}
	return messages
}

// handleOne reports whether the session's next message may follow. Unless it is
// careful, it does not wait for the settlement.
func (p *sessionProcessor) handleOne(ctx context.Context, s *Session, m *Received, careful bool) bool {
	if kept, err := s.handOut([]*Received{m}); len(kept) == 0 {
		if err != nil {
			p.report(nil, err)
		}
		return false
	}
	traced, outcome := p.handle(ctx, m)
	s.mu.Lock()
	disowned, ended := m.disowned, s.ended
	s.mu.Unlock()
	switch {
	case disowned:
	case ended != nil:
		p.settled(m, ended)
	default:
		s.settle(traced, outcome, []*Received{m}, func(_ int, err *Error) {
			if p.settled(m, err); err != nil {
				s.settlementFailed()
			}
		})
	}
	if careful && s.awaitSettlements(ctx) != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.returned && s.ended == nil
}
