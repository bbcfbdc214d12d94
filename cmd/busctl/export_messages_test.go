package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/busdtest"
	"github.com/busd/busd/client"
	"github.com/busd/busd/server"
)

func fileOf(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func sendAll(t *testing.T, to *client.Sender, messages ...*client.Message) {
	for _, m := range messages {
		_, err := to.Send(t.Context(), m)
		require.NoError(t, err)
	}
}

// requireSameMessages compares all but what an import sets anew, and the order within each session.
func requireSameMessages(t *testing.T, want, got []*client.Stored) {
	t.Helper()
	require.Len(t, got, len(want))
	for _, list := range [][]*client.Stored{want, got} {
		slices.SortStableFunc(list, func(a, b *client.Stored) int { return cmp.Compare(a.SessionID, b.SessionID) })
	}
	for i := range want {
		w, g := *want[i], *got[i]
		require.Len(t, g.Properties, len(w.Properties))
		for name, value := range w.Properties {
			require.Equal(t, wireBytes(t, value), wireBytes(t, g.Properties[name]), name)
		}
		require.Equal(t, w.ExpiresAt.IsZero(), g.ExpiresAt.IsZero())
		w.EnqueuedSequence, w.Sequence, w.EnqueuedAt, w.ExpiresAt = w.Sequence, g.Sequence, g.EnqueuedAt, g.ExpiresAt
		w.Properties, g.Properties = nil, nil
		require.Equal(t, w, g)
	}
}

func TestAnImportHasAllThatWasExported(t *testing.T) {
	ctx, b := t.Context(), busdtest.Start(t)
	sender := b.Queue("from", client.Fragments(3), client.Sessions())
	rich := &client.Message{
		ID: "rich", SessionID: "a", PartitionKey: "a", CorrelationID: "c", Subject: "s\x1b", To: "t", ReplyTo: "r", ReplyToSessionID: "rs",
		ContentType: "x/y", Body: []byte{0xff, 0}, TimeToLive: 24*time.Hour + 1, ScheduledAt: time.Unix(60, 5).UTC(),
		BodyForm: api.BodyForm_BODY_FORM_AMQP_BINARY, AMQP: []byte{0, 0x53, 0x72, 0xc1, 1, 0}, Properties: everyKind,
	}
	sendAll(t, sender, rich, &client.Message{ID: "later", SessionID: "z", ScheduledAt: b.Now().Add(2 * time.Hour)})
	for i := range 30 { // all with one id, which the target would take for duplicates
		sendAll(t, sender, &client.Message{ID: "same", SessionID: fmt.Sprint("s", i%3), Body: fmt.Append(nil, i)})
	}
	for id, outcomes := range map[string][]client.Outcome{
		"s0": {client.DeadLetter("one", "why"), client.DeadLetter("two", ""), client.Defer, client.Abandon},
		"s1": {client.Defer, client.RetryAfter(time.Hour)},
	} {
		session, err := b.AcceptSession(ctx, "from", id) // and still held, during the export
		require.NoError(t, err)
		require.NoError(t, session.SetState(ctx, map[string][]byte{"s0": {0xfe}, "s1": {}}[id]))
		for _, outcome := range outcomes {
			fetched, err := session.Fetch(ctx, 1, 0)
			require.NoError(t, err)
			require.NoError(t, fetched[0].Settle(ctx, outcome))
		}
	}

	file := filepath.Join(t.TempDir(), "export.jsonl")
	assert.Contains(t, mustRunOn(t, b, "export-messages", "from", file), "30 messages, 2 dead letters and 2 session states")
	_, _, err := runOn(t, b, "export-messages", "from", file)
	require.ErrorContains(t, err, "exists")
	b.Queue("to", client.Fragments(5), client.Sessions(), client.DedupWindow(time.Hour))
	assert.Contains(t, mustRunOn(t, b, "import-messages", "to", file), "30 messages, 2 dead letters and 2 session states")

	requireSameMessages(t, b.Messages("from"), b.Messages("to"))
	requireSameMessages(t, b.Messages("from", client.DeadLetters()), b.Messages("to", client.DeadLetters()))
	for id, want := range map[string][]byte{"s0": {0xfe}, "s1": {}, "s2": nil} {
		state, err := b.PeekSessionState(ctx, "to", id)
		require.NoError(t, err)
		assert.Equal(t, want, state, id)
	}

	// They also behave as they did: a retry holds its session back, and a deferred message comes by its number.
	next := func(session *client.Session) (bodies []string) {
		fetched, err := session.Fetch(ctx, 2, 0)
		require.NoError(t, err)
		for _, m := range fetched {
			bodies = append(bodies, fmt.Sprintf("%s×%d", m.Body, m.DeliveryCount))
		}
		return bodies
	}
	first := func(session string) *client.Stored {
		page, err := b.PeekSession(ctx, "to", session, nil, 1)
		require.NoError(t, err)
		return page.Messages[0]
	}
	s1, err := b.AcceptSession(ctx, "to", "s1")
	require.NoError(t, err)
	assert.Empty(t, next(s1))
	deferred, err := s1.ReceiveDeferred(ctx, first("s1").Sequence)
	require.NoError(t, err)
	require.NoError(t, deferred[0].Complete(ctx))
	b.Advance(2 * time.Hour)
	s1, err = b.AcceptSession(ctx, "to", "s1")
	require.NoError(t, err)
	assert.Equal(t, []string{"4×2", "7×1"}, next(s1))
	assert.Equal(t, client.StateActive, first("z").State)
}

func TestEachSubscriptionGetsOnlyItsOwn(t *testing.T) {
	b := busdtest.Start(t)
	for _, topic := range []string{"from", "to"} {
		b.Topic(topic, client.Fragments(2))
		b.Subscription(topic, "a")
		b.Subscription(topic, "b")
	}
	sendAll(t, b.Sender("from"), &client.Message{ID: "1", PartitionKey: "k"}, &client.Message{ID: "2", PartitionKey: "k"},
		&client.Message{ID: "3", ScheduledAt: b.Now().Add(time.Hour)})
	mustRunOn(t, b, "receive", "from/subscriptions/a", "--settle", "dead-letter")

	file := fileOf(t, mustRunOn(t, b, "export-messages", "from"))
	mustRunOn(t, b, "import-messages", "to", file)
	for _, below := range []string{"", "/subscriptions/a", "/subscriptions/b"} {
		requireSameMessages(t, b.Messages("from"+below), b.Messages("to"+below))
		requireSameMessages(t, b.Messages("from"+below, client.DeadLetters()), b.Messages("to"+below, client.DeadLetters()))
	}
	assert.Len(t, b.Messages("to/subscriptions/b"), 2)
	assert.Equal(t, 1, strings.Count(mustRunOn(t, b, "export-messages", "to", "--dlq"), "\n"))

	mustRunOn(t, b, "import-messages", "to", fileOf(t, `{"id":"sent-via","subqueue":"transfer_dead_letter"}`))
	assert.Contains(t, mustRunOn(t, b, "export-messages", "to", "--transfer-dlq"), "sent-via")

	b.Queue("q")
	_, _, err := runOn(t, b, "import-messages", "q", file)
	assert.ErrorContains(t, err, "is not a topic")
	assert.Empty(t, b.Messages("q"))
}

func TestAnImportKeepsASendersChoiceOfFragment(t *testing.T) {
	b := busdtest.Start(t)
	chosen := client.PartitionBy(client.SenderChooses)
	sendAll(t, b.Queue("from", client.Fragments(8), chosen),
		&client.Message{PartitionKey: "a", ToFragment: new(uint32(3))}, &client.Message{PartitionKey: "b", ToFragment: new(uint32(7))})
	b.Queue("to", client.Fragments(4), chosen)
	_, stderr, err := runOn(t, b, "import-messages", "to", fileOf(t, mustRunOn(t, b, "export-messages", "from")))
	assert.ErrorContains(t, err, "1 line refused")
	assert.Contains(t, stderr, "must name its fragment")
	assert.Equal(t, 3, b.Messages("to")[0].Fragment())
}

func TestAnImportNamesWhatItCannotStore(t *testing.T) {
	b := busdtest.Start(t)
	b.Queue("q", client.Sessions())
	const good = `{"session":"s"}` + "\n"
	for line, cause := range map[string]string{
		`{"session":`:                       "not valid JSON",
		`{"state":"locked"}`:                "none of active",
		`{"subqueue":"dlq"}`:                "none of main",
		`{"dead_letter_reason":"x"}`:        "no subqueue",
		`{"delivery_count":-1}`:             "whole number",
		`{"session_state":{"session":"s"}}`: "either state or",
		`{"session_state":{"session":"s","state":""},"body":""}`: "cannot be a message",
	} {
		_, _, err := runOn(t, b, "import-messages", "q", fileOf(t, good+line))
		assert.Regexp(t, "nothing was imported: line 2: .*"+cause, err)
	}
	require.Empty(t, b.Messages("q"))

	mustRunOn(t, b, "session", "state", "set", "q", "s", "mine")
	_, stderr, err := runOn(t, b, "import-messages", "q", fileOf(t, "\ufeff{}\r\n\r\n"+good+"\ufeff"+`{"session_state":{"session":"s","state":"other"}}`))
	assert.ErrorContains(t, err, "2 lines refused")
	assert.Regexp(t, "line 1: .*needs a session id\n.*line 4: .*another state", stderr)
	assert.Len(t, b.Messages("q"), 1)
	assert.Equal(t, "mine\n", mustRunOn(t, b, "session", "state", "get", "q", "s"))
}

func TestAnImportStoresNothingAfterABatchThatFails(t *testing.T) {
	b := busdtest.Start(t)
	b.Topic("t")
	mustRunOn(t, b, "subscription", "create", "t", "s")
	const good = `{"subscription":"s"}` + "\n"
	_, _, err := runOn(t, b, "import-messages", "t", fileOf(t, good+`{"subscription":"gone"}`+"\n"+good+"{}"))
	assert.Regexp(t, "stopped with 1 message, .*nothing is stored from line 2 on", err)
	assert.Len(t, b.Messages("t/subscriptions/s"), 1)
}

func TestAnExportFailsWhileAFragmentIsDown(t *testing.T) {
	b := busdtest.Start(t, func(c *server.Config) { c.Stores = 2 })
	b.Queue("q", client.Fragments(2))
	_, err := b.SetStoreEnabled(t.Context(), 1, false)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "export.jsonl")
	_, _, err = runOn(t, b, "export-messages", "q", file)
	assert.ErrorContains(t, err, "would not be whole")
	assert.NoFileExists(t, file)
}

