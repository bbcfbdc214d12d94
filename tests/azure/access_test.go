package azure

import (
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"
	"github.com/stretchr/testify/assert"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
	"github.com/busd/busd/sas"
	"github.com/busd/busd/server"
)

func withRootKey(c *server.Config) { c.RootKey = "the-root-key-of-this-test-0123456789" }

var noRetries = sb.RetryOptions{MaxRetries: -1}

func (r *rig) withKey(entity, name string, rights ...api.Right) *sb.Client {
	key := must(r.own.Keys(entity).Create(r.ctx, name, rights...))(r)
	return r.connect(connectionString(r, r.address, name, key.Primary), noRetries)
}

func TestEachOperationNeedsItsRight(t *testing.T) {
	r := newRig(t, withRootKey)
	r.queue("q")
	r.queue("other")
	r.queue("sessions", client.Sessions())
	for name, test := range map[string]struct {
		client        *sb.Client
		send, receive bool
	}{
		"send":           {r.withKey("", "send", api.Right_RIGHT_SEND), true, false},
		"listen":         {r.withKey("", "listen", api.Right_RIGHT_LISTEN), false, true},
		"manage":         {r.withKey("q", "manage", api.Right_RIGHT_MANAGE), true, true},
		"another entity": {r.withKey("other", "other", api.Right_RIGHT_MANAGE), false, false},
		"wrong secret":   {r.connect(connectionString(t, r.address, "send", "guess"), noRetries), false, false},
	} {
		expect := func(allowed bool, err error) {
			t.Helper()
			if allowed {
				assert.NoError(t, err, name)
			} else {
				r.hasCode(err, sb.CodeUnauthorizedAccess)
			}
		}
		must(r.own.Sender("q").Send(r.ctx, &client.Message{}))(r)
		expect(test.send, r.sender(test.client, "q").SendMessage(r.ctx, &sb.Message{}, nil))
		_, err := r.sender(test.client, "q").ScheduleMessages(r.ctx, []*sb.Message{{}}, time.Now(), nil)
		expect(test.send, err)
		_, err = r.receiver(test.client, "q").ReceiveMessages(r.ctx, 1, nil)
		expect(test.receive, err)
		_, err = must(test.client.NewReceiverForQueue("q", &sb.ReceiverOptions{SubQueue: sb.SubQueueDeadLetter}))(r).PeekMessages(r.ctx, 1, nil)
		expect(test.receive, err)
		_, err = test.client.NewListSessionsForQueuePager("sessions", nil).NextPage(r.ctx)
		expect(name == "listen", err)
	}
}

func TestLinksEndWithTheirCredential(t *testing.T) {
	r := newRig(t, withRootKey)
	r.queue("q")
	revoked := r.receiver(r.withKey("", "listen", api.Right_RIGHT_LISTEN), "q")
	r.send(r.sender(r.sdk(), "q"), "a", "b")
	r.receiveOne(revoked)
	// It expires by the real clock, so all else is done first.
	token := sas.Sign("RootManageSharedAccessKey", r.config.RootKey, sas.Resource("q"), time.Now().Add(10*time.Second))
	expiring := r.receiver(r.connect("Endpoint=sb://"+r.address+";SharedAccessSignature="+token+";UseDevelopmentEmulator=true", noRetries), "q")
	r.receiveOne(expiring)

	r.ok(r.own.Keys("").Delete(r.ctx, "listen"))
	_, err := revoked.ReceiveMessages(r.ctx, 1, nil)
	r.hasCode(err, sb.CodeUnauthorizedAccess)
	_, err = expiring.ReceiveMessages(r.ctx, 1, nil)
	r.hasCode(err, sb.CodeUnauthorizedAccess)
}

