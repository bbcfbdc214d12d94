package fragment

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/internal/race"
)

var modelSeeds = flag.Uint64("seeds", 2, "how many seeds the model test tries on each kind of entity")

const (
	// Operations happen on whole seconds, so locks expire between them. See pass.
	modelLock          = 10*time.Second + 500*time.Millisecond
	modelWindow        = 30 * time.Second
	modelMaxDeliveries = 3
	modelFragment      = 7
)

// A model is an entity as plainly as it can be written. Each of its steps does one
// thing to itself and to a real fragment, and requires the same result.
type model struct {
	*rig
	random    *rand.Rand
	root      site
	consumers []*modelConsumer
	scheduled []*modelMessage
	counter   uint64
	firsts    map[string]modelFirst
}

// A modelConsumer is the queue, or one subscription.
type modelConsumer struct {
	site
	// selects says which copies its rules make of a message with a property n.
	selects func(n int64) (plain, edited bool)
	// messages are in order of number.
	messages []*modelMessage
	holds    []*modelHold
	states   map[string][]byte
	// spent are tokens whose locks have ended.
	spent []Token
}

type modelMessage struct {
	sent       *api.Message
	counter    uint64
	kind       Kind
	reason     string
	deliveries uint32
	// mark is a property that actions and settlements set.
	mark     int64
	deferred bool
	// These times are 0 where they do not apply.
	due, expires, until int64
	token               Token
	hold                *modelHold
}

type modelHold struct {
	session  string
	token    Token
	until    int64
	oneByOne bool
}

type modelFirst struct {
	sequence uint64
	at       int64
}

func TestRandomOperationsMatchAModel(t *testing.T) {
	t.Parallel()
	for name, create := range map[string]func(*model){
		"queue":    func(m *model) { m.createModelQueue(false, false) },
		"ordered":  func(m *model) { m.createModelQueue(false, true) },
		"sessions": func(m *model) { m.createModelQueue(true, false) },
		"topic":    (*model).createModelTopic,
	} {
		for seed := range *modelSeeds {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				// Half of the seeds have a backlog past the largest window, and the rest often run dry.
				backlog := seed%2 == 0
				if backlog {
					race.Skip(t)
				}
				t.Parallel()
				m := &model{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 0)), firsts: map[string]modelFirst{}}
				create(m)
				for backlog && m.counter < 2*maxWindow {
					m.send(nil)
				}
				m.run(200)
			})
		}
	}
}

func (m *model) run(n int) {
	type step = func(*modelConsumer)
	steps := slices.Concat(
		slices.Repeat([]step{m.send, m.receive, m.receive, m.receive, m.settle, m.settle, m.settle}, 6),
		slices.Repeat([]step{m.wait, m.wait, m.browse, m.fetch, m.accept, m.accept}, 3),
		slices.Repeat([]step{m.find, m.redrive, m.fixOne, m.fixOne}, 2),
		[]step{m.reopen, m.purge, m.audit, m.reuseToken, m.cancel, m.renew, m.renew, m.closeHold, m.closeHold, m.swapState, m.swapState, m.forward},
	)
	for range n {
		pick(m, steps)(pick(m, m.consumers))
		// An expired message that has lost its lock goes at a later tick.
		for slices.ContainsFunc(m.consumers, func(c *modelConsumer) bool { return len(c.where(m.overdue)) > 0 }) {
			m.pass(time.Second)
		}
		m.checkCounts()
		m.checkAnnouncements()
	}
	m.audit(nil)
}

func (m *model) receiving(sessions bool) *api.Settings {
	return &api.Settings{
		LockDuration: durationpb.New(modelLock), MaxDeliveries: new(uint32(modelMaxDeliveries)), Sessions: &sessions,
		DeadLetterOnExpiry: new(m.chance(2)), TimeToLive: seconds(pick(m, []int{0, 0, 60})), RetryDelay: seconds(pick(m, []int{0, 2})),
	}
}

func (m *model) createModelQueue(sessions, ordered bool) {
	settings := m.receiving(sessions)
	settings.DedupWindow, settings.OrderedByKey = durationpb.New(modelWindow), &ordered
	m.root = m.create(modelFragment, &catalogpb.Entity{Kind: api.Kind_KIND_QUEUE, Settings: settings})
	m.consumers = []*modelConsumer{{site: m.root, selects: func(int64) (_, _ bool) { return true, false }, states: map[string][]byte{}}}
}

