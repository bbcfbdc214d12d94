package azure

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

func TestEverySettlement(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.queue("Orders/EU")
		c := r.sdk()
		sender, receiver := r.sender(c, "orders/eu"), r.receiver(c, "ORDERS/eu")
		r.send(sender, "tea")

		m := r.receiveOne(receiver)
		assert.EqualValues(r, 1, m.DeliveryCount)
		assert.NotEmpty(r, m.MessageID)
		assert.WithinDuration(r, r.clock.Now().Add(time.Minute), *m.LockedUntil, time.Second)
		assert.Equal(r, 1193*time.Hour, m.TimeToLive.Truncate(time.Hour), "the longest that the header holds")
		r.ok(receiver.AbandonMessage(r.ctx, m, &sb.AbandonMessageOptions{PropertiesToModify: map[string]any{"tries": int32(1)}}))

		m = r.receiveOne(receiver)
		assert.EqualValues(r, 2, m.DeliveryCount)
		assert.Equal(r, map[string]any{"tries": int32(1)}, m.ApplicationProperties)
		r.ok(receiver.DeferMessage(r.ctx, m, &sb.DeferMessageOptions{PropertiesToModify: map[string]any{"wait": true}}))
		assert.EqualValues(r, 1, r.counts("orders/eu").Deferred)

		m = must(receiver.ReceiveDeferredMessages(r.ctx, []int64{*m.SequenceNumber}, nil))(r)[0]
		assert.Equal(r, sb.MessageStateDeferred, m.State)
		r.ok(receiver.RenewMessageLock(r.ctx, m, nil))
		r.ok(receiver.DeadLetterMessage(r.ctx, m, &sb.DeadLetterOptions{
			Reason: new("stale"), ErrorDescription: new("too old"), PropertiesToModify: map[string]any{"by": "me"},
		}))

		r.send(sender, "cake", "jam")
		two := r.receive(receiver, 2)
		r.ok(receiver.CompleteMessage(r.ctx, two[0], nil))
		r.ok(receiver.DeadLetterMessage(r.ctx, two[1], &sb.DeadLetterOptions{Reason: new("sticky"), PropertiesToModify: map[string]any{"n": 1.5}}))

		dead := must(c.NewReceiverForQueue("orders/eu", &sb.ReceiverOptions{SubQueue: sb.SubQueueDeadLetter}))(r)
		assert.Len(r, must(dead.PeekMessages(r.ctx, 10, nil))(r), 2)
		var properties []map[string]any
		for _, m := range r.receive(dead, 2) {
			properties = append(properties, m.ApplicationProperties)
			r.ok(dead.CompleteMessage(r.ctx, m, nil))
		}
		assert.ElementsMatch(r, []map[string]any{
			{"tries": int32(1), "wait": true, "by": "me", "DeadLetterReason": "stale", "DeadLetterErrorDescription": "too old"},
			{"n": 1.5, "DeadLetterReason": "sticky"},
		}, properties)
		assert.Zero(r, r.counts("orders/eu").Bytes)
		r.ok(sender.Close(r.ctx))
		r.ok(receiver.Close(r.ctx))
	})
}

func TestLocks(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.queue("q", client.MaxDeliveries(2))
		c := r.sdk()
		receiver := r.receiver(c, "q")
		r.send(r.sender(c, "q"), "a")
		first := r.receiveOne(receiver)
		r.clock.Advance(40 * time.Second)
		r.ok(receiver.RenewMessageLock(r.ctx, first, nil))
		assert.WithinDuration(r, r.clock.Now().Add(time.Minute), *first.LockedUntil, time.Second)

		r.clock.Advance(61 * time.Second)
		r.hasCode(receiver.RenewMessageLock(r.ctx, first, nil), sb.CodeLockLost)
		r.hasCode(receiver.CompleteMessage(r.ctx, first, nil), sb.CodeLockLost)

		second := r.receiveOne(receiver)
		r.ok(receiver.Close(r.ctx))
		r.ok(r.receiver(r.sdk(), "q").AbandonMessage(r.ctx, &sb.ReceivedMessage{LockToken: second.LockToken}, nil))
		dead := must(c.NewReceiverForQueue("q", &sb.ReceiverOptions{SubQueue: sb.SubQueueDeadLetter}))(r)
		assert.Equal(r, "MaxDeliveryCountExceeded", *r.receiveOne(dead).DeadLetterReason, "a lock outlives its link and connection")
	})
}

