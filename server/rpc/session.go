package rpc

import (
	"cmp"
	"context"

	"google.golang.org/grpc/peer"

	"github.com/busd/busd/api"
)

func (m *messaging) AcceptSession(call context.Context, r *api.AcceptSessionRequest) (*api.AcceptSessionResponse, error) {
	ctx, cancel := m.within(call, r.Wait)
	defer cancel()
	session, err := m.broker.AcceptSessionFrom(ctx, r.Entity, r.SessionId, holderOf(call, r.Holder), r.From)
	var accepted []*api.AcceptedSession
	if session != nil {
		accepted = append(accepted, &api.AcceptedSession{Session: session})
	}
	return &api.AcceptSessionResponse{Session: session}, cmp.Or(err, m.checkTakes(call, r.Entity, accepted))
}

func (m *messaging) AcceptSessions(call context.Context, r *api.AcceptSessionsRequest) (*api.AcceptSessionsResponse, error) {
	ctx, cancel := m.within(call, r.Wait)
	defer cancel()
	r.Holder = holderOf(call, r.Holder)
	accepted, err := m.broker.AcceptSessions(ctx, r, responseHold(call, m.broker))
	err = cmp.Or(err, m.checkTakes(call, r.Entity, accepted))
	for i := 0; i < len(accepted) && err == nil && !r.Encoded; i++ {
		err = decode(accepted[i].Deliveries)
	}
	return &api.AcceptSessionsResponse{Sessions: accepted}, err
}

func holderOf(call context.Context, named string) string {
	if named != "" {
		return named
	}
	caller, _ := peer.FromContext(call)
	return caller.Addr.String()
}

// checkTakes releases the sessions of a caller who has gone, and says why one who has none was not left to wait.
func (m *messaging) checkTakes(call context.Context, entity string, accepted []*api.AcceptedSession) error {
	switch {
	case len(accepted) == 0 && m.serving.Err() != nil:
		return errStopping
	case call.Err() != nil:
		m.broker.ReleaseSessions(entity, accepted)
		return api.AsError(context.Cause(call))
	}
	return nil
}

func (m *messaging) RenewSession(_ context.Context, r *api.SessionRequest) (*api.Session, error) {
	session, err := m.broker.Session(r.Entity, r.SessionToken)
	if err != nil {
		return nil, err
	}
	return session.Renew()
}

func (m *messaging) CloseSession(_ context.Context, r *api.SessionRequest) (*api.CloseSessionResponse, error) {
	session, err := m.broker.Session(r.Entity, r.SessionToken)
	if err != nil {
		return nil, err
	}
	return &api.CloseSessionResponse{}, session.Close()
}

func (m *messaging) GetSessionState(ctx context.Context, r *api.SessionRequest) (*api.SessionState, error) {
	session, err := m.broker.Session(r.Entity, r.SessionToken)
	if err == nil {
		err = session.ReserveForState(responseHold(ctx, m.broker))
	}
	if err != nil {
		return nil, err
	}
	return session.State()
}

func (m *messaging) SetSessionState(_ context.Context, r *api.SetSessionStateRequest) (*api.SetSessionStateResponse, error) {
	session, err := m.broker.Session(r.Entity, r.SessionToken)
	if err != nil {
		return nil, err
	}
	return &api.SetSessionStateResponse{}, session.SetState(r.State.GetData())
}

func (m *messaging) ListSessions(_ context.Context, r *api.ListSessionsRequest) (*api.ListSessionsResponse, error) {
	return m.broker.ListSessions(r)
}
