package fragment

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func (r *rig) sendKeyed(q site, keys ...string) {
	b := &Batch{Fragment: q.id}
	for _, key := range keys {
		r.add(b, &api.Message{Id: key}, 0)
		b.Hashes = append(b.Hashes, api.KeyHash(key))
	}
	_, err := r.append(b)
	require.Nil(r.t, err)
}

func (r *rig) completeAll(q site, deliveries []*api.Delivery) {
	var tokens []Token
	for _, d := range deliveries {
		tokens = append(tokens, Token(d.LockToken))
	}
	for _, s := range r.settle(q, complete, false, tokens...) {
		require.Nil(r.t, s.Err)
	}
}

func TestADeepKeyDelaysNoOtherEvenForALoneReceiver(t *testing.T) {
	r := newRig(t)
	q := r.createQueue(&api.Settings{OrderedByKey: new(true)})
	r.sendKeyed(q, append(slices.Repeat([]string{"deep"}, 2*maxPassed), "other")...)
	var keys []string
	for range 5 {
		taken := r.take(q.id, q.list(Main), 1)
		keys = append(keys, r.messageOf(taken[0]).Id)
		r.completeAll(q, taken)
	}
	require.Contains(t, keys, "other")
}

// More keys want a turn at once than the rotation has room for.
func TestKeysAreRememberedOnlyWhileLockedOrQueued(t *testing.T) {
	const keys, each = 1500, 3
	r := newRig(t)
	q := r.createQueue(&api.Settings{OrderedByKey: new(true)})
	names := make([]string, keys)
	for i := range names {
		names[i] = fmt.Sprint("k", i)
	}
	r.sendKeyed(q, slices.Repeat(names, each)...)
	for round := range uint64(each) {
		taken := r.take(q.id, q.list(Main), keys*each)
		require.Len(t, taken, keys)
		for _, d := range taken {
			require.Equal(t, round, (d.Sequence-1)/keys)
		}
		r.completeAll(q, taken)
	}
	require.Empty(t, r.take(q.id, q.list(Main), 1))
	c, err := r.acquire(q.id, 0)
	require.Nil(t, err)
	defer c.release()
	order := c.list(q.list(Main)).keys
	for hash := range order.lines {
		require.True(t, order.turns.Queued(lineName(hash)))
	}
}

func (c *modelConsumer) ordered(kind Kind) bool { return kind == Main && c.Settings.GetOrderedByKey() }

// receivable gives the messages that a plain receiver may have now.
func (c *modelConsumer) receivable(kind Kind) []*modelMessage {
	seen := map[string]bool{}
	return c.where(func(x *modelMessage) bool {
		if x.kind != kind || x.deferred {
			return false
		}
		key, keyed := x.sent.RoutingKey()
		waits := c.ordered(kind) && keyed && seen[key]
		seen[key] = seen[key] || keyed
		return x.ready() && !waits
	})
}

// inOrderOf returns the wanted messages as they were delivered, since keys may come in any order.
func (m *model) inOrderOf(got []*api.Delivery, want []*modelMessage, n int) (ordered []*modelMessage) {
	require.Len(m.t, got, min(n, len(want)))
	byCounter := map[uint64]*modelMessage{}
	for _, x := range want {
		byCounter[x.counter] = x
	}
	for _, d := range got {
		x := byCounter[api.CounterOf(d.Sequence)]
		require.NotNil(m.t, x, "message %d is not the first of its key", api.CounterOf(d.Sequence))
		delete(byCounter, x.counter)
		ordered = append(ordered, x)
	}
	return ordered
}
