package client

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/busd/busd/api"
)

// A Session is the lock on one session: only its holder gets its messages, in
// order, and can write its state. The lock is renewed until Close.
type Session struct {
	source
	id    string
	token []byte

	mu      sync.Mutex
	renewal *time.Timer
	// ended says why the session can no longer be used.
	ended *Error
	// returned is set once a message may come again: it was abandoned or released, or its settlement failed.
	returned bool
}

// ID is the session's id.
func (s *Session) ID() string { return s.id }

func (s *Session) ref() *api.SessionRequest {
	return &api.SessionRequest{Entity: s.entity, SessionToken: s.token}
}

func (s *Session) renewIn(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended != nil {
		return
	}
	s.renewal = time.AfterFunc(d, func() {
		renewed, err := invoke(s.destination().on(s.client.open), s.client, s.client.messaging.RenewSession, s.ref(), repeatable)
		switch failure := api.AsError(err); {
		case failure == nil:
			s.renewIn(renewed.LockDuration.AsDuration() / 3)
		case failure.Is(ErrUnavailable): // the lock may outlast an outage
			s.renewIn(maxBackoff)
		default:
			s.end(failure)
		}
	})
}

// end reports whether the session was still in use.
func (s *Session) end(cause *Error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended != nil {
		return false
	}
	s.ended = cause
	s.renewal.Stop()
	return true
}

func (s *Session) err() *Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended
}

func (s *Session) letGo(outcome Outcome, messages []*Received) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.returned = s.returned || outcome.returns()
	for _, m := range messages {
		m.disowned = true
	}
}

func (s *Session) settlementFailed() { s.letGo(Release, nil) }

// awaitSettlements keeps what follows from overtaking the settlements under way.
func (s *Session) awaitSettlements(ctx context.Context) error {
	if err := s.settler.flush(ctx); err != nil {
		return withOutcome(err, false)
	}
	return nil
}

func (s *Session) extend(ctx context.Context, _ *Received) (time.Time, error) {
	renewed, err := invoke(s.destination().on(ctx), s.client, s.client.messaging.RenewSession, s.ref(), repeatable)
	return timeOf(renewed.GetLockedUntilUnixMicros()), err
}

// Fetch returns up to limit of the session's next messages, or none if there is
// none within wait. A message that has been abandoned is the next.
//
// If ctx ends or the connection breaks during the call, messages may be lost in
// transit. To keep their order the session is then given up, and must be accepted again.
// So it is if [ReceiveAndDelete] holds back one that it failed to delete.
func (s *Session) Fetch(ctx context.Context, limit int, wait time.Duration) ([]*Received, error) {
	if limit < 1 {
		return nil, ErrInvalidArgument.Withf("cannot receive %d messages", limit)
	}
	fetched, err := s.fetch(ctx, s.request(limit, wait))
	if err != nil {
		return nil, err
	}
	messages, err := s.handOut(fetched)
	if len(messages) < len(fetched) {
		s.giveUp()
	}
	return messages, api.OrNil(err)
}

var errGivenUp = ErrSessionLockLost.Withf("the session was given up, since a receive from it may have left messages behind")

func (s *Session) giveUp() {
	if s.end(errGivenUp) {
		go func() { _ = s.Close(s.client.open) }() // or it expires
	}
}

func (s *Session) fetch(ctx context.Context, request *api.ReceiveRequest) ([]*Received, *Error) {
	if err := s.err(); err != nil {
		return nil, err
	}
	request.SessionToken, request.Encoded = s.token, true
	response, err := invoke(s.destination().on(ctx), s.client, s.client.messaging.Receive, request, onceOnly)
	if failure := api.AsError(err); failure != nil {
		if failure.OutcomeUnknown {
			s.giveUp()
		}
		return nil, failure
	}
	return s.decode(response)
}

// ReceiveDeferred is like [Receiver.ReceiveDeferred], for this session's messages.
func (s *Session) ReceiveDeferred(ctx context.Context, sequences ...uint64) ([]*Received, error) {
	request := &api.ReceiveDeferredRequest{Entity: s.entity, Sequences: sequences, SessionToken: s.token}
	response, err := invoke(s.destination().on(ctx), s.client, s.client.messaging.ReceiveDeferred, request, onceOnly)
	if err != nil {
		return nil, err
	}
	messages, failure := s.decode(response)
	if failure == nil {
		messages, failure = s.handOut(messages)
	}
	return messages, api.OrNil(failure)
}

// State returns the session's state, which is nil until it has been set.
func (s *Session) State(ctx context.Context) ([]byte, error) {
	state, err := invoke(s.destination().on(ctx), s.client, s.client.messaging.GetSessionState, s.ref(), repeatable)
	return state.GetData(), err
}

// SetState replaces the session's state, which outlives its messages. nil clears it.
func (s *Session) SetState(ctx context.Context, data []byte) error {
	if err := s.awaitSettlements(ctx); err != nil {
		return err
	}
	// Not repeated, since a first attempt that came late could undo the next write.
	_, err := invoke(s.destination().on(ctx), s.client, s.client.messaging.SetSessionState, s.stateRequest(data), onceOnly)
	return err
}

func (s *Session) stateRequest(data []byte) *api.SetSessionStateRequest {
	return &api.SetSessionStateRequest{Entity: s.entity, SessionToken: s.token, State: &api.SessionState{Data: data}}
}

// Close unlocks the session, and releases its unsettled messages without counting
// a delivery. A lock that is lost already is no failure.
func (s *Session) Close(ctx context.Context) error {
	s.end(errSessionClosed)
	if err := s.awaitSettlements(ctx); err != nil {
		return err
	}
	_, err := invoke(s.destination().on(ctx), s.client, s.client.messaging.CloseSession, s.ref(), repeatable)
	if failure := api.AsError(err); failure != nil && (failure.Is(ErrCanceled) || failure.Is(ErrTimeout)) {
		return err // the client closes it, if it is not closed again
	}
	s.forget()
	if failure := api.AsError(err); failure != nil && failure.Is(ErrUnavailable) {
		return err
	}
	return nil
}

var errSessionClosed = ErrClosed.Withf("the session is closed")

// closeBehindSettlements is like Close, but shares their frames and does not wait.
// If it fails, the lock expires.
func (s *Session) closeBehindSettlements() {
	s.end(errSessionClosed)
	op := &settlement{wire: api.Settlement{LockToken: s.token, Action: api.Action_ACTION_RELEASE}, done: func(int, *Error) { s.forget() }}
	op.items, op.bytes = 1, op.wire.SizeVT()
	s.settler.add(op)
}

// forget spares the client's Close from closing the session.
func (s *Session) forget() {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	delete(s.client.sessions, s)
}

// A SessionInfo has a session's backlog, holder and the size of its state.
type SessionInfo = api.SessionInfo

// Sessions yields the sessions that have messages, state or a holder, a page at a
// time. Each page names the fragments that were down.
func (c *Client) Sessions(ctx context.Context, entity string) iter.Seq2[*api.ListSessionsResponse, error] {
	return func(yield func(*api.ListSessionsResponse, error) bool) {
		for request := (&api.ListSessionsRequest{Entity: entity}); ; {
			page, err := invoke(ctx, c, c.messaging.ListSessions, request, repeatable)
			if request.PageToken = page.GetNextPageToken(); !yield(page, err) || len(request.PageToken) == 0 {
				return
			}
		}
	}
}
