package rpc

import (
	"context"
	"errors"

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
	grant := callOf(stream.Context()).grant
	return pipeline(m, stream, func(frame *api.CommitFrame) (func() (*api.CommitFrameResponse, error), error) {
		if err := api.CheckBatch(len(frame.Commits), 0); err != nil {
			return nil, err
		}
		responses, allowed := make([]*api.CommitResponse, len(frame.Commits)), frame.Commits[:0]
		for i, commit := range frame.Commits {
			switch err := grant.CheckWork(commit.GetEntity(), commit.GetWork()); {
			case err == nil:
				allowed = append(allowed, commit)
			case errors.Is(err, api.ErrPermissionDenied):
				responses[i] = &api.CommitResponse{Error: api.AsError(err)}
			default:
				return nil, err
			}
		}
		frame.Commits = allowed
		committing := m.broker.StartCommits(frame)
		return func() (*api.CommitFrameResponse, error) {
			results := committing.Wait()
			for i := range responses {
				if responses[i] == nil {
					responses[i], results = results[0], results[1:]
				}
			}
			return &api.CommitFrameResponse{Responses: responses}, nil
		}, nil
	})
}
