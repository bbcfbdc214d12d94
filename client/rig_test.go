package client_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
	"github.com/busd/busd/server"
)

// patience is how long a test waits for something that must happen. No default lock runs out in that time.
const patience = 45 * time.Second

// Most tests spend their time waiting for locks and timers, so more run at once than there are cores.
func TestMain(m *testing.M) {
	check(flag.Set("test.parallel", "6"))
	m.Run()
}

// A rig is a node with the queue "q", and a client that reaches it through a proxy.
type rig struct {
	*client.Client
	t      *testing.T
	ctx    context.Context
	sender *client.Sender
	proxy  *proxy
	config server.Config
	node   *server.Node
	// direct does not pass through the proxy.
	direct *client.Client
}

func newRig(t *testing.T, settings ...client.Setting) *rig { return newTimedRig(t, nil, settings...) }

func newTimedRig(t *testing.T, clock clockwork.Clock, settings ...client.Setting) *rig {
	r := newEmptyRig(t)
	r.config = server.Config{DataDir: t.TempDir(), Stores: 2, Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Clock: clock}
	r.start()
	t.Cleanup(func() { require.NoError(t, r.node.Close()) })
	r.connect(settings)
	return r
}

// forLayouts runs a test for a plain entity and for a partitioned one.
func forLayouts(t *testing.T, test func(*testing.T, client.Setting)) {
	t.Parallel()
	for name, fragments := range map[string]int{"plain": 1, "partitioned": 4} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, client.Fragments(fragments))
		})
	}
}

// eachLayout runs a test on a rig of each layout.
func eachLayout(t *testing.T, test func(*testing.T, *rig), settings ...client.Setting) {
	forLayouts(t, func(t *testing.T, layout client.Setting) {
		test(t, newRig(t, append([]client.Setting{layout}, settings...)...))
	})
}

// eachProcessor runs a test on each layout with Process, and with sessions and ProcessSessions.
func eachProcessor(t *testing.T, test func(*testing.T, *rig, processFunc)) {
	t.Parallel()
	t.Run("Process", func(t *testing.T) {
		eachLayout(t, func(t *testing.T, r *rig) { test(t, r, r.Process) })
	})
	t.Run("ProcessSessions", func(t *testing.T) {
		eachLayout(t, func(t *testing.T, r *rig) { test(t, r, r.ProcessSessions) }, client.Sessions())
	})
}

func newEmptyRig(t *testing.T) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	return &rig{t: t, ctx: ctx, proxy: newProxy(t)}
}

func (r *rig) start() {
	var err error
	r.node, err = server.Start(r.ctx, r.config)
	require.NoError(r.t, err)
	r.proxy.point(r.node.Addr())
	r.direct = r.dial(r.node.Addr())
}

func (r *rig) stop() {
	r.proxy.point("")
	require.NoError(r.t, r.node.Close())
}

func (r *rig) restart() {
	r.stop()
	r.start()
}

func (r *rig) connect(settings []client.Setting) {
	r.Client = r.dial(r.proxy.addr())
	r.sender = r.Sender("q")
	_, err := r.Queues().Create(r.ctx, "q", settings...)
	require.NoError(r.t, err)
}

func (r *rig) dial(address string, options ...client.Option) *client.Client {
	c, err := client.New(address, append(options, client.Logger(slog.New(slog.DiscardHandler)))...)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, c.Close()) })
	return c
}

// numbered gives the ids "0", "1" and so on.
func numbered(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	return ids
}

// fill sends messages with numbered ids.
func (r *rig) fill(n int) {
	r.t.Helper()
	var pending []*client.Pending
	for _, id := range numbered(n) {
		pending = append(pending, r.sender.SendAsync(r.ctx, &client.Message{ID: id}))
	}
	r.requireStored(pending)
}

// fillSessions sends n messages to each session, interleaved, with ids such as "a/0".
func (r *rig) fillSessions(n int, sessions ...string) {
	r.t.Helper()
	var pending []*client.Pending
	for _, number := range numbered(n) {
		for _, session := range sessions {
			pending = append(pending, r.sender.SendAsync(r.ctx, &client.Message{ID: session + "/" + number, SessionID: session}))
		}
	}
	r.requireStored(pending)
}

func (r *rig) send(m *client.Message) uint64 {
	r.t.Helper()
	result, err := r.sender.Send(r.ctx, m)
	require.NoError(r.t, err)
	return result.Sequence
}

