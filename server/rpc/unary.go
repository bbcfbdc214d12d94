package rpc

import (
	"context"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/protobuf/types/known/durationpb"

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

// within returns a context that ends after a call's wait, or when the server begins to drain.
func (m *messaging) within(call context.Context, wait *durationpb.Duration) (context.Context, func()) {
	ctx, cancel := m.whileServing(call)
	ctx, stop := context.WithTimeout(ctx, wait.AsDuration())
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

func (m *messaging) Receive(call context.Context, r *api.ReceiveRequest) (*api.ReceiveResponse, error) {
	receiver, err := m.broker.Receiver(r.Entity, r.Subqueue, r.SessionToken)
	if err == nil {
		err = receiver.From(r.From)
	}
	if err != nil {
		return nil, err
	}
	receiver.OneByOne, receiver.Holder, receiver.Memory = r.OneByOne, linkOf(call).listed.Address(), responseHold(call, m.broker)
	ctx, cancel := m.within(call, r.Wait)
	defer cancel()
	response, err := receiver.Receive(ctx, count(r.MaxMessages), broker.MaxResponseBytes)
	switch {
	case err != nil:
		return nil, err
	case len(response.Deliveries) == 0 && m.serving.Err() != nil:
		return nil, errStopping
	}
	return handOut(call, receiver, response, r.Delete, r.Encoded)
}

func (m *messaging) ReceiveDeferred(call context.Context, r *api.ReceiveDeferredRequest) (*api.ReceiveResponse, error) {
	receiver, err := m.broker.DeferredReceiver(r.Entity, r.SessionToken)
	if err != nil {
		return nil, err
	}
	receiver.Holder, receiver.Memory = linkOf(call).listed.Address(), responseHold(call, m.broker)
	response, err := receiver.ReceiveDeferred(r.Sequences)
	if err != nil {
		return nil, err
	}
	return handOut(call, receiver, response, r.Delete, false)
}

// handOut readies locked messages for a caller who is still there.
func handOut(call context.Context, receiver *broker.Receiver, response *api.ReceiveResponse, remove, encoded bool) (_ *api.ReceiveResponse, err error) {
	if call.Err() != nil {
		_ = receiver.Release(response.Deliveries) // the caller has no answer either way
		return nil, api.AsError(context.Cause(call))
	}
	if remove {
		if response, err = receiver.Delete(response.Deliveries); err != nil {
			return nil, err
		}
	}
	if encoded {
		return response, nil
	}
	return response, decode(response.Deliveries)
}

func (m *messaging) Peek(ctx context.Context, r *api.PeekRequest) (*api.PeekResponse, error) {
	if err := m.broker.ReserveForPage(responseHold(ctx, m.broker), r.Entity); err != nil {
		return nil, err
	}
	response, err := m.broker.Peek(r, count(r.MaxMessages))
	if err != nil {
		return nil, err
	}
	return response, decode(response.Deliveries)
}

func (m *messaging) CancelScheduled(_ context.Context, r *api.CancelScheduledRequest) (*api.SettleResponse, error) {
	failures, err := m.broker.CancelScheduled(r.Entity, r.Sequences)
	if len(r.Sequences) == 1 && len(failures) == 1 {
		return nil, failures[0].Error
	}
	return &api.SettleResponse{Failures: failures}, err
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
