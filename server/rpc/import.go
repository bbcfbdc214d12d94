package rpc

import (
	"context"

	"github.com/busd/busd/api"
)

func (a *admin) Import(_ context.Context, r *api.ImportRequest) (*api.ImportResponse, error) {
	return a.broker.Import(r)
}

func (m *messaging) PeekSessionState(_ context.Context, r *api.PeekSessionStateRequest) (*api.SessionState, error) {
	return m.broker.PeekSessionState(r.Entity, r.SessionId)
}
