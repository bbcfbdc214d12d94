package azure

import (
	"strings"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"
	"github.com/stretchr/testify/assert"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// The client here would hang if it tried any of these again.
func TestFinalErrorsAreNotRetried(t *testing.T) {
	r := newRig(t)
	r.queue("q", client.MaxMessageSize(1024))
	r.queue("sessions", client.Sessions())
	r.queue("full", client.MaxSize(1024))
	r.queue("off", client.Status(api.Status_STATUS_DISABLED))
	r.topic("t")
	c := r.sdk()
	send := func(entity string, m sb.Message) error { return r.sender(c, entity).SendMessage(r.ctx, &m, nil) }
	receive := func(entity string) error {
		_, err := r.receiver(c, entity).ReceiveMessages(r.ctx, 1, nil)
		return err
	}

	r.hasCondition(send("nowhere", sb.Message{}), amqp.ErrCondNotFound, `"nowhere" does not exist`)
	r.hasCondition(receive("nowhere"), amqp.ErrCondNotFound, `"nowhere" does not exist`)
	r.hasCondition(receive("t"), amqp.ErrCondNotAllowed, "is a topic")
	r.hasCondition(send("q/$DeadLetterQueue", sb.Message{}), amqp.ErrCondNotAllowed, "cannot send to a dead-letter queue")
	r.hasCondition(send("sessions", sb.Message{}), amqp.ErrCondNotAllowed, "needs a session id")
	r.hasCondition(send("q", sb.Message{MessageID: new(strings.Repeat("x", 129))}), amqp.ErrCondNotAllowed, "limit is 128")
	assert.ErrorIs(t, send("q", sb.Message{Body: make([]byte, 1025)}), sb.ErrMessageTooLarge)
	r.hasCondition(send("off", sb.Message{}), "com.microsoft:entity-disabled", "disabled for sending")
	r.hasCondition(receive("off"), "com.microsoft:entity-disabled", "disabled for receiving")
	r.ok(send("full", sb.Message{Body: make([]byte, 2000)}))
	r.hasCondition(send("full", sb.Message{}), amqp.ErrCondResourceLimitExceeded, "is full")

	_, err := r.sender(c, "sessions").ScheduleMessages(r.ctx, []*sb.Message{{}}, time.Now().Add(time.Hour), nil)
	r.hasCondition(err, amqp.ErrCondNotAllowed, "needs a session id")
	_, err = r.receiver(c, "q").ReceiveDeferredMessages(r.ctx, []int64{7}, nil)
	r.hasCode(err, sb.CodeNotFound)
	_, err = c.AcceptSessionForQueue(r.ctx, "q", "s", nil)
	r.hasCondition(err, amqp.ErrCondNotAllowed, "has no sessions")
}

func TestDeletingAQueueEndsItsReceivers(t *testing.T) {
	r := newRig(t)
	r.queue("q")
	c := r.sdk()
	receiver := r.receiver(c, "q")
	r.send(r.sender(c, "q"), "a")
	r.receiveOne(receiver)
	must(r.own.Queues().Delete(r.ctx, "q"))(r)
	_, err := receiver.ReceiveMessages(r.ctx, 1, nil)
	r.hasCondition(err, amqp.ErrCondNotFound, "does not exist")
}

func TestAStoreThatIsDownIsRetried(t *testing.T) {
	r := newRig(t)
	r.queue("q")
	store := int(must(r.own.Queues().Get(r.ctx, "q"))(r).Fragments[0].Store)
	once := r.sender(r.connect(r.connectionString(), noRetries), "q")
	patient := r.sender(r.connect(r.connectionString(), quickRetries), "q")
	must(r.own.SetStoreEnabled(r.ctx, uint32(store), false))(r)
	sent := make(chan error)
	go func() { sent <- patient.SendMessage(r.ctx, &sb.Message{}, nil) }()
	r.hasCondition(once.SendMessage(r.ctx, &sb.Message{}, nil), "com.microsoft:server-busy", "disabled")
	must(r.own.SetStoreEnabled(r.ctx, uint32(store), true))(r)
	r.ok(<-sent)
	assert.EqualValues(t, 1, r.counts("q").Active)
}

func TestASettlementThatFailsIsNeverReportedDone(t *testing.T) {
	r := newRig(t)
	r.queue("q")
	store := must(r.own.Queues().Get(r.ctx, "q"))(r).Fragments[0].Store
	c := r.connect(r.connectionString(), quickRetries)
	receiver := r.receiver(c, "q")
	r.send(r.sender(c, "q"), "a")
	m := r.receiveOne(receiver)
	must(r.own.SetStoreEnabled(r.ctx, store, false))(r)
	// The SDK waits for seconds before it tries a settlement again, and by then the store is back.
	defer time.AfterFunc(time.Second, func() { _, _ = r.own.SetStoreEnabled(r.ctx, store, true) }).Stop()
	r.hasCode(receiver.CompleteMessage(r.ctx, m, nil), sb.CodeLockLost)
	assert.Equal(t, "a", string(r.receiveOne(receiver).Body))
}

func TestABatchIsRefusedWhole(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.queue("q", client.Sessions())
		r.queue("small", client.MaxSize(1024))
		c := r.sdk()
		send := func(entity string, messages ...*sb.Message) error {
			sender := r.sender(c, entity)
			batch := must(sender.NewMessageBatch(r.ctx, nil))(r)
			for _, m := range messages {
				r.ok(batch.AddMessage(m, nil))
			}
			return sender.SendMessageBatch(r.ctx, batch, nil)
		}
		mixed := []*sb.Message{{SessionID: new("ann")}, {}}
		r.hasCondition(send("q", mixed...), amqp.ErrCondNotAllowed, "needs a session id")
		_, err := r.sender(c, "q").ScheduleMessages(r.ctx, mixed, time.Now().Add(time.Hour), nil)
		r.hasCondition(err, amqp.ErrCondNotAllowed, "needs a session id")
		assert.Zero(r, r.counts("q").Bytes)

		large := &sb.Message{Body: make([]byte, 1000)}
		r.ok(send("small", large, large, large))
		r.hasCondition(send("small", large, large), amqp.ErrCondResourceLimitExceeded, "is full")
		assert.EqualValues(r, 3, r.counts("small").Active)
	})
}

