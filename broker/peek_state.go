package broker

import (
	"context"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
)

// PeekSessionState reads a session's state, whoever holds it.
func (b *Broker) PeekSessionState(name, id string) (*api.SessionState, error) {
	e, err := b.sessionEntity(name)
	if err != nil {
		return nil, err
	}
	index, failure := e.table().Session(id)
	if failure != nil {
		return nil, failure
	}
	state, failure := ask(e, index, cluster.Repeatable, &pb.AcceptRequest{Place: e.at(index), SessionId: id}, host.PeekState, pb.HostClient.PeekState)
	return state, asError(failure)
}

func (h host) PeekState(_ context.Context, request *pb.AcceptRequest) (*api.SessionState, error) {
	f, err := h.lead(request.Place)
	if err != nil {
		return nil, err
	}
	state, err := f.PeekState(f.id, f.consumer, request.SessionId)
	return state, asError(err)
}
