package fragment

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/dedup"
)

// compose makes a batch, stores it in the model, and returns the outcomes to expect.
// The messages of some batches are alike, and those of others are not.
func (m *model) compose(n int) (b *Batch, want []Outcome) {
	b = &Batch{Fragment: m.root.id}
	sessions, timed := pick(m, []int{1, 4, 12, 3000}), pick(m, []int{1, 4, 1 << 30, 1 << 30})
	for range n {
		sent := &api.Message{Id: fmt.Sprint("m", m.random.IntN(20_000)), Properties: map[string]*api.Value{"n": integer(m.random.IntN(100))}}
		if !m.chance(100) {
			sent.SessionId = new(m.sessionAmong(sessions))
		}
		if m.chance(timed) {
			sent.TimeToLive = seconds(1 + m.random.IntN(40))
		}
		if m.chance(timed + 1) {
			sent.ScheduledAt = timestamppb.New(m.clock.Now().Add(seconds(m.random.IntN(30) - 2).AsDuration()))
		}
		m.add(b, sent, m.random.IntN(1<<m.random.IntN(12)))
		b.Identities, b.Hashes = append(b.Identities, dedup.Identity(sent.Id, sent.Id)), append(b.Hashes, 0)
		if key, keyed := sent.RoutingKey(); keyed {
			b.Hashes[len(b.Hashes)-1] = api.KeyHash(key)
		}
		first, seen := m.firsts[sent.Id]
		duplicate := seen && m.now()-first.at < modelWindow.Microseconds()
		if !duplicate {
			first = modelFirst{api.Sequence(modelFragment, m.counter+1), m.now()}
			m.firsts[sent.Id] = first
			m.enqueue(sent)
		}
		want = append(want, Outcome{Sequence: first.sequence, Duplicate: duplicate})
	}
	return b, want
}

func (m *model) sessionAmong(n int) string {
	if i := m.random.IntN(n); i > 0 {
		return fmt.Sprint("s", i)
	}
	return ""
}

func (m *model) send(*modelConsumer) {
	b, want := m.compose(m.size())
	got, err := m.append(b)
	require.Nil(m.t, err)
	require.Equal(m.t, want, got)
}

func (m *model) anyKind() Kind { return pick(m, []Kind{Main, Main, Main, DeadLetters}) }

func (m *model) receive(c *modelConsumer) {
	kind, n := m.anyKind(), m.size()
	if kind == Main && c.Settings.GetSessions() {
		m.receiveFromSession(c, n)
		return
	}
	want, got := c.receivable(kind), m.take(c.id, c.list(kind), n)
	if c.ordered(kind) {
		m.lockAll(m.inOrderOf(got, want, n), got, nil)
	} else {
		m.lockAll(want[:min(n, len(want))], got, nil)
	}
	if len(want) <= n {
		m.awaited.Store(listID{c.id, c.list(kind)}, true)
	}
}

func (m *model) lockAll(want []*modelMessage, got []*api.Delivery, h *modelHold) {
	m.expect(want, got)
	for i, x := range want {
		if x.token, x.hold = Token(got[i].LockToken), h; h == nil {
			x.until = m.now() + modelLock.Microseconds()
		}
	}
}

// deliverable gives each session's ready messages, up to the first that waits to be retried.
func (c *modelConsumer) deliverable() map[string][]*modelMessage {
	sessions, stalled := map[string][]*modelMessage{}, map[string]bool{}
	for _, x := range c.where(func(x *modelMessage) bool { return x.kind == Main }) {
		id := *x.sent.SessionId
		if stalled[id] = stalled[id] || x.due != 0; x.ready() && !stalled[id] {
			sessions[id] = append(sessions[id], x)
		}
	}
	return sessions
}

func (c *modelConsumer) unheld() map[string][]*modelMessage {
	waiting := c.deliverable()
	for _, h := range c.holds {
		delete(waiting, h.session)
	}
	return waiting
}

// checkAnnouncements requires that no receiver would still be waiting when there is something for it.
func (m *model) checkAnnouncements() {
	for _, c := range m.consumers {
		for _, kind := range []Kind{Main, DeadLetters} {
			switch _, awaited := m.awaited.Load(listID{c.id, c.list(kind)}); {
			case !awaited:
			case kind == Main && c.Settings.GetSessions():
				require.Empty(m.t, c.unheld(), "sessions were not announced")
			default:
				require.Empty(m.t, c.receivable(kind), "messages were not announced")
			}
		}
	}
}

func (m *model) receiveFromSession(c *modelConsumer, n int) {
	if len(c.holds) == 0 {
		m.accept(c)
		return
	}
	h, haul := pick(m, c.holds), newHaul()
	h.oneByOne = m.chance(2)
	err := m.TakeFromSession(c.id.Entity, c.consumer, h.token, n, h.oneByOne, haul)
	require.Nil(m.t, err)
	want := c.deliverable()[h.session]
	m.lockAll(want[:min(n, len(want))], m.loadAll(haul.Found), h)
}

