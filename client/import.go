package client

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/busd/busd/api"
)

// An Importer stores messages as a peek listed them, here or on another broker. It
// keeps the order of each key, and is not safe for concurrent use.
type Importer struct {
	client *Client
	id     [16]byte
	offset uint64
}

// Importer begins an import, which needs the Manage right.
func (c *Client) Importer() *Importer {
	i := &Importer{client: c}
	rand.Read(i.id[:])
	return i
}

// Import stores up to 10,000 messages or 16 MiB in a queue or subscription, or in a topic, which
// publishes them. [DeadLetters] chooses that subqueue. None is dropped as a duplicate, or stored twice by a retry.
//
// Each keeps its state, due time, delivery count and what it has of a dead letter. Its
// Sequence becomes its EnqueuedSequence, but for a transfer dead letter, and its time to live starts again.
// All are on disk but those that are refused, which are named by their index. After an error, any may have been stored.
func (i *Importer) Import(ctx context.Context, entity string, messages []*Stored, options ...ReceiveOption) (refused []*api.Failure, _ error) {
	request := &api.ImportRequest{Entity: entity, Subqueue: newReceiveOptions(options).subqueue, Id: i.id[:], Offset: i.offset}
	i.offset += uint64(len(messages))
	for _, m := range messages {
		d := &api.Delivery{
			Message: &api.Message{}, Sequence: m.Sequence, State: m.State, DueUnixMicros: microsOf(m.DueAt), DeliveryCount: uint32(m.DeliveryCount),
			DeadLetterReason: m.DeadLetterReason, DeadLetterDescription: m.DeadLetterDescription, DeadLetterSource: m.DeadLetterSource,
			DeadLetteredUnixMicros: microsOf(m.DeadLetteredAt), EnqueuedSequence: m.EnqueuedSequence,
		}
		m.toWire(m.idOrNew(), d.Message)
		request.Deliveries = append(request.Deliveries, d)
	}
	response, err := invoke(ctx, i.client, i.client.admin.Import, request, repeatable)
	return response.GetFailures(), err
}

// microsOf is the reverse of [timeOf].
func microsOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// PeekSessionState returns a session's state, or nil, without taking its lock.
func (c *Client) PeekSessionState(ctx context.Context, entity, id string) ([]byte, error) {
	state, err := invoke(ctx, c, c.messaging.PeekSessionState, &api.PeekSessionStateRequest{Entity: entity, SessionId: id}, repeatable)
	return state.GetData(), err
}
