package broker

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
)

// Helpers for tests that have several entities, and a clock that stands still.

const (
	mainQueue    = api.Subqueue_SUBQUEUE_MAIN
	deadLetters  = api.Subqueue_SUBQUEUE_DEAD_LETTER
	transferDead = api.Subqueue_SUBQUEUE_TRANSFER_DEAD_LETTER
)

// newTimedNode has two stores.
func newTimedNode(t *testing.T) *node {
	return foundNode(t, Options{Stores: 2, FS: vfs.NewMem(), Clock: clockwork.NewFakeClock()})
}

// inEachShape runs a test with 1 and with 4 as the number of fragments that its entities get,
// and then through a node that leads none of them.
func inEachShape(t *testing.T, test func(t *testing.T, n *node)) {
	t.Parallel()
	for name, width := range map[string]uint32{"plain": 1, "partitioned": 4} {
		t.Run(name, func(t *testing.T) {
			n := newTimedNode(t)
			n.width = width
			test(t, n)
		})
	}
	t.Run("remote", func(t *testing.T) {
		n := newRemoteNode(t)
		n.width = 4
		test(t, n)
	})
}

func (n *node) pass(d time.Duration) {
	// A leader that has just opened would miss the tick. One that has answered has its ticker.
	for _, slot := range cmp.Or(n.far, n).slots() {
		if leader := slot.leader.Load(); leader != nil {
			_, _ = leader.Cancel(fragment.ID{}, nil)
		}
	}
	n.opts.Clock.(*clockwork.FakeClock).Advance(d)
}

func (n *node) add(kind api.Kind, name string, chosen *api.Settings) *api.Entity {
	n.t.Helper()
	settings := fragments(max(n.width, 1))
	proto.Merge(settings, chosen)
	e, err := n.CreateEntity(&api.CreateEntityRequest{Name: name, Kind: kind, Settings: settings})
	require.NoError(n.t, err)
	return e
}

func (n *node) addQueue(name string, s *api.Settings) *api.Entity {
	return n.add(api.Kind_KIND_QUEUE, name, s)
}

func (n *node) addTopic(name string, s *api.Settings) { n.add(api.Kind_KIND_TOPIC, name, s) }

func (n *node) subscribe(name string, s *api.Settings, rules ...*api.Rule) *api.Entity {
	n.t.Helper()
	e, err := n.CreateEntity(&api.CreateEntityRequest{Name: name, Settings: s, Rules: rules})
	require.NoError(n.t, err)
	return e
}

func sqlRule(name, filter string) *api.Rule {
	return &api.Rule{Name: name, Filter: &api.Rule_Sql{Sql: filter}}
}

func (n *node) update(name string, s *api.Settings) {
	n.t.Helper()
	_, err := n.UpdateEntity(&api.UpdateEntityRequest{Name: name, Settings: s})
	require.NoError(n.t, err)
}

func (n *node) remove(name string) {
	n.t.Helper()
	_, err := n.DeleteEntity(api.Kind_KIND_UNSPECIFIED, name)
	require.NoError(n.t, err)
}

func (n *node) get(name string) *api.Entity {
	n.t.Helper()
	return n.must(n.GetEntity(api.Kind_KIND_UNSPECIFIED, name))
}

func (n *node) must(e *api.Entity, err error) *api.Entity {
	n.t.Helper()
	require.NoError(n.t, err)
	return e
}

func (n *node) exists(name string) bool {
	_, err := n.entity(name)
	return err == nil
}

// awaitCounts waits for an entity to have these counts of messages, and no others.
func (n *node) awaitCounts(name string, want *api.Counts) {
	n.t.Helper()
	require.EventuallyWithT(n.t, func(t *assert.CollectT) {
		e, err := n.GetEntity(api.Kind_KIND_UNSPECIFIED, name)
		require.NoError(t, err)
		e.Counts.Bytes = 0
		assert.True(t, proto.Equal(want, e.Counts), "%s has {%v}, not {%v}", name, e.Counts, want)
	}, patience, 2*time.Millisecond)
}

// post sends messages that must be stored, and returns their numbers.
func (n *node) post(name string, messages ...*api.Message) (sequences []uint64) {
	n.t.Helper()
	results, err := n.Send(name, messages)
	require.NoError(n.t, err)
	for _, result := range results {
		require.Nil(n.t, result.Error)
		sequences = append(sequences, result.Sequence)
	}
	return sequences
}

// refusal sends one message, and returns why it was not stored.
func (n *node) refusal(name string, m *api.Message) error {
	results, err := n.Send(name, []*api.Message{m})
	if err != nil {
		return err
	}
	return api.OrNil(results[0].Error)
}

// keyIn returns the nth key that belongs to a fragment of 4.
func keyIn(index uint32, nth int) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint("key", i); api.SlotOf(key)%4 == index {
			if nth--; nth < 0 {
				return key
			}
		}
	}
}

// scattered makes messages whose keys go round the fragments.
func scattered(prefix string, count int) (messages []*api.Message) {
	for i := range count {
		messages = append(messages, &api.Message{Id: fmt.Sprint(prefix, i), PartitionKey: keyIn(uint32(i%4), 0)})
	}
	return messages
}

func idsOf(messages []*api.Message) (ids []string) {
	for _, m := range messages {
		ids = append(ids, m.Id)
	}
	return ids
}

// take locks up to count messages without waiting.
func (n *node) take(name string, subqueue api.Subqueue, session *api.Session, count int) []*api.Delivery {
	n.t.Helper()
	r, err := n.Receiver(name, subqueue, session.GetToken())
	require.NoError(n.t, err)
	n.hearFromFar(r.entity, r.list.Kind)
	response, err := r.Receive(ended(), count, MaxResponseBytes)
	require.NoError(n.t, err)
	return response.Deliveries
}

func (n *node) look(name string, subqueue api.Subqueue) []*api.Delivery {
	n.t.Helper()
	page, err := n.Peek(&api.PeekRequest{Entity: name, Subqueue: subqueue}, api.MaxBatchMessages)
	require.NoError(n.t, err)
	return page.Deliveries
}

func settlements(action api.Action, deliveries ...*api.Delivery) (all []*api.Settlement) {
	for _, d := range deliveries {
		all = append(all, &api.Settlement{LockToken: d.LockToken, Action: action})
	}
	return all
}

// end makes settlements that must succeed.
func (n *node) end(name string, action api.Action, deliveries ...*api.Delivery) {
	n.t.Helper()
	settling, err := n.Settle(&api.SettleRequest{Entity: name, Settlements: settlements(action, deliveries...)})
	require.NoError(n.t, err)
	require.Empty(n.t, settling.Wait())
}
