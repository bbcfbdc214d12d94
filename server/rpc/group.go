package rpc

import (
	"cmp"
	"context"

	"google.golang.org/grpc/peer"

	"github.com/busd/busd/api"
)

func (m *messaging) Heartbeat(call context.Context, r *api.HeartbeatRequest) (*api.HeartbeatResponse, error) {
	caller, _ := peer.FromContext(call)
	r.Name = cmp.Or(r.Name, caller.Addr.String())
	return m.broker.Heartbeat(r)
}

func (m *messaging) OwnFragment(_ context.Context, r *api.OwnFragmentRequest) (*api.OwnFragmentResponse, error) {
	return m.broker.OwnFragment(r)
}

func (m *messaging) ListMembers(_ context.Context, r *api.ListMembersRequest) (*api.ListMembersResponse, error) {
	return m.broker.ListMembers(r.Entity)
}