func (m *model) createModelTopic() {
	m.root = m.create(modelFragment, &catalogpb.Entity{Kind: api.Kind_KIND_TOPIC, Settings: &api.Settings{
		DedupWindow: durationpb.New(modelWindow), TimeToLive: seconds(90),
	}})
	subscribe := func(sessions bool, selects func(int64) (bool, bool), rules ...*api.Rule) {
		s := m.create(modelFragment, &catalogpb.Entity{Topic: m.root.Id, Settings: m.receiving(sessions), Rules: rules})
		m.consumers = append(m.consumers, &modelConsumer{site: s, selects: selects, states: map[string][]byte{}})
	}
	subscribe(false, func(n int64) (_, _ bool) { return n >= 50, n%20 == 0 },
		sqlRule("edit", "n % 20 = 0", "SET mark = -1"), sqlRule("high", "n >= 50", ""), sqlRule("higher", "n >= 70", ""))
	subscribe(false, func(int64) (_, _ bool) { return true, false }, sqlRule("all", "1=1", ""))
	subscribe(true, func(n int64) (_, _ bool) { return n%2 == 1, false }, sqlRule("odd", "n % 2 = 1", ""))
}

func seconds(n int) *durationpb.Duration { return durationpb.New(time.Duration(n) * time.Second) }

func pick[T any](m *model, items []T) T { return items[m.random.IntN(len(items))] }

func (m *model) chance(oneIn int) bool { return m.random.IntN(oneIn) == 0 }
func (m *model) now() int64            { return m.clock.Now().UnixMicro() }

// size is mostly small, and now and then past the largest window.
func (m *model) size() int {
	return 1 + m.random.IntN(pick(m, []int{3, 3, 3, 40, 40, 40, 200, 200, maxWindow + 200}))
}

func (c *modelConsumer) where(keep func(*modelMessage) bool) (kept []*modelMessage) {
	for _, x := range c.messages {
		if keep(x) {
			kept = append(kept, x)
		}
	}
	return kept
}

// removed is the kind of a message that is about to leave the model.
const removed Kind = 0xfe

func (c *modelConsumer) tidy() {
	c.messages = c.where(func(x *modelMessage) bool { return x.kind != removed })
}

func (x *modelMessage) locked() bool { return x.token != Token{} }
func (x *modelMessage) ready() bool  { return !x.locked() && !x.deferred && x.due == 0 }

func (m *model) overdue(x *modelMessage) bool {
	return x.expires != 0 && x.expires <= m.now() && !x.locked()
}

func (x *modelMessage) deadLetter(reason string) {
	x.kind, x.reason, x.deferred, x.due, x.expires = DeadLetters, reason, false, 0, 0
}

func (m *model) number() uint64 {
	m.counter++
	return m.counter
}

func (m *model) enqueue(sent *api.Message) {
	counter := m.number()
	if at := sent.ScheduledAt.AsTime().UnixMicro(); at > m.now() {
		m.scheduled = append(m.scheduled, &modelMessage{sent: sent, counter: counter, kind: Scheduled, due: at})
		return
	}
	for _, c := range m.consumers {
		plain, edited := c.selects(sent.Properties["n"].GetInt64())
		switch {
		case plain && c.Settings.GetSessions() && sent.SessionId == nil:
			c.messages = append(c.messages, &modelMessage{sent: sent, counter: m.number(), kind: DeadLetters, reason: ReasonNoSession})
		case plain:
			m.deliver(c, &modelMessage{sent: sent, counter: counter})
		}
		if edited {
			m.deliver(c, &modelMessage{sent: sent, counter: m.number(), mark: -1})
		}
	}
}

func (m *model) deliver(c *modelConsumer, x *modelMessage) {
	for _, ttl := range []*durationpb.Duration{x.sent.TimeToLive, m.root.Settings.TimeToLive, c.Settings.TimeToLive} {
		if at := m.now() + ttl.AsDuration().Microseconds(); at > m.now() && (x.expires == 0 || at < x.expires) {
			x.expires = at
		}
	}
	c.messages = append(c.messages, x)
}

