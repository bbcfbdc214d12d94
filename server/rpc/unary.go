package rpc

import (
	"context"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"

	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
)

type messaging struct {
	api.UnimplementedMessagingServer
	broker *broker.Broker
	// serving ends when the server begins to drain.
	serving  context.Context
	panicked recovery.RecoveryHandlerFunc
}

// whileServing returns a context that also ends when the server begins to drain.
func (m *messaging) whileServing(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(m.serving, func() { cancel(errStopping) })
	return ctx, func(cause error) {
		forget()
		cancel(cause)
	}
}

func (m *messaging) Send(_ context.Context, r *api.SendRequest) (*api.SendResponse, error) {
	results, err := m.broker.Send(r.Entity, r.Messages)
	if err == nil && len(results) == 1 && results[0].Error != nil {
		return nil, results[0].Error // so that a caller who checks only the status loses nothing
	}
	return &api.SendResponse{Results: results}, err
}

func (m *messaging) Receive(call context.Context, r *api.ReceiveRequest) (*api.ReceiveResponse, error) {
	receiver, err := m.broker.Receiver(r.Entity, r.Subqueue)
	if err != nil {
		return nil, err
	}
	ctx, cancel := m.whileServing(call)
	defer cancel(nil)
	ctx, stop := context.WithTimeout(ctx, r.Wait.AsDuration())
	defer stop()

	response, err := receiver.Receive(ctx, count(r.MaxMessages), broker.MaxResponseBytes)
	switch {
	case err != nil:
		return nil, err
	case call.Err() != nil:
		receiver.Release(response.Deliveries)
		return nil, api.AsError(call.Err())
	case len(response.Deliveries) == 0 && m.serving.Err() != nil:
		return nil, errStopping
	case r.Delete:
		if response, err = receiver.Delete(response.Deliveries); err != nil {
			return nil, err
		}
	}
	return response, decode(response.Deliveries)
}

func (m *messaging) Peek(_ context.Context, r *api.PeekRequest) (*api.PeekResponse, error) {
	receiver, err := m.broker.Receiver(r.Entity, r.Subqueue)
	if err != nil {
		return nil, err
	}
	response, err := receiver.Peek(r.Cursor, count(r.MaxMessages))
	if err != nil {
		return nil, err
	}
	return response, decode(response.Deliveries)
}

// count reads max_messages. A response may always be shorter than was asked.
func count(asked uint32) int { return int(min(max(asked, 1), api.MaxBatchMessages)) }

func decode(deliveries []*api.Delivery) error {
	for _, d := range deliveries {
		d.Message = &api.Message{}
		if err := d.Message.UnmarshalVTUnsafe(d.EncodedMessage); err != nil {
			return api.ErrInternal.Withf("message %d is unreadable: %v", d.Sequence, err)
		}
		d.EncodedMessage = nil
	}
	return nil
}

func (m *messaging) Settle(_ context.Context, r *api.SettleRequest) (*api.SettleResponse, error) {
	settling, err := m.broker.Settle(r)
	if err != nil {
		return nil, err
	}
	failures := settling.Wait()
	if len(r.Settlements) == 1 && len(failures) == 1 {
		return nil, failures[0].Error
	}
	return &api.SettleResponse{Failures: failures}, nil
}

func (m *messaging) Renew(_ context.Context, r *api.RenewRequest) (*api.RenewResponse, error) {
	response, err := m.broker.Renew(r)
	if err == nil && len(r.LockTokens) == 1 && len(response.Failures) == 1 {
		return nil, response.Failures[0].Error
	}
	return response, err
}
