package rpc

import (
	"github.com/busd/busd/api"
)

// A push is small, so that its receiver works on one while the next is read.
const pushBytes = 128 << 10

// ReceiveStream pushes messages for as long as the receiver has credit.
func (m *messaging) ReceiveStream(stream api.Messaging_ReceiveStreamServer) error {
	ctx, end := m.whileServing(stream.Context())
	defer end(nil)
	c, first, err := m.readCredits(ctx, stream, end)
	if err != nil {
		return err
	}
	receiver, err := m.broker.Receiver(first.Entity, first.Subqueue, first.SessionToken)
	if err == nil {
		err = receiver.From(first.From)
	}
	if err != nil {
		return err
	}
	receiver.Holder, receiver.Memory = linkOf(ctx).listed.Address(), responseHold(ctx, m.broker)

	push := func(response *api.ReceiveResponse) error {
		if len(response.Deliveries) == 0 {
			return nil
		}
		var sent int64
		for _, d := range response.Deliveries {
			sent += int64(len(d.EncodedMessage))
		}
		c.add(-int64(len(response.Deliveries)), -sent)
		err := stream.Send(response)
		if err != nil {
			_ = receiver.Release(response.Deliveries) // the stream ends either way
		}
		return err
	}
	for {
		messages, bytes := c.await(ctx)
		if messages == 0 {
			return endOf(ctx)
		}
		if err := receiver.Lend(ctx, messages, min(bytes, pushBytes), push); err != nil {
			return err
		}
	}
}
