//go:build unix && !race

package soak

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// A churn is one kind of work. It leaves no message, state or entity behind, once time has passed.
type churn func(r *rig, unique string)

var churns = []churn{
	keyedMessages, sessionsWithState, duplicates, waitingMessages, deadLetters, transactions, forwarding, fanOut, imports,
	replyQueue, passingSubscription, passingTopic, resizedQueue, movedQueue, idleQueue, consumerGroup, overAMQP, overHTTP,
}

const (
	reading  = "events/subscriptions/reading"
	idle     = "events/subscriptions/idle"
	expiring = "events/subscriptions/expiring"
	// oldMessages is how many the idle subscription has.
	oldMessages = 10
)

// furnish makes the entities that last, and returns the old message that is held.
func furnish(r *rig) *client.Received {
	two := client.Fragments(2)
	for name, settings := range map[string][]client.Setting{
		"busy":     {two, client.LockDuration(24 * time.Hour)},
		"sessions": {two, client.Sessions()},
		"dedup":    {two, client.DedupWindow(10 * time.Minute)},
		"ordered":  {client.OrderedByKey()},
		"plain":    nil,
		"sink":     nil,
	} {
		must(r.Queues().Create(r.ctx, name, settings...))(r)
	}
	must(r.Queues().Create(r.ctx, "relay", client.ForwardTo("sink")))(r)
	must(r.Topics().Create(r.ctx, "events", two))(r)
	subscriptions := r.Subscriptions("events")
	must(subscriptions.Create(r.ctx, "idle", client.Rules(client.SQLRule("old", "sys.Label = 'old'"))))(r)
	r.send("events", r.messages(oldMessages, 1000, func(_ int, m *client.Message) { m.Subject = "old" }))
	must(subscriptions.Create(r.ctx, "reading"))(r)
	must(subscriptions.Create(r.ctx, "expiring", client.TimeToLive(20*time.Minute)))(r)

	r.send("busy", r.messages(1, 1000, nil))
	return must(r.Receiver("busy").Fetch(r.ctx, 1, patience))(r)[0]
}

// overAllFragments gives the same keys each time, so that the first round makes every record that lasts.
func overAllFragments(i int, m *client.Message) { m.PartitionKey = fmt.Sprint("key-", i%16) }

func keyedMessages(r *rig, unique string) {
	n := 500 + r.random.IntN(500)
	r.send("busy", r.messages(n, 2000, overAllFragments))
	r.settle("busy", n/10, client.Abandon)
	r.settle("busy", n, client.Complete)

	r.send("ordered", r.messages(60, 100, func(i int, m *client.Message) { m.PartitionKey = fmt.Sprint(unique, i%30) }))
	r.settle("ordered", 60, client.Complete)
}

func sessionsWithState(r *rig, unique string) {
	// The fixed ids reach both fragments.
	ids := []string{unique + "a", unique + "b", "cust-1", "cust-2", "cust-3", "cust-9"}
	r.send("sessions", r.messages(len(ids), 100, func(i int, m *client.Message) { m.SessionID = ids[i] }))
	for _, id := range ids {
		s := must(r.AcceptSession(r.ctx, "sessions", id))(r)
		r.check(s.SetState(r.ctx, make([]byte, 4000)))
		must(r.Begin("sessions").Complete(must(s.Fetch(r.ctx, 1, patience))(r)...).SetState(s, nil).Commit(r.ctx))(r)
		r.check(s.Close(r.ctx))
	}
}

func duplicates(r *rig, _ string) {
	messages := r.messages(200, 100, nil)
	r.send("dedup", messages)
	require.True(r.t, r.send("dedup", messages)[0].Duplicate)
	r.settle("dedup", len(messages), client.Complete)
}

