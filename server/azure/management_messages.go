package azure

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/busd/busd/amqp"
	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
)

func (c *call) schedule() (reply, error) {
	payloads := each(&c.arguments, "messages", "a list of maps that each have a message", func(v amqp.Value) ([]byte, bool) {
		return v.Get("message").Bytes(), v.Get("message").Type() == amqp.Binary
	})
	if c.err != nil {
		return reply{}, c.err
	}
	via := &api.SendRequest{Entity: c.entity, Messages: make([]*api.Message, len(payloads))}
	for i, payload := range payloads {
		via.Messages[i] = &api.Message{}
		if err := readMessage(payload, via.Messages[i]); err != nil {
			return reply{}, err
		}
	}
	// In a transaction they stay 0, since a message has no number until the commit.
	sequences := make([]int64, len(payloads))
	var err error
	if c.transaction != "" {
		err = c.transactions.add(c.transaction, c.entity, &api.Work{SendsVia: []*api.SendRequest{via.CloneVT()}}, nil)
	} else if len(payloads) > 0 {
		results := c.send(via.Messages)
		for i, result := range results {
			sequences[i] = int64(result.Sequence)
		}
		err = sendError(results)
	}
	if err != nil {
		return reply{}, err
	}
	return result("sequence-numbers", func(e *amqp.Encoder) { e.Longs(sequences) })
}

func (c *call) send(messages []*api.Message) []*api.SendResult {
	encoded := make([][]byte, len(messages))
	for i, m := range messages {
		encoded[i], _ = m.MarshalVT() // generated code that cannot fail
	}
	relay := c.relays.Get().(*broker.Relay)
	defer c.relays.Put(relay)
	return relay.Send(encoded, []uint32{uint32(len(encoded))})()
}

func (c *call) cancelScheduled() (reply, error) {
	sequences := c.sequences()
	if c.err != nil {
		return reply{}, c.err
	}
	failures, err := c.Broker.CancelScheduled(c.entity, sequences)
	return done, cmp.Or(err, firstFailure(failures))
}

func (c *call) peek() (reply, error) {
	from, isNumber := c.pairs.Get("from-sequence-number").Int()
	c.check(isNumber, "from-sequence-number", "a long")
	request := &api.PeekRequest{Entity: c.entity, Subqueue: c.subqueue, SessionId: c.optionalText("session-id")}
	count := c.count("message-count")
	if c.err != nil {
		return reply{}, c.err
	}
	if held := c.holds.find(c.entity, c.linkName, nil); held != nil && request.SessionId == nil {
		request.SessionId = &held.Id // which the Go SDK leaves out
	}
	if err := c.Broker.ReserveForPage(c.out, c.entity); err != nil {
		return reply{}, err
	}
	deliveries, err := c.Broker.PeekFrom(request, uint64(max(from, 0)), count)
	if err != nil || len(deliveries) == 0 {
		return noContent, err
	}
	if c.pairs.Get("omit-message-body").True() {
		for _, d := range deliveries {
			var m api.Message
			_ = m.UnmarshalVTUnsafe(d.EncodedMessage) // it was checked when it was sent
			m.Body, m.BodyForm = nil, api.BodyForm_BODY_FORM_BYTES
			d.EncodedMessage, _ = m.MarshalVT() // generated code that cannot fail
		}
	}
	return c.messagesResult(deliveries, peeked)
}

func (c *call) messagesResult(deliveries []*api.Delivery, how manner) (reply, error) {
	out := c.newRendering()
	defer out.free()
	return result("messages", func(e *amqp.Encoder) {
		e.List(func() {
			for _, d := range deliveries {
				e.Map(func() {
					e.String("message")
					if e.Binary(out.render(d, how)); len(d.LockToken) > 0 {
						e.String("lock-token")
						e.UUID([16]byte(d.LockToken))
					}
				})
			}
		})
	})
}

func (c *call) receiveDeferred() (reply, error) {
	sequences, locking, session := c.sequences(), c.number("receiver-settle-mode") != 0, c.optionalSession()
	if c.err != nil {
		return reply{}, c.err
	}
	source, err := c.Broker.DeferredReceiver(c.entity, session.GetToken())
	if err != nil {
		return reply{}, err
	}
	source.Holder, source.Memory = c.peer, c.out
	response, err := source.ReceiveDeferred(sequences)
	if err == nil && !locking {
		response, err = source.Delete(response.Deliveries)
	}
	if err != nil {
		return reply{}, err
	}
	return c.messagesResult(response.Deliveries, fetched)
}

func (c *call) renewLocks() (reply, error) {
	tokens := c.lockTokens()
	if c.err != nil {
		return reply{}, c.err
	}
	renewed, err := c.Broker.Renew(&api.RenewRequest{Entity: c.entity, LockTokens: tokens})
	if err = cmp.Or(err, firstFailure(renewed.GetFailures())); err != nil {
		return reply{}, err
	}
	until := []time.Time{time.UnixMicro(renewed.LockedUntilUnixMicros)}
	return result("expirations", func(e *amqp.Encoder) { e.Times(slices.Repeat(until, len(tokens))) })
}

var actions = map[string]api.Action{
	"completed": api.Action_ACTION_COMPLETE, "abandoned": api.Action_ACTION_ABANDON,
	"defered": api.Action_ACTION_DEFER, "suspended": api.Action_ACTION_DEAD_LETTER, // as Azure spells them
}

func (c *call) settle() (reply, error) {
	tokens := c.lockTokens()
	action, known := actions[c.text("disposition-status")]
	c.check(known, "disposition-status", "completed, abandoned, defered or suspended")
	properties, err := readProperties(c.pairs.Get("properties-to-modify"))
	if err = cmp.Or(c.err, err); err != nil {
		return reply{}, err
	}
	reason, description := c.pairs.Get("deadletter-reason").Text(), c.pairs.Get("deadletter-description").Text()
	work := &api.Work{}
	for _, token := range tokens {
		work.Settlements = append(work.Settlements, &api.Settlement{
			LockToken: bytes.Clone(token), Action: action, Properties: properties, DeadLetterReason: reason, DeadLetterDescription: description,
		})
	}
	if err := api.CheckBatch(len(tokens), len(tokens)*(len(c.pairs.Get("properties-to-modify"))+len(reason)+len(description))); err != nil {
		return reply{}, err
	}
	if c.transaction != "" {
		return done, c.transactions.add(c.transaction, c.entity, work, nil)
	}
	settling, err := c.Broker.Settle(&api.SettleRequest{Entity: c.entity, Settlements: work.Settlements})
	if err != nil {
		return reply{}, err
	}
	return done, firstFailure(settling.Wait())
}

// deleteBatch deletes messages that were enqueued up to a time, which AMQP gives in milliseconds.
func (c *call) deleteBatch() (reply, error) {
	count, session := c.count("message-count"), c.optionalSession()
	through, isTime := c.pairs.Get("enqueued-time-utc").Time()
	if c.check(isTime, "enqueued-time-utc", "a timestamp"); c.err != nil {
		return reply{}, c.err
	}
	source, err := c.Broker.Receiver(c.entity, c.subqueue, session.GetToken())
	if err != nil {
		return reply{}, err
	}
	millis := min(max(through.UnixMilli(), -1), never.UnixMilli()) // or its microseconds might overflow
	deleted, err := source.DeleteBefore(c.Context(), (millis+1)*1000, count)
	if deleted == 0 {
		return noContent, err
	}
	return result("message-count", func(e *amqp.Encoder) { e.Int(int32(deleted)) })
}