func TestBatchesAndReceiveAndDelete(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.queue("q")
		c := r.sdk()
		sender := r.sender(c, "q")
		batch := must(sender.NewMessageBatch(r.ctx, nil))(r)
		var sent []string
		for {
			body := strconv.Itoa(len(sent)) + string(make([]byte, 1000))
			if err := batch.AddMessage(&sb.Message{Body: []byte(body)}, nil); err != nil {
				require.ErrorIs(r, err, sb.ErrMessageTooLarge)
				break
			}
			sent = append(sent, body)
		}
		assert.InDelta(r, 1<<20, batch.NumBytes(), 2000)
		r.ok(sender.SendMessageBatch(r.ctx, batch, nil))

		receiver := must(c.NewReceiverForQueue("q", &sb.ReceiverOptions{ReceiveMode: sb.ReceiveModeReceiveAndDelete}))(r)
		assert.Equal(r, sent[:10], bodies(r.receive(receiver, 10)))
		assert.EqualValues(r, len(sent)-10, r.counts("q").Active, "no more is taken than was asked for")
		assert.Equal(r, sent[10:], bodies(r.receive(receiver, len(sent)-10)))
		assert.Zero(r, r.counts("q").Bytes)
	})
}

func TestPeekPagesThroughEveryMessage(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.queue("q")
		c := r.sdk()
		sender, receiver := r.sender(c, "q"), r.receiver(c, "q")
		var sent []string
		for i := range 40 {
			sent = append(sent, strconv.Itoa(i))
		}
		r.send(sender, sent...)
		var peeked []*sb.ReceivedMessage
		for page := must(receiver.PeekMessages(r.ctx, 7, nil))(r); len(page) > 0; page = must(receiver.PeekMessages(r.ctx, 7, nil))(r) {
			peeked = append(peeked, page...)
			require.LessOrEqual(r, len(peeked), len(sent))
		}
		assert.ElementsMatch(r, sent, bodies(peeked))
		again := must(receiver.PeekMessages(r.ctx, 3, &sb.PeekMessagesOptions{FromSequenceNumber: peeked[20].SequenceNumber}))(r)
		assert.Equal(r, bodies(peeked[20:23]), bodies(again))
		assert.EqualValues(r, 40, r.counts("q").Active)
	})
}

func TestSchedulingAndExpiry(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.queue("q", client.DeadLetterOnExpiry(true))
		c := r.sdk()
		sender, receiver := r.sender(c, "q"), r.receiver(c, "q")
		at := r.clock.Now().Add(time.Hour).Truncate(time.Millisecond)
		numbers := must(sender.ScheduleMessages(r.ctx, []*sb.Message{{Body: []byte("kept")}, {Body: []byte("canceled")}}, at, nil))(r)
		must(sender.ScheduleAMQPAnnotatedMessages(r.ctx, []*sb.AMQPAnnotatedMessage{{Body: sb.AMQPAnnotatedMessageBody{Data: [][]byte{[]byte("raw")}}}}, at, nil))(r)
		r.ok(sender.SendMessage(r.ctx, &sb.Message{Body: []byte("plain"), ScheduledEnqueueTime: &at}, nil))
		r.ok(sender.SendMessage(r.ctx, &sb.Message{Body: []byte("brief"), TimeToLive: new(time.Minute)}, nil))
		r.ok(sender.CancelScheduledMessages(r.ctx, numbers[1:], nil))
		r.hasCode(sender.CancelScheduledMessages(r.ctx, numbers[1:], nil), sb.CodeNotFound)
		for _, m := range must(receiver.PeekMessages(r.ctx, 10, nil))(r) {
			if string(m.Body) == "brief" {
				assert.Equal(r, m.EnqueuedTime.Add(time.Minute), *m.ExpiresAt)
			} else {
				assert.Equal(r, sb.MessageStateScheduled, m.State)
				assert.True(r, at.Equal(*m.ScheduledEnqueueTime))
			}
		}
		assert.EqualValues(r, 3, r.counts("q").Scheduled)

		r.clock.Advance(61 * time.Minute)
		assert.ElementsMatch(r, []string{"kept", "raw", "plain"}, bodies(r.receive(receiver, 3)))
		dead := must(c.NewReceiverForQueue("q", &sb.ReceiverOptions{SubQueue: sb.SubQueueDeadLetter}))(r)
		assert.Equal(r, "TTLExpiredException", *r.receiveOne(dead).DeadLetterReason)
	})
}

