package broker

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

// patience is how long a test waits for something that must happen.
const patience = 20 * time.Second

// A node is a broker under test, on real stores. Its helpers use the queue "q".
type node struct {
	*Broker
	t *testing.T
	// width is how many fragments add gives an entity.
	width uint32
	// far, if set, is another node, which leads all.
	far *node
}

func newNode(t *testing.T, stores int) *node {
	return foundNode(t, Options{Stores: stores, FS: vfs.NewMem()})
}

func foundNode(t *testing.T, opts Options) *node {
	opts.Dir, opts.NodeID = cmp.Or(opts.Dir, "/data"), "test"
	opts.StallTimeout = cmp.Or(opts.StallTimeout, sitePatience)
	require.NoError(t, Found(opts))
	return openNode(t, opts)
}

func openNode(t *testing.T, opts Options) *node {
	n := &node{Broker: Open(opts), t: t}
	t.Cleanup(func() { n.Close() })
	require.NoError(t, n.AwaitStores(t.Context()))
	return n
}

func (n *node) restart() {
	if n.far != nil {
		n.restartBoth()
		return
	}
	n.Close()
	n.Broker = Open(n.opts)
	require.NoError(n.t, n.AwaitStores(n.t.Context()))
}

func fragments(n uint32) *api.Settings { return &api.Settings{Fragments: &n} }

func (n *node) create(settings *api.Settings) *api.Entity {
	n.t.Helper()
	queue, err := n.CreateEntity(&api.CreateEntityRequest{Name: "q", Settings: settings})
	require.NoError(n.t, err)
	return queue
}

func (n *node) queue() *api.Entity {
	n.t.Helper()
	queue, err := n.GetEntity(api.Kind_KIND_QUEUE, "q")
	require.NoError(n.t, err)
	return queue
}

// active is how many messages are ready in each fragment.
func (n *node) active() (counts []int) {
	for _, f := range n.queue().Fragments {
		counts = append(counts, int(f.Counts.Active))
	}
	return counts
}

// try sends a batch whose messages may fail.
func (n *node) try(messages ...*api.Message) []*api.SendResult {
	n.t.Helper()
	results, err := n.Send("q", messages)
	require.NoError(n.t, err)
	require.Len(n.t, results, len(messages))
	return results
}

// send sends a batch that must be stored.
func (n *node) send(messages ...*api.Message) []*api.SendResult {
	n.t.Helper()
	results := n.try(messages...)
	for _, result := range results {
		require.Nil(n.t, result.Error)
	}
	return results
}

// sendKeyless sends messages one at a time, and returns their ids.
func (n *node) sendKeyless(count int) (ids []string) {
	n.t.Helper()
	for range count {
		ids = append(ids, n.send(&api.Message{})[0].Id)
	}
	return ids
}

// sendTo sends a batch to one fragment, and returns its ids.
func (n *node) sendTo(index uint32, count int) (ids []string) {
	n.t.Helper()
	messages := make([]*api.Message, count)
	for i := range messages {
		messages[i] = n.keyedTo(index)
	}
	for _, result := range n.send(messages...) {
		ids = append(ids, result.Id)
	}
	return ids
}

// keyedTo returns a message whose key belongs to a fragment.
func (n *node) keyedTo(index uint32) *api.Message {
	count := n.queue().Settings.GetFragments()
	for i := 0; ; i++ {
		if key := fmt.Sprint("key", i); api.SlotOf(key)%count == index {
			return &api.Message{PartitionKey: key}
		}
	}
}

func (n *node) receiver() *Receiver {
	n.t.Helper()
	r, err := n.Receiver("q", api.Subqueue_SUBQUEUE_MAIN, nil)
	require.NoError(n.t, err)
	return r
}

// receive locks up to count messages without waiting.
func (n *node) receive(count int) []*api.Delivery {
	n.t.Helper()
	return n.take("q", mainQueue, nil, count)
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (n *node) settle(action api.Action, deliveries ...*api.Delivery) []*api.Failure {
	n.t.Helper()
	request := &api.SettleRequest{Entity: "q"}
	for _, d := range deliveries {
		request.Settlements = append(request.Settlements, &api.Settlement{LockToken: d.LockToken, Action: action})
	}
	settling, err := n.Settle(request)
	require.NoError(n.t, err)
	return settling.Wait()
}

// drain receives and completes all that can be reached, and returns the ids.
func (n *node) drain() (ids []string) {
	n.t.Helper()
	for deliveries := n.receive(100); len(deliveries) > 0; deliveries = n.receive(100) {
		require.Empty(n.t, n.settle(api.Action_ACTION_COMPLETE, deliveries...))
		ids = append(ids, n.ids(deliveries)...)
	}
	return ids
}

func (n *node) decode(d *api.Delivery) *api.Message {
	m := &api.Message{}
	require.NoError(n.t, m.UnmarshalVT(d.EncodedMessage))
	return m
}

func (n *node) ids(deliveries []*api.Delivery) (ids []string) {
	for _, d := range deliveries {
		ids = append(ids, n.decode(d).Id)
	}
	return ids
}

func (n *node) await(what string, condition func() bool) {
	n.t.Helper()
	require.Eventually(n.t, condition, patience, 2*time.Millisecond, what)
}

// requireError checks an error's kind, and that it says each of some things.
func requireError(t *testing.T, err error, kind *api.Error, says ...string) {
	t.Helper()
	require.ErrorIs(t, err, kind)
	for _, text := range says {
		require.ErrorContains(t, err, text)
	}
}
