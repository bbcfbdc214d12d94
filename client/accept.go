package client

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

// An accept that is canceled with its answer in transit leaves a session locked
// until it expires, which counts as a delivery. So each call waits only briefly,
// and is cut short only if the broker has not answered within acceptGrace.
const (
	acceptWait  = 500 * time.Millisecond
	acceptGrace = 4 * acceptWait
)

// ErrNoSession means that no session became available in the time given.
var ErrNoSession = &Error{Code: "no_session", Message: "no session has a message and no holder", Retryable: true}

// AcceptSession locks a session by its id, whether or not it has messages. It
// returns [ErrSessionLocked] if another receiver holds it.
func (c *Client) AcceptSession(ctx context.Context, entity, id string, options ...ReceiveOption) (*Session, error) {
	from := c.source(entity, options)
	from.home = c.router.likelyHome(entity, id)
	return from.acceptOne(ctx, &api.AcceptSessionRequest{SessionId: &id})
}

// AcceptNextSession locks a session that has a message and no holder. If there is
// none within wait, it returns [ErrNoSession]. When ctx ends it still waits for the
// broker's answer, about half a second, so that no session is left locked.
func (c *Client) AcceptNextSession(ctx context.Context, entity string, wait time.Duration, options ...ReceiveOption) (*Session, error) {
	for from, began := c.source(entity, options), time.Now(); ; {
		left := max(wait-time.Since(began), 0)
		s, err := from.acceptOne(ctx, &api.AcceptSessionRequest{From: from.from, Wait: durationpb.New(min(left, acceptWait))})
		if !errors.Is(err, ErrNoSession) || left <= acceptWait {
			return s, err
		}
	}
}

func (s *source) acceptOne(ctx context.Context, request *api.AcceptSessionRequest) (accepted *Session, _ error) {
	request.Entity, request.Holder = s.entity, s.holder
	err := accept(ctx, s, s.client.messaging.AcceptSession, request, func(response *api.AcceptSessionResponse) *Error {
		if response.Session == nil {
			return ErrNoSession
		}
		accepted = newSession(*s, response.Session)
		return nil
	})
	return accepted, api.OrNil(err)
}

// acceptTurns waits briefly for up to n sessions, with up to so many messages of each.
func (s *source) acceptTurns(ctx context.Context, n, messages int) (turns []turn, _ *Error) {
	request := &api.AcceptSessionsRequest{
		Entity: s.entity, Holder: s.holder, From: s.from, Wait: durationpb.New(acceptWait),
		MaxSessions: uint32(n), MaxMessages: uint32(messages), Encoded: true,
	}
	err := accept(ctx, s, s.client.messaging.AcceptSessions, request, func(response *api.AcceptSessionsResponse) *Error {
		for _, accepted := range response.Sessions {
			t := turn{session: newSession(*s, accepted.Session), asked: messages}
			t.messages, t.err = t.session.decode(&api.ReceiveResponse{Deliveries: accepted.Deliveries, LockDuration: accepted.Session.LockDuration})
			turns = append(turns, t)
		}
		return nil
	})
	return turns, err
}

// accept makes a call that locks sessions. The client does not close until keep has made them known to it.
func accept[Request, Response any](
	ctx context.Context, from *source,
	method func(context.Context, *Request, ...grpc.CallOption) (*Response, error),
	request *Request, keep func(*Response) *Error,
) *Error {
	c := from.client
	c.accepting.RLock()
	defer c.accepting.RUnlock()
	switch {
	case from.subqueue != api.Subqueue_SUBQUEUE_MAIN:
		return ErrNotAllowed.Withf("dead letters have no sessions; take them with Process or a Receiver")
	case c.closing.Err() != nil:
		return errClientClosed
	case ctx.Err() != nil:
		return withOutcome(ctx.Err(), false)
	}
	call, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer cancelAfter(ctx, acceptGrace, cancel)()
	defer cancelAfter(c.closing, acceptGrace, cancel)()

	response, err := invoke(from.destination().on(call), c, method, request, repeatable)
	switch failure := api.AsError(err); {
	case failure == nil:
		return keep(response)
	case ctx.Err() != nil:
		return withOutcome(ctx.Err(), failure.OutcomeUnknown)
	case c.closing.Err() != nil:
		return withOutcome(errClientClosed, failure.OutcomeUnknown)
	default:
		return failure
	}
}

func newSession(from source, granted *api.Session) *Session {
	s := &Session{source: from, id: strings.Clone(granted.Id), token: bytes.Clone(granted.Token)}
	s.keeper, s.home = s, api.FragmentOfToken(s.token)
	s.renewIn(granted.LockDuration.AsDuration() / 3)
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	s.client.sessions[s] = struct{}{}
	return s
}