func (r *rig) update(settings ...client.Setting) {
	r.t.Helper()
	_, err := r.direct.Queues().Update(r.ctx, "q", settings...)
	require.NoError(r.t, err)
}

func (r *rig) create(kind client.Entities, name string, settings ...client.Setting) {
	r.t.Helper()
	_, err := kind.Create(r.ctx, name, settings...)
	require.NoError(r.t, err)
}

// A fetcher is a receiver or a session.
type fetcher interface {
	Fetch(context.Context, int, time.Duration) ([]*client.Received, error)
}

// fetch takes exactly these messages.
func (r *rig) fetch(from fetcher, ids ...string) []*client.Received {
	r.t.Helper()
	messages, err := from.Fetch(r.ctx, len(ids), patience)
	require.NoError(r.t, err)
	var got []string
	for _, m := range messages {
		got = append(got, m.ID)
	}
	require.Equal(r.t, ids, got)
	return messages
}

func (r *rig) requireNothingFor(from fetcher) {
	r.t.Helper()
	messages, err := from.Fetch(r.ctx, 1, 0)
	require.NoError(r.t, err)
	require.Empty(r.t, messages)
}

func (r *rig) requireStored(pending []*client.Pending) {
	r.t.Helper()
	for _, p := range pending {
		_, err := p.Wait(r.ctx)
		require.NoError(r.t, err)
	}
}

// keyFor returns a key that belongs to one of n fragments.
func keyFor(fragment, n uint32) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint("key", i); api.SlotOf(key)%n == fragment {
			return key
		}
	}
}

func (r *rig) receiveOne(from *client.Receiver) *client.Received {
	r.t.Helper()
	messages, err := from.Receive(r.ctx, 1)
	require.NoError(r.t, err)
	require.Len(r.t, messages, 1)
	return messages[0]
}

// stored lists all that the queue holds.
func (r *rig) stored(options ...client.ReceiveOption) []*client.Stored {
	r.t.Helper()
	return r.storedIn("q", options...)
}

func (r *rig) storedIn(entity string, options ...client.ReceiveOption) (all []*client.Stored) {
	r.t.Helper()
	for cursor := []byte(nil); ; {
		page, err := r.direct.Peek(r.ctx, entity, cursor, 1000, options...)
		require.NoError(r.t, err)
		if len(page.Messages) == 0 {
			return all
		}
		all, cursor = append(all, page.Messages...), page.Cursor
	}
}

func (r *rig) storedInSession(id string) []*client.Stored {
	r.t.Helper()
	page, err := r.direct.PeekSession(r.ctx, "q", id, nil, 1000)
	require.NoError(r.t, err)
	return page.Messages
}

func idsOf(messages []*client.Stored) (ids []string) {
	for _, m := range messages {
		ids = append(ids, m.ID)
	}
	return ids
}

func (r *rig) counts() *api.Counts {
	r.t.Helper()
	queue, err := r.direct.Queues().Get(r.ctx, "q")
	require.NoError(r.t, err)
	return queue.Counts
}

// requireUntouched checks that n messages are left, with no lock and no delivery counted.
func (r *rig) requireUntouched(n int) {
	r.t.Helper()
	require.Zero(r.t, r.counts().Locked)
	left := r.stored()
	require.Len(r.t, idsOf(left), n)
	for _, m := range left {
		require.Zero(r.t, m.DeliveryCount, "message %s", m.ID)
	}
}

// await polls on the test's own goroutine, so that condition may use require.
func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	for began := time.Now(); !condition(); time.Sleep(5 * time.Millisecond) {
		require.Less(r.t, time.Since(began), patience, "waiting until %s", what)
	}
}

// metric sums the series whose names begin with prefix.
func (r *rig) metric(prefix string) (sum int) {
	r.t.Helper()
	response, err := http.Get("http://" + r.node.HTTPAddr() + "/metrics")
	require.NoError(r.t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(strings.Fields(line)[1], 64)
			require.NoError(r.t, err)
			sum += int(value)
		}
	}
	return sum
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

const surelyFailed, outcomeUnknown = false, true

func requireError(t *testing.T, err error, kind *client.Error, unknown bool, says ...string) {
	t.Helper()
	require.ErrorIs(t, err, kind)
	var e *client.Error
	require.ErrorAs(t, err, &e)
	require.Equal(t, kind.Retryable, e.Retryable, "retryable: %v", err)
	require.Equal(t, unknown, e.OutcomeUnknown, "outcome unknown: %v", err)
	for _, text := range says {
		require.ErrorContains(t, err, text)
	}
}
