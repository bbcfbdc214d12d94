package stored

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

var (
	full = &client.Message{
		ID: "full", Body: []byte("two teas"), PartitionKey: "cust-9", CorrelationID: "c", Subject: "order.new", To: "t", ReplyTo: "r",
		ReplyToSessionID: "s", ContentType: "text/plain", TimeToLive: 24 * time.Hour,
		Properties: client.Properties{"qty": client.ValueOf(int64(2)), "paid": client.ValueOf(true), "note": client.ValueOf("é")},
	}
	// large takes more than one blob.
	large = &client.Message{ID: "large", Body: bytes.Repeat([]byte("0123456789abcdef"), 80<<10)}
)

func named(ids ...string) (messages []*client.Message) {
	for _, id := range ids {
		messages = append(messages, &client.Message{ID: id, Body: []byte("body of " + id)})
	}
	return messages
}

func keyed(ids ...string) []*client.Message {
	messages := named(ids...)
	for _, m := range messages {
		m.PartitionKey = m.ID[:1]
	}
	return messages
}

func (r *rig) queue(name string, settings ...client.Setting) {
	r.t.Helper()
	must(r.Queues().Create(r.ctx, name, settings...))(r)
}

// settle takes a queue's next messages, one for each outcome.
func (r *rig) settle(queue string, outcomes ...client.Outcome) {
	r.t.Helper()
	for _, outcome := range outcomes {
		r.check(must(r.Receiver(queue).Fetch(r.ctx, 1, patience))(r)[0].Settle(r.ctx, outcome))
	}
}

// populate stores all that a client can. The clock stands still, so whatever waits for a timer stays as it is.
func (r *rig) populate() {
	// Copies so large that the last of them do not fit in their entry.
	must(r.Topics().Create(r.ctx, "wide"))(r)
	padding := &client.Rule{Name: "pad", Action: "SET pad = @pad", Parameters: client.Properties{"pad": client.ValueOf(strings.Repeat("x", 60<<10))}}
	must(r.Subscriptions("wide").Create(r.ctx, "padded", client.Rules(padding)))(r)
	r.send("wide", named(slices.Repeat([]string{"w"}, 140)...)...)
	must(r.Subscriptions("wide").Purge(r.ctx, "padded"))(r)

	r.queue("orders", client.DedupWindow(time.Hour), client.MaxMessageSize(2<<20), client.LockDuration(5*time.Minute), client.Metadata("kept"))
	r.send("orders", named("completed", "deferred", "retrying", "dead", "abandoned")...)
	r.settle("orders", client.Complete, client.Defer, client.RetryAfter(time.Minute), client.DeadLetter("unpaid", "no card"),
		client.Abandon.WithProperties(client.Properties{"tries": client.ValueOf(int64(1))}))
	scheduled := named("scheduled")[0]
	scheduled.ScheduledAt = written.Add(time.Minute)
	r.send("orders", full, large, scheduled)
	must(r.Begin("orders").Send(named("committed")...).Commit(r.ctx))(r)
	must(r.Importer().Import(r.ctx, "orders", []*client.Stored{{Message: *named("imported")[0], State: client.StateActive, DeliveryCount: 3}}))(r)
	must(r.Keys("orders").Create(r.ctx, "till", client.RightSend))(r)

	r.queue("sessions", client.Sessions())
	r.send("sessions", &client.Message{ID: "in-session", SessionID: "cust-9", Body: []byte("body of in-session")})
	session := must(r.AcceptSession(r.ctx, "sessions", "cust-9"))(r)
	r.check(session.SetState(r.ctx, []byte("step 2")))
	r.check(session.Close(r.ctx))
	r.queue("ordered", client.OrderedByKey())
	r.send("ordered", keyed("a1", "a2", "b1")...)

	must(r.Topics().Create(r.ctx, "events"))(r)
	must(r.Subscriptions("events").Create(r.ctx, "all"))(r)
	must(r.Subscriptions("events").Create(r.ctx, "some", client.Rules(
		&client.Rule{Name: "by-id", Filter: &api.Rule_Sql{Sql: "sys.MessageId LIKE 'a%'"}, Action: "SET seen = 1"},
		client.CorrelationRule("by-field", &client.Correlation{MessageId: new("b1")}),
	)))(r)
	r.send("events", named("a1", "b1", "c1")...)

	r.queue("narrow", client.MaxSize(1))
	r.queue("relay", client.ForwardTo("narrow"))
	r.send("relay", named("forwarded", "in-outbox")...)
	r.await("one is forwarded", func() bool { return r.get("narrow").Counts.Active == 1 && r.get("relay").Counts.Transfer == 1 })
	r.queue("shut", client.Status(client.StatusSendDisabled))
	r.queue("astray", client.ForwardTo("shut"))
	r.send("astray", named("refused")...)
	r.await("one is refused", func() bool { return r.get("astray").Counts.TransferDeadLetter == 1 })

	r.queue("redriven")
	r.send("redriven", named("r1", "r2")...)
	r.settle("redriven", client.DeadLetter("late", ""), client.DeadLetter("late", ""))
	must(r.StartRedrive(r.ctx, "redriven", client.RedrivePlan{Rate: 1}))(r)
	r.await("one is redriven", func() bool { return r.get("redriven").Counts.Active == 1 })

	r.queue("resized", client.Fragments(2))
	r.send("resized", keyed(before...)...)
	must(r.Queues().Resize(r.ctx, "resized", 8))(r)
	r.send("resized", keyed(after...)...)

	r.queue("moved")
	r.send("moved", named("m1")...)
	r.check(r.Moves().Await(r.ctx, []*client.Move{must(r.Moves().Begin(r.ctx, "moved", 0, 1-r.get("moved").Fragments[0].Store))(r)}, nil))

	r.queue("deleted")
	r.send("deleted", named("d1")...)
	must(r.Queues().Delete(r.ctx, "deleted"))(r)

	// These are for the stores to act on, once the node has stopped.
	r.queue("moving")
	r.send("moving", named("m1", "m2")...)
	r.queue("owned")
	r.send("owned", named("o1")...)
	r.queue("crashed", client.Fragments(stores))
}

