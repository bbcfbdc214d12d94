package rpc

import (
	"context"

	"github.com/busd/busd/api"
)

func (m *messaging) BeginTransaction(_ context.Context, r *api.BeginTransactionRequest) (*api.Transaction, error) {
	return m.broker.BeginTransaction(r.Entity)
}

func (m *messaging) AddToTransaction(_ context.Context, r *api.AddToTransactionRequest) (*api.Transaction, error) {
	return m.broker.AddToTransaction(r.Token, r.Work)
}

func (m *messaging) Commit(_ context.Context, r *api.CommitRequest) (*api.CommitResponse, error) {
	return m.broker.Commit(r)
}

func (m *messaging) Rollback(_ context.Context, r *api.RollbackRequest) (*api.RollbackResponse, error) {
	return &api.RollbackResponse{}, m.broker.Rollback(r.Token)
}

func (m *messaging) CommitStream(stream api.Messaging_CommitStreamServer) error {
	return pipeline(m, stream, func(frame *api.CommitFrame) (func() (*api.CommitFrameResponse, error), error) {
		if err := api.CheckBatch(len(frame.Commits), 0); err != nil {
			return nil, err
		}
		committing := m.broker.StartCommits(frame)
		return func() (*api.CommitFrameResponse, error) {
			return &api.CommitFrameResponse{Responses: committing.Wait()}, nil
		}, nil
	})
}
