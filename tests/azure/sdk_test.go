package azure

import (
	"context"
	"errors"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Shorthands for the Go SDK.

func (r *rig) sender(c *sb.Client, entity string) *sb.Sender {
	return must(c.NewSender(entity, nil))(r)
}

func (r *rig) receiver(c *sb.Client, queue string) *sb.Receiver {
	return must(c.NewReceiverForQueue(queue, nil))(r)
}

func (r *rig) send(s *sb.Sender, bodies ...string) {
	r.Helper()
	for _, body := range bodies {
		r.ok(s.SendMessage(r.ctx, &sb.Message{Body: []byte(body)}, nil))
	}
}

type source interface {
	ReceiveMessages(context.Context, int, *sb.ReceiveMessagesOptions) ([]*sb.ReceivedMessage, error)
}

// receive waits for them all in one call. Between two, the SDK releases what arrives, which changes the order.
func (r *rig) receive(from source, n int) (all []*sb.ReceivedMessage) {
	r.Helper()
	for len(all) < n {
		all = append(all, must(from.ReceiveMessages(r.ctx, n-len(all), &sb.ReceiveMessagesOptions{TimeAfterFirstMessage: time.Minute}))(r)...)
	}
	return all
}

func (r *rig) receiveOne(from source) *sb.ReceivedMessage {
	r.Helper()
	return r.receive(from, 1)[0]
}

func bodies(messages []*sb.ReceivedMessage) (texts []string) {
	for _, m := range messages {
		texts = append(texts, string(m.Body))
	}
	return texts
}

func (r *rig) hasCode(err error, code sb.Code) {
	r.Helper()
	e, ok := errors.AsType[*sb.Error](err)
	require.True(r, ok, "%v", err)
	assert.Equal(r, code, e.Code, "%v", err)
}

func (r *rig) hasCondition(err error, condition amqp.ErrCond, text string) {
	r.Helper()
	e, ok := errors.AsType[*amqp.Error](err)
	require.True(r, ok, "%v", err)
	assert.Equal(r, condition, e.Condition)
	assert.Contains(r, e.Description, text)
}

// genericSession is on a connection of its own, without the SDK.
func (r *rig) genericSession(options *amqp.ConnOptions) *amqp.Session {
	conn := must(amqp.Dial(r.ctx, "amqp://"+r.address, options))(r)
	r.Cleanup(func() { _ = conn.Close() })
	return must(conn.NewSession(r.ctx, nil))(r)
}
