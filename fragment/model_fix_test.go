package fragment

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

// anySelection also gives what the selection means.
func (m *model) anySelection() (*api.Selection, func(*modelMessage) bool) {
	switch n, session, text := int64(m.random.IntN(100)), m.sessionAmong(4), []byte{byte(m.random.Int())}; m.random.IntN(7) {
	case 0:
		return &api.Selection{Where: fmt.Sprint("n < ", n)}, func(x *modelMessage) bool { return x.sent.Properties["n"].GetInt64() < n }
	case 1:
		return &api.Selection{Where: "mark > 0 OR sys.DeliveryCount = 2"}, func(x *modelMessage) bool { return x.mark > 0 || x.deliveries == 2 }
	case 2:
		return &api.Selection{SessionId: &session}, func(x *modelMessage) bool { return x.sent.SessionId != nil && *x.sent.SessionId == session }
	case 3:
		return &api.Selection{DeadLetterReason: new("A")}, func(x *modelMessage) bool { return x.reason == "A" }
	case 4:
		return &api.Selection{BodyContains: text, States: []api.MessageState{api.MessageState_MESSAGE_STATE_ACTIVE}},
			func(x *modelMessage) bool { return bytes.Contains(x.sent.Body, text) && !x.deferred && x.due == 0 }
	default:
		return nil, func(*modelMessage) bool { return true }
	}
}

func (m *model) find(c *modelConsumer) {
	kind := m.anyKind()
	selection, matches := m.anySelection()
	found, totals, _ := m.searchAll(c.id, c.list(kind), m.queryOf(selection), m.size())
	m.expect(c.where(func(x *modelMessage) bool { return x.kind == kind && matches(x) }), m.loadAll(found))
	require.Len(m.t, c.where(func(x *modelMessage) bool { return x.kind == kind }), int(totals.Scan.Scanned))
}

// putBack takes a message out, and delivers it anew.
func (m *model) putBack(c *modelConsumer, x *modelMessage) {
	again := &modelMessage{sent: x.sent, counter: m.number(), mark: x.mark}
	if x.kind == DeadLetters { // its own time to live no longer counts
		again.sent = x.sent.CloneVT()
		again.sent.TimeToLive = nil
	}
	if x.kind = removed; c.Settings.GetSessions() && x.sent.SessionId == nil {
		again.counter = m.number()
		again.deadLetter(ReasonNoSession)
		c.messages = append(c.messages, again)
	} else {
		m.deliver(c, again)
	}
}

// redrive goes as far as the first dead letter that is locked.
func (m *model) redrive(c *modelConsumer) {
	selection, matches := m.anySelection()
	want := c.where(func(x *modelMessage) bool { return x.kind == DeadLetters && matches(x) })
	held := slices.IndexFunc(want, (*modelMessage).locked)
	require.Nil(m.t, m.startRedrive(c.site, DeadLetters, selection, 0, 0))
	task := m.driveOn(c.site)
	require.Len(m.t, want, int(task.Total))
	if require.Equal(m.t, held >= 0, task.Waiting != ""); held >= 0 {
		want = want[:held]
		require.Nil(m.t, m.SetRedrive(c.id, c.consumer, nil))
	}
	require.Len(m.t, want, int(task.Moved))
	for _, x := range want {
		m.putBack(c, x)
	}
	c.tidy()
}

func (m *model) fixOne(c *modelConsumer) {
	fix := pick(m, []api.Fix{api.Fix_FIX_DELETE, api.Fix_FIX_DEAD_LETTER, api.Fix_FIX_UNDEFER, api.Fix_FIX_RUN_NOW})
	fit := c.where(func(x *modelMessage) bool {
		return fix == api.Fix_FIX_DELETE || fix == api.Fix_FIX_DEAD_LETTER && x.kind == Main ||
			fix == api.Fix_FIX_UNDEFER && x.deferred || fix == api.Fix_FIX_RUN_NOW && x.due != 0
	})
	if len(fit) == 0 {
		return
	}
	x, force := pick(m, fit[:min(len(fit), 50)]), m.chance(2)
	_, err := m.Fix(c.id, c.list(x.kind), Fixing{FixMessageRequest: &api.FixMessageRequest{Sequence: x.counter, Fix: fix, Force: force, DeadLetterReason: "A"}})
	if require.Equal(m.t, x.locked() && !force, err != nil); err != nil {
		return
	}
	if x.locked() {
		m.unlock(c, x, release)
	}
	switch fix {
	case api.Fix_FIX_DELETE:
		x.kind = removed
	case api.Fix_FIX_DEAD_LETTER:
		x.deliveries++
		x.deadLetter("A")
	case api.Fix_FIX_UNDEFER:
		m.putBack(c, x)
	default:
		x.due = 0
	}
	c.tidy()
}