func (m *model) accept(c *modelConsumer) {
	if !c.Settings.GetSessions() {
		return
	}
	if m.chance(2) {
		m.acceptNext(c)
		return
	}
	name := m.sessionAmong(4)
	granted, err := m.AcceptSession(c.id, c.consumer, name, "")
	require.Equal(m.t, slices.ContainsFunc(c.holds, func(h *modelHold) bool { return h.session == name }), err != nil)
	if granted != nil {
		m.noteHold(c, granted)
	}
}

func (m *model) acceptNext(c *modelConsumer) {
	waiting, haul := c.unheld(), &SessionHaul{Haul: *newHaul(), Sessions: pick(m, []int{1, 2, 5}), Each: pick(m, []int{0, 1, 3})}
	more, err := m.AcceptNextSessions(Right{}, c.id, c.consumer, haul)
	require.Nil(m.t, err)
	require.Len(m.t, haul.Accepted, min(haul.Sessions, len(waiting)))
	if !more {
		m.awaited.Store(listID{c.id, c.list(Main)}, true)
	}
	for _, accepted := range haul.Accepted {
		h, want := m.noteHold(c, accepted.Session), waiting[accepted.Session.Id]
		require.NotEmpty(m.t, want)
		h.oneByOne = haul.Each > 0
		m.lockAll(want[:min(haul.Each, len(want))], m.loadAll(haul.Found[:accepted.Messages]), h)
		haul.Found = haul.Found[accepted.Messages:]
	}
	require.Empty(m.t, haul.Found)
}

func (m *model) noteHold(c *modelConsumer, granted *api.Session) *modelHold {
	h := &modelHold{session: granted.Id, token: Token(granted.Token), until: m.now() + modelLock.Microseconds()}
	c.holds = append(c.holds, h)
	return h
}

func (m *model) closeHold(c *modelConsumer) {
	if len(c.holds) > 0 {
		h := pick(m, c.holds)
		require.Nil(m.t, m.CloseSession(c.id.Entity, c.consumer, h.token))
		m.endHold(c, h, release)
	}
}

func (m *model) swapState(c *modelConsumer) {
	for _, h := range c.holds {
		state, err := m.State(c.id.Entity, c.consumer, h.token)
		require.Nil(m.t, err)
		require.Equal(m.t, c.states[h.session], state.Data)
		c.states[h.session] = pick(m, [][]byte{nil, {}, fmt.Append(nil, m.random.Int())})
		require.Nil(m.t, m.SetState(c.id.Entity, c.consumer, h.token, c.states[h.session]))
	}
}

func (m *model) renew(c *modelConsumer) {
	for _, x := range c.where(func(x *modelMessage) bool { return x.locked() && m.chance(3) }) {
		_, _, err := m.Renew(c.id.Entity, c.consumer, x.token)
		require.Nil(m.t, err)
		if until := m.now() + modelLock.Microseconds(); x.hold != nil {
			x.hold.until = until
		} else {
			x.until = until
		}
	}
}

func (m *model) fetch(c *modelConsumer) {
	var h *modelHold
	var token *Token
	if c.Settings.GetSessions() {
		if len(c.holds) == 0 {
			return
		}
		h = pick(m, c.holds)
		token = &h.token
	}
	want := c.where(func(x *modelMessage) bool {
		return x.deferred && !x.locked() && (h == nil || *x.sent.SessionId == h.session) && m.chance(2)
	})
	haul := newHaul()
	require.Nil(m.t, m.TakeDeferred(c.id, c.consumer, countersOf(want), token, nil, haul))
	m.lockAll(want, m.loadAll(haul.Found), h)
}

func countersOf(messages []*modelMessage) (counters []uint64) {
	for _, x := range messages {
		counters = append(counters, x.counter)
	}
	return counters
}

func (m *model) cancel(*modelConsumer) {
	var gone []*modelMessage
	m.scheduled = slices.DeleteFunc(m.scheduled, func(x *modelMessage) bool {
		chosen := m.chance(4)
		if chosen {
			gone = append(gone, x)
		}
		return chosen
	})
	outcomes, err := m.Cancel(m.root.id, countersOf(gone))
	require.Nil(m.t, err)
	require.Equal(m.t, make([]Outcome, len(gone)), outcomes)
}

func (m *model) browse(c *modelConsumer) {
	m.compare(c, m.anyKind(), m.random.Uint64N(m.counter+2), m.size())
}

func (m *model) compare(c *modelConsumer, kind Kind, from uint64, n int) {
	want := c.where(func(x *modelMessage) bool { return x.kind == kind })
	if c.list(kind) == (List{}) {
		want = append(want, m.scheduled...)
		slices.SortFunc(want, func(a, b *modelMessage) int { return int(a.counter) - int(b.counter) })
	}
	want = slices.DeleteFunc(want, func(x *modelMessage) bool { return x.counter < from })
	m.expect(want[:min(n, len(want))], m.peek(c.id, c.list(kind), from, n))
}