// The messages of the queue that is resized.
var before, after = strings.Fields("a1 b1 c1 d1 e1 f1"), strings.Fields("a2 b2 c2 d2 e2 f2")

// list describes an entity's messages, in order of id.
func (r *rig) list(entity string, options ...client.ReceiveOption) (lines []string) {
	r.t.Helper()
	for _, m := range r.peek(entity, options...) {
		line := m.ID
		if m.State != client.StateActive {
			line += " " + strings.ToLower(strings.TrimPrefix(m.State.String(), "MESSAGE_STATE_"))
		}
		if m.DeliveryCount > 0 {
			line += fmt.Sprint(" deliveries=", m.DeliveryCount)
		}
		lines = append(lines, strings.TrimSpace(line+" "+m.DeadLetterReason))
		if m.ID != full.ID && m.ID != large.ID {
			assert.Equal(r.t, "body of "+m.ID, string(m.Body))
		}
	}
	return slices.Sorted(slices.Values(lines))
}

func (r *rig) find(entity, id string) *client.Stored {
	r.t.Helper()
	all := r.peek(entity)
	at := slices.IndexFunc(all, func(m *client.Stored) bool { return m.ID == id })
	require.NotEqual(r.t, -1, at, id)
	return all[at]
}

// checkContents finds all that [rig.populate] and [rig.interrupt] have stored.
func (r *rig) checkContents() {
	t := r.t
	for entity, want := range map[string][]string{
		"orders": {
			"abandoned deliveries=1", "committed", "deferred deferred", "full", "imported deliveries=3", "large",
			"retrying retrying deliveries=1", "scheduled scheduled",
		},
		"sessions": {"in-session"}, "ordered": {"a1", "a2", "b1"}, "narrow": {"forwarded"}, "redriven": {"r1"},
		"events/subscriptions/all": {"a1", "b1", "c1"}, "events/subscriptions/some": {"a1", "b1"},
		"resized": slices.Sorted(slices.Values(slices.Concat(before, after))),
		"moved":   {"m1"}, "moving": {"m1", "m2"}, "owned": {"o1"},
	} {
		assert.Equal(t, want, r.list(entity), entity)
	}
	assert.Equal(t, []string{"dead deliveries=1 unpaid"}, r.list("orders", client.DeadLetters()))
	assert.Equal(t, []string{"r2 deliveries=1 late"}, r.list("redriven", client.DeadLetters()))
	assert.Equal(t, []string{"refused MessagingEntityDisabled"}, r.list("astray", client.TransferDeadLetters()))
	_, err := r.Queues().Get(r.ctx, "deleted")
	assert.ErrorIs(t, err, client.ErrNotFound)

	found, want := r.find("orders", full.ID), *full
	assert.WithinDuration(t, written, found.EnqueuedAt, 0)
	assert.WithinDuration(t, written.Add(full.TimeToLive), found.ExpiresAt, 0)
	assert.Len(t, found.Properties, len(want.Properties))
	for name, value := range want.Properties {
		assert.Equal(t, value.GetKind(), found.Properties[name].GetKind(), name)
	}
	found.Properties, want.Properties = nil, nil
	assert.Equal(t, want, found.Message)
	assert.True(t, bytes.Equal(large.Body, r.find("orders", large.ID).Body))
	assert.Contains(t, r.find("orders", "abandoned").Properties, "tries")
	assert.Contains(t, r.find("events/subscriptions/some", "a1").Properties, "seen")
	assert.Equal(t, "step 2", string(must(r.PeekSessionState(r.ctx, "sessions", "cust-9"))(r)))
	assert.Equal(t, "kept", r.get("orders").Settings.GetMetadata())
	assert.Equal(t, []client.Right{client.RightSend}, must(r.Keys("orders").Get(r.ctx, "till"))(r).Rights)

	assert.True(t, r.send("orders", named("completed")...)[0].Duplicate)
	assert.Empty(t, must(r.Receiver("owned").Fetch(r.ctx, 1, 0))(r), "its fragment has an owner")
	assert.Len(t, must(r.Receiver("ordered").Fetch(r.ctx, 3, 0))(r), 2, "one of each key")
	r.send("events", named("a2", "c2")...)
	assert.Equal(t, []string{"a1", "a2", "b1"}, r.list("events/subscriptions/some"))
}

