package main

import (
	"context"
	"fmt"

	"github.com/Azure/go-amqp"
)

// rabbitAMQP1 drives a quorum queue over AMQP 1.0, which has no batches: each message
// is confirmed by itself. AMQP 0-9-1 only makes the queue and reads its depth.
type rabbitAMQP1 struct {
	queue
	target
	pub, sub *amqp.Session // on a connection each
	conns    []*amqp.Conn
	sender   *amqp.Sender
}

func openRabbitAMQP1(ctx context.Context, t target) (_ queue, err error) {
	q := &rabbitAMQP1{target: t}
	if q.queue, err = openRabbit(ctx, t); err != nil {
		return nil, err
	}
	for _, session := range []**amqp.Session{&q.pub, &q.sub} {
		conn, err := amqp.Dial(ctx, "amqp://"+t.address, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
		if err != nil {
			return nil, err
		}
		q.conns = append(q.conns, conn)
		if *session, err = conn.NewSession(ctx, nil); err != nil {
			return nil, err
		}
	}
	q.sender, err = q.pub.NewSender(ctx, "/queues/"+t.name, nil)
	return q, err
}

func durable(body []byte) *amqp.Message {
	return &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{body}}
}

func (q *rabbitAMQP1) Send(ctx context.Context, body []byte) error {
	return q.sender.Send(ctx, durable(body), nil)
}

func (q *rabbitAMQP1) Pump(ctx context.Context, next source) error {
	return pumpWindow(q.window, next,
		func(body []byte) (amqp.SendReceipt, error) { return q.sender.SendWithReceipt(ctx, durable(body), nil) },
		func(receipt amqp.SendReceipt) error {
			state, err := receipt.Wait(ctx)
			if _, accepted := state.(*amqp.StateAccepted); err == nil && !accepted {
				return fmt.Errorf("a message was answered with %v", state)
			}
			return err
		})
}

// Receive does not wait for its acknowledgements, which RabbitMQ never confirms.
func (q *rabbitAMQP1) Receive(ctx context.Context, arrivals *ledger) error {
	receiver, err := q.sub.NewReceiver(ctx, "/queues/"+q.name, &amqp.ReceiverOptions{Credit: int32(q.window)})
	for err == nil {
		var m *amqp.Message
		if m, err = receiver.Receive(ctx, nil); err == nil {
			arrivals.record(m.GetData())
			err = receiver.AcceptMessage(ctx, m)
		}
	}
	return err
}

func (q *rabbitAMQP1) Close() {
	for _, conn := range q.conns {
		conn.Close()
	}
	q.queue.Close()
}