func waitingMessages(r *rig, _ string) {
	const n = 20
	sent := r.send("plain", r.messages(n+1, 500, func(_ int, m *client.Message) { m.ScheduledAt = r.clock.Now().Add(time.Minute) }))
	r.check(r.Sender("plain").CancelScheduled(r.ctx, sent[0].Sequence))
	r.pass(2 * time.Minute)
	r.settle("plain", n, client.RetryAfter(time.Minute))
	r.pass(2 * time.Minute)
	deferred, receiver := r.settle("plain", n, client.Defer), r.Receiver("plain")
	r.check(receiver.Settle(r.ctx, client.Complete, must(receiver.ReceiveDeferred(r.ctx, deferred...))(r)...))
	r.check(receiver.Close(r.ctx))
}

func deadLetters(r *rig, unique string) {
	const n = 30
	r.send("plain", r.messages(n, 500, nil))
	r.settle("plain", n, client.DeadLetter(unique, ""))
	task := must(r.StartRedrive(r.ctx, "plain", client.RedrivePlan{}))(r)
	r.settle("plain", n, client.DeadLetter(unique, "again"))
	must(r.AwaitRedrive(r.ctx, task, nil))(r)
	must(r.Queues().Purge(r.ctx, "plain", client.DeadLetters()))(r)
}

func transactions(r *rig, _ string) {
	const n = 5
	r.send("plain", r.messages(n, 500, nil))
	r.take("plain", n, func(_ *client.Receiver, messages []*client.Received) {
		for _, m := range messages {
			must(r.Begin("plain").Complete(m).SendVia("sink", r.messages(1, 500, nil)...).Commit(r.ctx))(r)
		}
	})
	r.settle("sink", n, client.Complete)
}

func forwarding(r *rig, _ string) {
	r.send("relay", r.messages(100, 1000, nil))
	r.settle("sink", 100, client.Complete)
}

// fanOut leaves the copies in one subscription to expire.
func fanOut(r *rig, unique string) {
	must(r.ChangeRules(r.ctx, idle, nil, client.SQLRule(unique, fmt.Sprintf("sys.Label = '%s'", unique))))(r)
	r.send("events", r.messages(300, 4000, overAllFragments))
	r.settle(reading, 300, client.Complete)
	must(r.ChangeRules(r.ctx, idle, []string{unique}))(r)
}

func imports(r *rig, _ string) {
	var stored []*client.Stored
	for _, m := range r.messages(32, 500, overAllFragments) {
		stored = append(stored, &client.Stored{Message: *m, State: client.StateActive})
	}
	require.Empty(r.t, must(r.Importer().Import(r.ctx, "busy", stored))(r))
	r.settle("busy", len(stored), client.Complete)
}

// The entities that pass are used by clients that do too, since a client keeps an idle stream for a minute.

func replyQueue(r *rig, name string) {
	r.through(func() {
		must(r.Queues().Create(r.ctx, name))(r)
		must(r.Keys(name).Create(r.ctx, "replies", client.RightSend))(r)
		must(r.Begin("plain").SendVia(name, r.messages(10, 500, nil)...).Commit(r.ctx))(r)
		r.settle(name, 10, client.Complete)
		must(r.Queues().Delete(r.ctx, name))(r)
	})
}

func passingSubscription(r *rig, name string) {
	must(r.Subscriptions("events").Create(r.ctx, name, client.ForwardTo("sink")))(r)
	r.send("events", r.messages(32, 500, overAllFragments))
	r.settle("sink", 32, client.Complete)
	r.settle(reading, 32, client.Complete)
	must(r.Subscriptions("events").Delete(r.ctx, name))(r)
}

func passingTopic(r *rig, name string) {
	r.through(func() {
		must(r.Topics().Create(r.ctx, name, client.Fragments(2), client.DedupWindow(time.Hour)))(r)
		must(r.Subscriptions(name).Create(r.ctx, "kept", client.Rules(&client.Rule{Name: "stamp", Action: "SET seen = 1"})))(r)
		must(r.Subscriptions(name).Create(r.ctx, "passed", client.ForwardTo("sink")))(r)
		r.send(name, r.messages(50, 2000, nil))
		r.settle("sink", 50, client.Complete)
		must(r.Topics().Delete(r.ctx, name))(r)
	})
}