func TestGenericClientsUseSASL(t *testing.T) {
	r := newRig(t, withRootKey)
	r.queue("q")
	send := func(credentials amqp.SASLType) error {
		conn, err := amqp.Dial(r.ctx, "amqp://"+r.address, &amqp.ConnOptions{SASLType: credentials})
		if err != nil {
			return err
		}
		defer conn.Close()
		sender, err := must(conn.NewSession(r.ctx, nil))(r).NewSender(r.ctx, "q", nil)
		if err != nil {
			return err
		}
		return sender.Send(r.ctx, amqp.NewMessage([]byte("a")), nil)
	}
	assert.ErrorContains(t, send(amqp.SASLTypePlain("RootManageSharedAccessKey", "guess")), "auth failed")
	r.hasCondition(send(amqp.SASLTypeAnonymous()), amqp.ErrCondUnauthorizedAccess, "no token")
	r.hasCondition(send(nil), amqp.ErrCondUnauthorizedAccess, "no token")
	r.ok(send(amqp.SASLTypePlain("RootManageSharedAccessKey", r.config.RootKey)))
	assert.EqualValues(t, 1, r.counts("q").Active)
}

func TestAConnectionWithoutATokenIsClosed(t *testing.T) {
	r := newRig(t, withRootKey)
	conn := must(amqp.Dial(r.ctx, "amqp://"+r.address, nil))(r)
	defer conn.Close()
	r.eventually(func() bool {
		r.clock.Advance(20 * time.Second)
		return conn.Err() != nil
	})
	r.hasCondition(conn.Err(), amqp.ErrCondUnauthorizedAccess, "no token")
}

// manage makes requests of a node. They go settled, and one that is refused must not end their link.
func (r *rig) manage(session *amqp.Session, entity string) func(operation string, arguments map[string]any) map[string]any {
	node := entity + "/$management"
	requests := must(session.NewSender(r.ctx, node, &amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeSettled.Ptr()}))(r)
	replies := must(session.NewReceiver(r.ctx, node, &amqp.ReceiverOptions{Credit: 100}))(r)
	return func(operation string, arguments map[string]any) map[string]any {
		r.ok(requests.Send(r.ctx, &amqp.Message{ApplicationProperties: map[string]any{"operation": "com.microsoft:" + operation}, Value: arguments}, nil))
		return must(replies.Receive(r.ctx, nil))(r).ApplicationProperties
	}
}

func TestASubqueueGivesNoWayToItsEntity(t *testing.T) {
	r := newRig(t)
	r.topic("t")
	r.subscription("t", "s")
	call := r.manage(r.genericSession(nil), "t/subscriptions/s/$deadletterqueue")
	for _, operation := range []string{
		"add-rule", "remove-rule", "enumerate-rules", "schedule-message", "cancel-scheduled-message", "receive-by-sequence-number",
		"get-message-sessions", "renew-session-lock", "get-session-state", "set-session-state",
	} {
		assert.Contains(t, call(operation, map[string]any{"rule-name": "$Default"})["statusDescription"], "a dead-letter queue", operation)
	}
	assert.Len(t, must(r.own.Entities().Get(r.ctx, "t/subscriptions/s"))(r).Rules, 1)

	c := r.sdk()
	r.send(r.sender(c, "t"), "a")
	receiver := must(c.NewReceiverForSubscription("t", "s", nil))(r)
	m := r.receiveOne(receiver)
	status := func(operation string) any {
		return call(operation, map[string]any{"lock-tokens": []amqp.UUID{m.LockToken}, "disposition-status": "completed"})["statusCode"]
	}
	assert.Equal(t, []any{int32(400), int32(400)}, []any{status("renew-lock"), status("update-disposition")})
	r.ok(receiver.DeadLetterMessage(r.ctx, m, nil))
	m = r.receiveOne(must(c.NewReceiverForSubscription("t", "s", &sb.ReceiverOptions{SubQueue: sb.SubQueueDeadLetter}))(r))
	assert.Equal(t, []any{int32(200), int32(200)}, []any{status("renew-lock"), status("update-disposition")})
}

func TestListenMayCancel(t *testing.T) {
	r := newRig(t, withRootKey)
	r.queue("q")
	later := must(r.sender(r.sdk(), "q").ScheduleMessages(r.ctx, []*sb.Message{{}}, time.Now().Add(time.Hour), nil))(r)
	key := must(r.own.Keys("").Create(r.ctx, "listen", api.Right_RIGHT_LISTEN))(r)
	call := r.manage(r.genericSession(&amqp.ConnOptions{SASLType: amqp.SASLTypePlain("listen", key.Primary)}), "q")
	assert.EqualValues(t, 200, call("cancel-scheduled-message", map[string]any{"sequence-numbers": later})["statusCode"])
	assert.Zero(t, r.counts("q").Scheduled)
}