// unlock ends a message's lock. The caller tidies.
func (m *model) unlock(c *modelConsumer, x *modelMessage, how *api.Settlement) {
	c.spent = append(c.spent, x.token)
	x.token, x.until, x.hold = Token{}, 0, nil
	if how.Action != api.Action_ACTION_RELEASE {
		x.mark = cmp.Or(how.Properties["mark"].GetInt64(), x.mark)
	}
	switch {
	case how.Action == api.Action_ACTION_COMPLETE:
		x.kind = removed
	case how.Action == api.Action_ACTION_DEFER:
		x.deferred = true
	case how.Action == api.Action_ACTION_DEAD_LETTER:
		x.deliveries++
		x.deadLetter(how.DeadLetterReason)
	case how.Action == api.Action_ACTION_ABANDON && x.kind == Main:
		x.deliveries++
		delay := c.Settings.RetryDelay.AsDuration() << (x.deliveries - 1)
		if how.Delay != nil {
			delay = how.Delay.AsDuration()
		}
		if x.deliveries >= modelMaxDeliveries {
			x.deadLetter(reasonMaxDeliveries)
		} else if delay > 0 && !x.deferred {
			x.due = m.now() + delay.Microseconds()
		}
	}
}

var release = &api.Settlement{Action: api.Action_ACTION_RELEASE}

func (m *model) endHold(c *modelConsumer, h *modelHold, how *api.Settlement) {
	for _, x := range c.where(func(x *modelMessage) bool { return x.hold == h }) {
		if m.unlock(c, x, how); h.oneByOne {
			how = release
		}
	}
	c.holds = slices.DeleteFunc(slices.Clone(c.holds), func(other *modelHold) bool { return other == h })
}

// pass moves the clock in two steps. Locks expire only in the first, so by the end
// the fragment has had time to look again at the expired messages that they held.
func (m *model) pass(d time.Duration) {
	const rest = 300 * time.Millisecond
	for _, step := range []time.Duration{d - rest, rest} {
		m.advance(step)
		for _, c := range m.consumers {
			m.age(c)
		}
		m.activate()
	}
}

func (m *model) age(c *modelConsumer) {
	now := m.now()
	for _, h := range c.holds {
		if h.until <= now {
			m.endHold(c, h, abandon)
		}
	}
	for _, x := range c.messages {
		if x.until != 0 && x.until <= now {
			m.unlock(c, x, abandon)
		}
		if x.due <= now {
			x.due = 0
		}
		if m.overdue(x) && c.Settings.GetDeadLetterOnExpiry() {
			x.deadLetter(reasonExpired)
		} else if m.overdue(x) {
			x.kind = removed
		}
	}
	c.tidy()
}

func (m *model) activate() {
	now := m.now()
	for _, x := range slices.SortedStableFunc(slices.Values(m.scheduled), func(a, b *modelMessage) int { return cmp.Compare(a.due, b.due) }) {
		if x.due <= now {
			m.enqueue(x.sent)
		}
	}
	m.scheduled = slices.DeleteFunc(m.scheduled, func(x *modelMessage) bool { return x.due <= now })
}

// A sighting is what a receive or peek shows of a message.
type sighting struct {
	name, reason       string
	sequence           uint64
	deliveries         uint32
	mark, due, expires int64
	deferred           bool
}

func (m *model) expect(want []*modelMessage, got []*api.Delivery) {
	require.Len(m.t, got, len(want))
	for i, x := range want {
		d, sent, deliveries := got[i], m.messageOf(got[i]), x.deliveries
		if d.LockToken != nil && x.kind == Main {
			deliveries++
		}
		require.Equal(m.t,
			sighting{x.sent.Id, x.reason, api.Sequence(modelFragment, x.counter), deliveries, x.mark, x.due, x.expires, x.deferred},
			sighting{
				sent.Id, d.DeadLetterReason, d.Sequence, d.DeliveryCount, sent.Properties["mark"].GetInt64(),
				d.DueUnixMicros, d.ExpiresUnixMicros, d.State == api.MessageState_MESSAGE_STATE_DEFERRED,
			})
	}
}

func (m *model) checkCounts() {
	require.EqualValues(m.t, len(m.scheduled), m.Counts(m.root.id, 0).Scheduled)
	for _, c := range m.consumers {
		want, got := &api.Counts{}, m.Counts(c.id, c.consumer)
		for _, x := range c.messages {
			switch {
			case x.kind == DeadLetters:
				want.DeadLetter++
			case x.deferred:
				want.Deferred++
			case x.locked():
				want.Locked++
			case x.due != 0:
				want.Retrying++
			default:
				want.Active++
			}
		}
		got.Bytes, got.Scheduled = 0, 0
		require.Equal(m.t, want.String(), got.String())
	}
}