func resizedQueue(r *rig, name string) {
	r.through(func() {
		must(r.Queues().Create(r.ctx, name, client.Fragments(2), client.DedupWindow(time.Hour)))(r)
		r.send(name, r.messages(50, 500, overAllFragments))
		must(r.Queues().Resize(r.ctx, name, 3+r.random.IntN(4)))(r)
		r.send(name, r.messages(50, 500, overAllFragments))
		r.settle(name, 100, client.Complete)
		must(r.Queues().Delete(r.ctx, name))(r)
	})
}

func movedQueue(r *rig, name string) {
	r.through(func() {
		home := must(r.Queues().Create(r.ctx, name))(r).Fragments[0].Store
		r.send(name, r.messages(50, 2000, nil))
		r.check(r.Moves().Await(r.ctx, []*client.Move{must(r.Moves().Begin(r.ctx, name, 0, (home+1)%stores))(r)}, nil))
		must(r.Queues().Delete(r.ctx, name))(r)
	})
}

// idleQueue is deleted by the broker, with its messages and state.
func idleQueue(r *rig, name string) {
	must(r.Queues().Create(r.ctx, name, client.Sessions(), client.AutoDeleteOnIdle(5*time.Minute)))(r)
	r.through(func() {
		r.send(name, r.messages(20, 2000, func(i int, m *client.Message) { m.SessionID = fmt.Sprint(i % 5) }))
		s := must(r.AcceptSession(r.ctx, name, "0"))(r)
		r.check(s.SetState(r.ctx, []byte("left")))
	})
}

func consumerGroup(r *rig, name string) {
	const n = 16
	r.through(func() {
		must(r.Queues().Create(r.ctx, name, client.Fragments(2)))(r)
		r.send(name, r.messages(n, 500, overAllFragments))
		ctx, stop := context.WithCancel(r.ctx)
		defer stop()
		var handled atomic.Int32
		r.check(r.ProcessInGroup(ctx, name, func(context.Context, *client.Received) error {
			if handled.Add(1) == n {
				stop()
			}
			return nil
		}))
		require.GreaterOrEqual(r.t, int(handled.Load()), n)
		must(r.Queues().Delete(r.ctx, name))(r)
	})
}

// overAMQP closes its links in good order on one connection, and leaves them open on the other.
func overAMQP(r *rig, _ string) {
	for _, tidy := range []bool{true, false} {
		conn := must(amqp.Dial(r.ctx, "amqp://"+r.anyNode().AzureAddrs()[0], &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()}))(r)
		session := must(conn.NewSession(r.ctx, nil))(r)
		sender := must(session.NewSender(r.ctx, "plain", nil))(r)
		receiver := must(session.NewReceiver(r.ctx, "plain", &amqp.ReceiverOptions{Credit: -1, SettlementMode: amqp.ReceiverSettleModeSecond.Ptr()}))(r)
		for _, m := range r.messages(3, 500, nil) {
			r.check(sender.Send(r.ctx, amqp.NewMessage(m.Body), nil))
			r.check(receiver.IssueCredit(1))
			r.check(receiver.AcceptMessage(r.ctx, must(receiver.Receive(r.ctx, nil))(r)))
		}
		if tidy {
			r.check(sender.Close(r.ctx))
			r.check(receiver.Close(r.ctx))
			r.check(session.Close(r.ctx))
		}
		r.check(conn.Close())
	}
}

func overHTTP(r *rig, _ string) {
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	call := func(method, url, body string, status int) http.Header {
		response, err := transport.RoundTrip(must(http.NewRequestWithContext(r.ctx, method, url, strings.NewReader(body)))(r))
		r.check(err)
		defer response.Body.Close()
		require.Equal(r.t, status, response.StatusCode, string(must(io.ReadAll(response.Body))(r)))
		return response.Header
	}
	queue := "http://" + r.anyNode().AzureAddrs()[0] + "/plain/messages"
	for _, m := range r.messages(3, 500, nil) {
		call(http.MethodPost, queue, string(m.Body), http.StatusCreated)
		call(http.MethodDelete, call(http.MethodPost, queue+"/head", "", http.StatusCreated).Get("Location"), "", http.StatusOK)
	}
	must(r.Monitor().Top(r.ctx, &api.ListStatsRequest{}))(r)
}