func (m *model) audit(*modelConsumer) {
	for _, c := range m.consumers {
		m.compare(c, Main, 0, int(m.counter)+1)
		m.compare(c, DeadLetters, 0, int(m.counter)+1)
	}
	m.checkInvariants()
}

func (m *model) anySettlement() *api.Settlement {
	how := &api.Settlement{Action: api.Action(m.random.IntN(len(api.Action_name)))}
	if m.chance(3) {
		how.Properties = map[string]*api.Value{"mark": integer(1 + m.random.IntN(100))}
	}
	if how.Action == api.Action_ACTION_DEAD_LETTER {
		how.DeadLetterReason = pick(m, []string{"A", "B"})
	}
	if how.Action == api.Action_ACTION_ABANDON && m.chance(2) {
		how.Delay = seconds(m.random.IntN(10))
	}
	return how
}

// settle ends some locks in one or two ways, and now and then does so in a transaction that also sends.
func (m *model) settle(c *modelConsumer) {
	ways, share := []*api.Settlement{m.anySettlement(), m.anySettlement()}[m.random.IntN(2):], m.random.Float64()
	chosen := c.where(func(x *modelMessage) bool { return x.locked() && m.random.Float64() < share })
	if m.chance(4) {
		m.random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
	}
	var settlements []Settlement
	for _, x := range chosen {
		if how := pick(m, ways); how.Check(x.token.Subqueue()) == nil {
			settlements = append(settlements, Settlement{Settlement: how, Token: x.token})
			m.unlock(c, x, how)
		}
	}
	c.tidy()
	if m.chance(3) {
		m.commitTwice(c, settlements)
		return
	}
	for _, s := range m.settleEach(c.site, settlements, false) {
		require.Nil(m.t, s.Err)
	}
}

func (m *model) commitTwice(c *modelConsumer, settlements []Settlement) {
	b, want := m.compose(1 + m.random.IntN(5))
	t := &Transaction{ID: fmt.Append(nil, m.random.Int()), Fragment: c.id, Consumer: c.consumer, Settlements: settlements, Direct: b}
	for range 2 {
		got, err := m.transact(t)
		require.Nil(m.t, err)
		require.Equal(m.t, want, got)
	}
}

func (m *model) reuseToken(c *modelConsumer) {
	if len(c.spent) > 0 {
		settled := m.rig.settle(c.site, complete, false, pick(m, c.spent))
		require.Contains(m.t, []string{api.ErrLockLost.Code, api.ErrSessionLockLost.Code}, settled[0].Err.GetCode())
	}
}

func (m *model) wait(*modelConsumer) { m.pass(time.Duration(1+m.random.IntN(6)) * time.Second) }

func (m *model) reopen(*modelConsumer) {
	m.restart()
	m.AnnounceAll()
	for _, c := range m.consumers {
		for _, x := range c.where((*modelMessage).locked) {
			m.unlock(c, x, release)
		}
		c.holds = nil
	}
}

func (m *model) purge(c *modelConsumer) {
	kind := m.anyKind()
	selection, matches := m.anySelection()
	gone := c.where(func(x *modelMessage) bool { return x.kind == kind && !x.locked() && matches(x) })
	purged, err := m.Purge(m.t.Context(), c.id, c.list(kind), m.queryOf(selection), math.MaxUint64, false)
	require.Nil(m.t, err)
	require.EqualValues(m.t, len(gone), purged)
	for _, x := range gone {
		x.kind = removed
	}
	c.tidy()
}

// forward moves ready messages to an outbox, and takes them out of it.
func (m *model) forward(c *modelConsumer) {
	kind := m.anyKind()
	if c.Settings.GetSessions() || c.ordered(kind) {
		kind = DeadLetters
	}
	want := c.where(func(x *modelMessage) bool { return x.kind == kind && x.ready() })
	want = want[:min(maxWindow, len(want))]
	moved, err := m.Forward(c.id, c.list(kind), 1)
	require.Nil(m.t, err)
	require.Equal(m.t, len(want) > 0, moved)

	haul := newHaul()
	m.Take(c.id, List{c.consumer, Outbox, 1}, maxWindow, haul)
	require.Len(m.t, haul.Found, len(want))
	for i, d := range m.loadAll(haul.Found) {
		require.Equal(m.t, want[i].sent.Id, m.messageOf(d).Id)
		require.Equal(m.t, api.Sequence(modelFragment, want[i].counter), d.EnqueuedSequence)
		require.Equal(m.t, want[i].reason, d.DeadLetterReason)
		want[i].kind = removed
	}
	if c.tidy(); moved {
		require.Nil(m.t, m.Clear(haul.Found, make([]*api.Error, len(want))))
	}
}
