//go:build !race

package limits

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

func body(size int) []byte { return bytes.Repeat([]byte("0123456789a"), size/11+1)[:size] }

// sending tries a message, which must come back as it went.
func sending(message func(size int) *client.Message, settings ...client.Setting) func(*rig) try {
	return func(r *rig) try {
		sender := r.Queue("q", settings...)
		return func(size int) error {
			m := message(size)
			sent, err := sender.Send(r.ctx, m)
			if m.ID = sent.ID; err == nil {
				assert.True(r.t, assert.ObjectsAreEqual(*m, r.fetch("q").Message))
			}
			return err
		}
	}
}

func withBody(size int) *client.Message { return &client.Message{Body: body(size)} }

// withRest has so many bytes besides its body.
func withRest(size, bodySize int) *client.Message {
	m := &client.Message{ID: "m", Body: body(bodySize)}
	m.Subject = padding(size, func(pad string) int { return (&api.Message{Id: m.ID, Body: m.Body, Subject: pad}).SizeVT() - bodySize })
	return m
}

// sendingMany tries a batch or transaction, all of which must be stored.
func sendingMany(send func(r *rig, size int) (messages int, _ error)) func(*rig) try {
	return func(r *rig) try {
		r.Queue("q", client.MaxMessageSize(100*mib))
		return func(size int) error {
			messages, err := send(r, size)
			if err == nil {
				assert.EqualValues(r.t, messages, r.counts("q").Active)
			}
			return err
		}
	}
}

// pair is two messages whose encodings have a size together.
func pair(size int) []*api.Message {
	first := &api.Message{Id: "a"}
	pad := padding(size-first.SizeVT(), func(pad string) int { return (&api.Message{Id: "b", Body: []byte(pad)}).SizeVT() })
	return []*api.Message{first, {Id: "b", Body: []byte(pad)}}
}

// onLocked tries something with a message that is locked, and that a refusal must leave so.
func onLocked(do func(r *rig, m *client.Received, size int) error) func(*rig) try {
	return func(r *rig) try {
		must(r.Queue("q").Send(r.ctx, &client.Message{}))(r)
		m := r.fetch("q")
		return func(size int) error { return do(r, m, size) }
	}
}

func replacing(settings ...client.Setting) func(*rig) try {
	return func(r *rig) try {
		sent := must(r.Queue("q", settings...).Send(r.ctx, &client.Message{}))(r)
		require.NoError(r.t, r.fetch("q").DeadLetter(r.ctx, "", ""))
		return func(size int) error {
			_, err := r.Fix(r.ctx, "q", sent.Sequence, client.FixResend(withBody(size)), client.DeadLetters())
			if err == nil {
				assert.True(r.t, bytes.Equal(body(size), r.fetch("q").Body))
			}
			return err
		}
	}
}

func settingState(settings ...client.Setting) func(*rig) try {
	return func(r *rig) try {
		r.Queue("q", append(settings, client.Sessions())...)
		session := must(r.AcceptSession(r.ctx, "q", "s"))(r)
		require.NoError(r.t, session.SetState(r.ctx, []byte("kept")))
		return func(size int) error {
			want, err := body(size), session.SetState(r.ctx, body(size))
			if err != nil {
				want = []byte("kept")
			}
			assert.True(r.t, bytes.Equal(want, must(session.State(r.ctx))(r)))
			return err
		}
	}
}

// selecting tries a selection that takes the one message.
func selecting(selection func(size int) client.Selection) func(*rig) try {
	return func(r *rig) try {
		must(r.Queue("q").Send(r.ctx, withBody(8*kib)))(r)
		return func(size int) error {
			counted, err := r.Count(r.ctx, "q", selection(size))
			if err == nil {
				assert.EqualValues(r.t, 1, counted.Scan.Matched)
			}
			return err
		}
	}
}