// checkResumes sees all that was under way through to its end.
func (r *rig) checkResumes() {
	t := r.t
	assert.EqualValues(t, 1, r.get("relay").Counts.Transfer)
	r.settle("narrow", client.Complete)
	r.await("the outbox is delivered", func() bool { return r.get("relay").Counts.Transfer == 0 })
	assert.Equal(t, []string{"in-outbox"}, r.list("narrow"))

	r.await("the move ends", func() bool { return len(must(r.Moves().List(r.ctx, ""))(r)) == 0 })
	assert.Equal(t, []string{"m1", "m2"}, r.list("moving"))

	require.NotNil(t, r.get("resized").Handover)
	var order []string
	for receiver := r.Receiver("resized"); len(order) < len(before)+len(after); {
		m := must(receiver.Fetch(r.ctx, 1, patience))(r)[0]
		order = append(order, m.ID)
		r.check(m.Complete(r.ctx))
	}
	for i := range before {
		assert.Less(t, slices.Index(order, before[i]), slices.Index(order, after[i]))
	}
	r.await("the resize ends", func() bool { return r.get("resized").Handover == nil })

	postponed := r.get("wide").Counts.Scheduled
	assert.Positive(t, postponed)
	r.clock.Advance(2 * time.Minute)
	r.check(r.node.FireTimers(r.ctx))
	assert.Equal(t, postponed, r.get("wide/subscriptions/padded").Counts.Active)
	assert.Subset(t, r.list("orders"), []string{"retrying deliveries=1", "scheduled"})
	assert.Len(t, must(r.Receiver("owned").Fetch(r.ctx, 1, patience))(r), 1)
	r.await("the redrive ends", func() bool {
		r.clock.Advance(100 * time.Millisecond)
		return must(r.GetRedrive(r.ctx, "redriven"))(r).State == client.RedriveDone
	})
	assert.Equal(t, []string{"r1", "r2"}, r.list("redriven"))
}
