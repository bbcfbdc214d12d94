package fragment

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/dedup"
)

const (
	modelLock          = 10 * time.Second
	modelWindow        = 30 * time.Second
	modelMaxDeliveries = 3
)

// A model is a queue as plainly as it can be written. Each of its steps does one
// thing to itself and to a real fragment, and requires the same result.
type model struct {
	*rig
	id     ID
	random *rand.Rand
	// messages are in order of number.
	messages []*modelMessage
	counter  uint64
	firsts   map[string]modelFirst
	// spent are tokens whose locks have ended.
	spent []Token
}

type modelMessage struct {
	name       string
	sequence   uint64
	list       List
	deliveries uint32
	token      Token
	until      time.Time // zero unless locked
}

type modelFirst struct {
	sequence uint64
	at       time.Time
}

func TestRandomOperationsMatchAModel(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{rig: newRig(t), id: ID{1, 7}, random: rand.New(rand.NewPCG(seed, 0)), firsts: map[string]modelFirst{}}
			m.create(m.id, &api.Settings{
				LockDuration: durationpb.New(modelLock), DedupWindow: durationpb.New(modelWindow), MaxDeliveries: new(uint32(modelMaxDeliveries)),
			})
			steps := slices.Concat(
				slices.Repeat([]func(){m.send, m.receive, m.receive, m.settle, m.settle, m.settle}, 6),
				slices.Repeat([]func(){m.wait, m.browse, m.reuseToken}, 3),
				[]func(){m.reopen, m.purge, m.checkInvariants},
			)
			for len(m.messages) < 2*maxWindow {
				m.send()
			}
			for range 300 {
				steps[m.random.IntN(len(steps))]()
				m.checkCounts()
			}
			m.checkInvariants()
		})
	}
}

// size is mostly small, and now and then past the largest window.
func (m *model) size() int {
	return 1 + m.random.IntN([]int{3, 3, 40, 40, 200, maxWindow + 200}[m.random.IntN(6)])
}

func (m *model) anyList() List { return []List{Main, Main, Main, DeadLetters}[m.random.IntN(4)] }

func (m *model) where(keep func(*modelMessage) bool) []*modelMessage {
	return slices.DeleteFunc(slices.Clone(m.messages), func(x *modelMessage) bool { return !keep(x) })
}

func (x *modelMessage) locked() bool { return !x.until.IsZero() }

func (m *model) send() {
	b, now := &Batch{Fragment: m.id}, m.clock.Now()
	var want []Outcome
	for range m.size() {
		name := fmt.Sprint("m", m.random.IntN(20_000))
		b.Messages = append(b.Messages, encode(name, m.random.IntN(1<<m.random.IntN(12))))
		b.Identities = append(b.Identities, dedup.Identity(name, name))
		first, seen := m.firsts[name]
		duplicate := seen && now.Sub(first.at) < modelWindow
		if !duplicate {
			m.counter++
			first = modelFirst{api.Sequence(m.id.Index, m.counter), now}
			m.firsts[name], m.messages = first, append(m.messages, &modelMessage{name: name, sequence: first.sequence})
		}
		want = append(want, Outcome{Sequence: first.sequence, Duplicate: duplicate})
	}
	got, err := m.append(b)
	require.Nil(m.t, err)
	require.Equal(m.t, want, got)
}

func (m *model) receive() {
	list, n := m.anyList(), m.size()
	ready := m.where(func(x *modelMessage) bool { return x.list == list && !x.locked() })
	got := m.take(m.id, list, n)
	var underWay uint32
	if list == Main {
		underWay = 1
	}
	m.expect(ready[:min(n, len(ready))], got, underWay)
	for i, d := range got {
		ready[i].token, ready[i].until = Token(d.LockToken), m.clock.Now().Add(modelLock)
	}
}

func (m *model) browse() {
	list, n, from := m.anyList(), m.size(), m.random.Uint64N(m.counter+2)
	listed := m.where(func(x *modelMessage) bool { return x.list == list && api.CounterOf(x.sequence) >= from })
	m.expect(listed[:min(n, len(listed))], m.peek(m.id, list, from, n), 0)
}

func (m *model) expect(want []*modelMessage, got []*api.Delivery, underWay uint32) {
	require.Len(m.t, got, len(want))
	for i, x := range want {
		require.Equal(m.t, x.sequence, got[i].Sequence)
		require.Equal(m.t, x.name, m.nameOf(got[i]))
		require.Equal(m.t, x.deliveries+underWay, got[i].DeliveryCount)
	}
}

func (m *model) settle() {
	action, share := api.Action(m.random.IntN(len(api.Action_name))), m.random.Float64()
	chosen := m.where(func(x *modelMessage) bool {
		return x.locked() && m.random.Float64() < share && (x.list == Main || action != api.Action_ACTION_DEAD_LETTER)
	})
	var tokens []Token
	for _, x := range chosen {
		tokens = append(tokens, x.token)
		m.unlock(x, action)
	}
	for _, s := range m.rig.settle(m.id, &api.Settlement{Action: action}, false, tokens...) {
		require.Nil(m.t, s.Err)
	}
	if action == api.Action_ACTION_COMPLETE {
		m.remove(chosen)
	}
}

func (m *model) unlock(x *modelMessage, action api.Action) {
	x.until, m.spent = time.Time{}, append(m.spent, x.token)
	if x.list == Main && action != api.Action_ACTION_RELEASE {
		if x.deliveries++; x.deliveries == modelMaxDeliveries || action == api.Action_ACTION_DEAD_LETTER {
			x.list = DeadLetters
		}
	}
}

func (m *model) remove(gone []*modelMessage) {
	m.messages = m.where(func(x *modelMessage) bool {
		_, found := slices.BinarySearchFunc(gone, x, func(a, b *modelMessage) int { return cmp.Compare(a.sequence, b.sequence) })
		return !found
	})
}

func (m *model) reuseToken() {
	if len(m.spent) > 0 {
		settled := m.rig.settle(m.id, complete, false, m.spent[m.random.IntN(len(m.spent))])
		require.ErrorIs(m.t, settled[0].Err, api.ErrLockLost)
	}
}

func (m *model) wait() {
	m.advance(time.Duration(1+m.random.IntN(8)) * time.Second)
	for _, x := range m.where(func(x *modelMessage) bool { return x.locked() && !x.until.After(m.clock.Now()) }) {
		m.unlock(x, api.Action_ACTION_ABANDON)
	}
}

func (m *model) reopen() {
	m.restart()
	for _, x := range m.where((*modelMessage).locked) {
		m.unlock(x, api.Action_ACTION_RELEASE)
	}
}

func (m *model) purge() {
	list := m.anyList()
	gone := m.where(func(x *modelMessage) bool { return x.list == list && !x.locked() })
	purged, err := m.Purge(m.t.Context(), m.id, list)
	require.Nil(m.t, err)
	require.EqualValues(m.t, len(gone), purged)
	m.remove(gone)
}

func (m *model) checkCounts() {
	var active, locked, dead uint64
	for _, x := range m.messages {
		switch {
		case x.list == DeadLetters:
			dead++
		case x.locked():
			locked++
		default:
			active++
		}
	}
	got := m.Counts(m.id)
	require.Equal(m.t, []uint64{active, locked, dead}, []uint64{got.Active, got.Locked, got.DeadLetter})
}