func TestMessages(t *testing.T) {
	t.Parallel()
	large, invalid := api.ErrTooLarge, api.ErrInvalidArgument
	run(t, []limit{
		{"body by default", mib, large, "1.0 MiB", sending(withBody)},
		{"body by the least setting", kib, large, "1.0 KiB", sending(withBody, client.MaxMessageSize(kib))},
		{"the rest, with a full body", 64 * kib, large, "64 KiB", sending(func(n int) *client.Message { return withRest(n, mib) })},
		{"id", 128, invalid, "128", sending(func(n int) *client.Message { return &client.Message{ID: chars(n)} }, client.Fragments(2))},
		{"key", 128, invalid, "128", sending(func(n int) *client.Message { return &client.Message{PartitionKey: chars(n)} }, client.Fragments(2))},
		{"session id", 128, invalid, "128", sending(func(n int) *client.Message { return &client.Message{SessionID: chars(n)} })},
		{"accepted session's id", 128, invalid, "128", func(r *rig) try {
			r.Queue("q", client.Sessions())
			return func(n int) error { return errOf(r.AcceptSession(r.ctx, "q", chars(n))) }
		}},
		{"dead letter's reason", 4096, invalid, "4096", onLocked(func(r *rig, m *client.Received, n int) error {
			err := m.DeadLetter(r.ctx, chars(n), "")
			if err == nil {
				assert.Equal(r.t, chars(n), r.fetch("q", client.DeadLetters()).DeadLetterReason)
			}
			return err
		})},
		{"dead letter's description", 4096, invalid, "4096", onLocked(func(r *rig, m *client.Received, n int) error {
			err := m.DeadLetter(r.ctx, "", chars(n))
			if err == nil {
				assert.Equal(r.t, chars(n), r.fetch("q", client.DeadLetters()).DeadLetterDescription)
			}
			return err
		})},
		{"messages of a batch, by the SDK", 10_000, large, "10000", sendingMany(func(r *rig, n int) (int, error) {
			return n, errOf(r.Sender("q").SendBatch(r.ctx, slices.Repeat([]*client.Message{{}}, n)))
		})},
		{"messages of a batch, by gRPC", 10_000, large, "10000", sendingMany(func(r *rig, n int) (int, error) {
			return n, errOf(r.messaging.Send(r.ctx, &api.SendRequest{Entity: "q", Messages: slices.Repeat([]*api.Message{{}}, n)}))
		})},
		{"messages of an import", 10_000, large, "10000", sendingMany(func(r *rig, n int) (int, error) {
			return n, errOf(r.Importer().Import(r.ctx, "q", slices.Repeat([]*client.Stored{{State: client.StateActive}}, n)))
		})},
		{"bytes of a batch, by the SDK", 16 * mib, large, "16 MiB", sendingMany(func(r *rig, n int) (int, error) {
			both := pair(n)
			return 2, errOf(r.Sender("q").SendBatch(r.ctx, []*client.Message{new(client.MessageOf(both[0])), new(client.MessageOf(both[1]))}))
		})},
		{"bytes of a batch, by gRPC", 16 * mib, large, "16 MiB", sendingMany(func(r *rig, n int) (int, error) {
			return 2, errOf(r.messaging.Send(r.ctx, &api.SendRequest{Entity: "q", Messages: pair(n)}))
		})},
		{"tokens of a batch", 10_000, large, "10000", func(r *rig) try {
			must(r.Queue("q").SendBatch(r.ctx, slices.Repeat([]*client.Message{{}}, 10_000)))(r)
			var all []*api.Settlement
			for len(all) < 10_000 {
				for _, d := range must(r.messaging.Receive(r.ctx, &api.ReceiveRequest{Entity: "q", MaxMessages: 10_000}))(r).Deliveries {
					all = append(all, &api.Settlement{LockToken: d.LockToken, Action: api.Action_ACTION_COMPLETE})
				}
			}
			return func(n int) error {
				_, err := r.messaging.Settle(r.ctx, &api.SettleRequest{Entity: "q", Settlements: slices.Repeat(all, 10)[:n]})
				if err == nil {
					assert.Zero(r.t, r.counts("q").Bytes)
				}
				return err
			}
		}},
		{"sends of a transaction", 10_000, large, "10000", sendingMany(func(r *rig, n int) (int, error) {
			return n, errOf(r.Begin("q").Send(slices.Repeat([]*client.Message{{}}, n)...).Commit(r.ctx))
		})},
		{"bytes of a transaction", 8 * mib, large, "8.0 MiB", sendingMany(func(r *rig, n int) (int, error) {
			pad := padding(n, func(pad string) int { return (&api.Work{Sends: []*api.Message{{Id: "m", Body: []byte(pad)}}}).SizeVT() })
			return 1, errOf(r.Begin("q").Send(&client.Message{ID: "m", Body: []byte(pad)}).Commit(r.ctx))
		})},
		{"replacement by default", mib, large, "MiB", replacing()},
		{"replacement at most", 8 * mib, large, "8.0 MiB", replacing(client.MaxMessageSize(100 * mib))},
		{"state by default", mib, large, "1.0 MiB", settingState()},
		{"state at most", 8 * mib, large, "8.0 MiB", settingState(client.MaxMessageSize(100 * mib))},
		{"text to find", 4 * kib, large, "4.0 KiB", selecting(func(n int) client.Selection { return client.Selection{BodyContains: body(n)} })},
		{"numbers of a selection", 10_000, large, "10000", selecting(func(n int) (s client.Selection) {
			for i := range uint64(n) {
				s.Sequences = append(s.Sequences, i+1)
			}
			return s
		})},
	})
}

func TestLargestMessage(t *testing.T) {
	onlyIfLong(t)
	withFullRest := func(n int) *client.Message { return withRest(64*kib, n) }
	run(t, []limit{{"body and rest", 100 * mib, api.ErrTooLarge, "100 MiB", sending(withFullRest, client.MaxMessageSize(100*mib))}})
}

func TestAResponseEndsWithTheMessageThatPassesItsSize(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	must(r.Queue("q").SendBatch(r.ctx, slices.Repeat([]*client.Message{withBody(500 * kib)}, 4)))(r)
	assert.Len(t, must(r.Peek(r.ctx, "q", nil, 10))(r).Messages, 3)
	assert.Len(t, must(r.messaging.Receive(r.ctx, &api.ReceiveRequest{Entity: "q", MaxMessages: 10}))(r).Deliveries, 3)
}

// The usual are 16 fragments, 10 subscriptions, a filter of 1 KiB, and a message of 256 KiB with 20 properties.
// Other usual sizes are a tenth of a limit, or less.
func TestTenTimesTheUsualSizesAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	m, filter := &client.Message{Body: body(2560 * kib), Properties: client.Properties{}}, "TRUE"
	for i := range int64(200) {
		name := fmt.Sprint(letters(40), i)
		m.Properties[name], filter = client.ValueOf(i), fmt.Sprintf("%s AND %s = %d", filter, name, i)
	}
	sender := r.Topic("t", client.Fragments(160), client.MaxMessageSize(len(m.Body)))
	for i := range 99 {
		r.Subscription("t", fmt.Sprint("s", i))
	}
	selective := r.Subscription("t", "selective", client.Rules(client.SQLRule("all", filter)))
	must(sender.Send(r.ctx, m))(r)
	assert.EqualValues(t, 100, r.counts("t").Active)
	received := r.fetch(selective)
	assert.True(t, bytes.Equal(m.Body, received.Body))
	assert.Len(t, received.Properties, len(m.Properties))
}