func TestClientsRideOutARestart(t *testing.T) {
	r := newSerialRig(t)
	r.queue("q")
	c := r.connect(r.connectionString(), quickRetries)
	sender, receiver := r.sender(c, "q"), r.receiver(c, "q")
	r.send(sender, "before")
	r.receiveOne(receiver)
	r.ok(r.node.Close())
	r.start()
	r.send(sender, "after")
	assert.Equal(t, []string{"before", "after"}, bodies(r.receive(receiver, 2)))
}

func TestABatchWithAKeyWhoseStoreIsDownStoresNothing(t *testing.T) {
	r := newRig(t)
	r.fragments = 16
	r.queue("q")
	sender := r.sender(r.connect(r.connectionString(), noRetries), "q")
	batch := must(sender.NewMessageBatch(r.ctx, nil))(r)
	for key := range strings.SplitSeq("abcdefghij", "") {
		r.ok(batch.AddMessage(&sb.Message{PartitionKey: &key}, nil))
	}
	must(r.own.SetStoreEnabled(r.ctx, 1, false))(r)
	r.hasCondition(sender.SendMessageBatch(r.ctx, batch, nil), "com.microsoft:server-busy", "disabled")
	assert.Zero(t, r.counts("q").Active)
}

func TestARefusedSettledSendEndsItsLink(t *testing.T) {
	r := newRig(t)
	r.queue("q", client.Sessions())
	sender := must(r.genericSession(nil).NewSender(r.ctx, "q", &amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeSettled.Ptr()}))(r)
	var err error
	r.eventually(func() bool {
		err = sender.Send(r.ctx, amqp.NewMessage([]byte("a")), nil)
		return err != nil
	})
	r.hasCondition(err, amqp.ErrCondNotAllowed, "needs a session id")
}