func TestTopicsAndForwarding(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.queue("graveyard")
		r.queue("shut")
		r.topic("t")
		r.subscription("t", "all", client.ForwardDeadLettersTo("graveyard"))
		r.subscription("t", "big", client.Rules(client.SQLRule("big", "qty > 5")))
		r.subscription("t", "stuck", client.ForwardTo("shut"))
		must(r.own.Queues().Delete(r.ctx, "shut"))(r)
		c := r.sdk()
		for _, qty := range []int32{1, 9} {
			r.ok(r.sender(c, "t").SendMessage(r.ctx, &sb.Message{Body: []byte{'0' + byte(qty)}, ApplicationProperties: map[string]any{"qty": qty}}, nil))
		}
		assert.Equal(r, "9", string(r.receiveOne(must(c.NewReceiverForSubscription("t", "big", nil))(r)).Body))
		all := must(c.NewReceiverForSubscription("t", "all", nil))(r)
		both := r.receive(all, 2)
		r.ok(all.DeadLetterMessage(r.ctx, both[0], nil))
		buried := r.receiveOne(r.receiver(c, "graveyard"))
		assert.Equal(r, "t/subscriptions/all", *buried.DeadLetterSource)
		assert.Equal(r, both[0].SequenceNumber, buried.EnqueuedSequenceNumber)
		stuck := must(c.NewReceiverForSubscription("t", "stuck", &sb.ReceiverOptions{SubQueue: sb.SubQueueTransfer}))(r)
		assert.ElementsMatch(r, []string{"1", "9"}, bodies(r.receive(stuck, 2)))
	})
}

func TestMessagesOfManyFrames(t *testing.T) {
	r := newRig(t)
	r.queue("q", client.MaxMessageSize(8<<20))
	c := r.sdk()
	body := bytes.Repeat([]byte("0123456789abcdef"), 8<<16)
	r.ok(r.sender(c, "q").SendMessage(r.ctx, &sb.Message{Body: body}, nil))
	assert.True(t, bytes.Equal(body, must(r.receiver(c, "q").PeekMessages(r.ctx, 1, nil))(r)[0].Body))
	assert.True(t, bytes.Equal(body, r.receiveOne(r.receiver(c, "q")).Body))
}

func TestMessagesBetweenCallsCountNoDelivery(t *testing.T) {
	r := newRig(t)
	r.queue("q")
	c := r.sdk()
	idle := r.receiver(c, "q")
	must(idle.PeekMessages(r.ctx, 1, nil))(r) // so that the brief call need not connect
	brief, cancel := context.WithTimeout(r.ctx, 100*time.Millisecond)
	defer cancel()
	_, err := idle.ReceiveMessages(brief, 5, nil)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	r.send(r.sender(c, "q"), "a")
	assert.EqualValues(t, 1, r.receiveOne(r.receiver(c, "q")).DeliveryCount, "the first receiver had credit left, and released it")
}

func TestManyCallersShareLinks(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		const callers, each = 32, 50
		r.queue("q")
		c := r.sdk()
		sender, receiver := r.sender(c, "q"), r.receiver(c, "q")
		var working sync.WaitGroup
		defer working.Wait()
		for caller := range callers {
			working.Go(func() {
				for i := range each {
					assert.NoError(r, sender.SendMessage(r.ctx, &sb.Message{PartitionKey: new(strconv.Itoa(caller)), Body: []byte{byte(i)}}, nil))
				}
			})
		}
		var all []*sb.ReceivedMessage
		for left := callers * each; left > 0; left -= 100 {
			for _, m := range r.receive(receiver, 100) {
				all = append(all, m)
				working.Go(func() { assert.NoError(r, receiver.CompleteMessage(r.ctx, m, nil)) })
			}
		}
		working.Wait()
		assert.Zero(r, r.counts("q").Bytes)
		// They may have come in another order, since the SDK releases what arrives between its calls.
		slices.SortFunc(all, func(a, b *sb.ReceivedMessage) int { return cmp.Compare(*a.SequenceNumber, *b.SequenceNumber) })
		next := map[string]byte{}
		for _, m := range all {
			require.Equal(r, next[*m.PartitionKey], m.Body[0], "a key's order")
			next[*m.PartitionKey]++
		}
	})
}

func TestPeekReachesEveryMessageWhenPagesAreCutAtTheirSize(t *testing.T) {
	r := newRig(t)
	r.fragments = 16
	r.queue("q")
	c := r.sdk()
	sender, receiver := r.sender(c, "q"), r.receiver(c, "q")
	for _, key := range []string{"a", "b", "c"} {
		for range 30 {
			batch := must(sender.NewMessageBatch(r.ctx, nil))(r)
			for range 10 {
				r.ok(batch.AddMessage(&sb.Message{Body: make([]byte, 5000), PartitionKey: &key}, nil))
			}
			r.ok(sender.SendMessageBatch(r.ctx, batch, nil))
		}
	}
	listed := 0
	for page := 1; page > 0; listed += page {
		page = len(must(receiver.PeekMessages(r.ctx, 250, nil))(r))
	}
	assert.Equal(t, 900, listed)
}