func TestAnEmptySessionIDIsKept(t *testing.T) {
	b := busdtest.Start(t)
	sendAll(t, b.Queue("from", client.Sessions(), client.Fragments(4)), &client.Message{EmptySession: true})
	b.Queue("to", client.Sessions())
	mustRunOn(t, b, "import-messages", "to", fileOf(t, mustRunOn(t, b, "export-messages", "from")))
	mustRunOn(t, b, "message", "resend", "to", "1", "--body", "edited", "--yes")
	assert.Regexp(t, `"empty_session":true.*"edited"`, mustRunOn(t, b, "peek", "to", "--json"))
}

func TestImportedTransferDeadLettersAreLikeAnyOthers(t *testing.T) {
	b := busdtest.Start(t)
	b.Queue("q")
	b.Queue("right")
	mustRunOn(t, b, "import-messages", "q", fileOf(t, `{"id":"via","sequence":"7","subqueue":"transfer_dead_letter"}
		{"id":"forwarded","sequence":"8","enqueued_sequence":"3","subqueue":"transfer_dead_letter"}`))
	assert.Contains(t, mustRunOn(t, b, "count", "q", "--transfer-dlq"), "2 messages")
	awaitDead := func(want ...string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			var ids []string
			for _, m := range b.Messages("q", client.TransferDeadLetters()) {
				ids = append(ids, m.ID)
			}
			assert.Equal(t, want, ids)
		}, time.Minute, time.Millisecond)
	}

	// One that was only sent via the queue is not for its receivers, and has no target to go on to.
	_, _, err := runOn(t, b, "dlq", "redrive", "q", "--transfer-dlq", "--yes")
	require.ErrorContains(t, err, "not all were moved")
	awaitDead("via")
	require.Len(t, b.Messages("q"), 1)
	assert.Equal(t, "forwarded", b.Messages("q")[0].ID)
	mustRunOn(t, b, "dlq", "redrive", "q", "--transfer-dlq", "--to", "right", "--yes")
	assert.Len(t, b.Messages("right"), 1)
}

// A busySender has sent another message whenever it is written to.
type busySender struct {
	strings.Builder
	send func()
}

func (s *busySender) Write(text []byte) (int, error) {
	s.send()
	return s.Builder.Write(text)
}

func TestAnExportEndsThoughSendsGoOn(t *testing.T) {
	b := busdtest.Start(t)
	sender := b.Queue("q")
	sendAll(t, sender, &client.Message{ID: "first"})
	root, err := b.Entities().Get(t.Context(), "q")
	require.NoError(t, err)
	b.Advance(time.Hour)
	sent := 0
	to := &busySender{send: func() {
		sent++
		require.Less(t, sent, 10, "it chases the sender")
		sendAll(t, sender, &client.Message{})
	}}
	require.NoError(t, (&export{client: b.Client, to: to, bar: &progress{}}).all(t.Context(), root, []subqueue{mainQueue}))
	assert.Contains(t, to.String(), `"first"`)
}
