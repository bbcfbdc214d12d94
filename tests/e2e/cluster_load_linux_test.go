package e2e

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/client"
)

// A load sends keyed, keyless and scheduled messages, receives them, and accounts for each. No send may fail.
type load struct {
	cluster *cluster
	client  *client.Client
	// handle is how long a handler takes.
	handle time.Duration

	sending           context.Context
	stop, stopWorking context.CancelFunc
	senders           *errgroup.Group
	workers           errgroup.Group
	// rounds counts the bursts that have been acknowledged, each of which has gone to every fragment.
	rounds atomic.Int64

	mu sync.Mutex
	// sent and received have each id's sequence number.
	sent, received map[string]uint64
	redelivered    int
	failures       []error
}

const (
	loadFragments = 8
	loadKeys      = 32
	loadBacklog   = 2000
)

func (c *cluster) startLoad(through *member, handle time.Duration) *load {
	through.run(fmt.Sprintf("queue create ledger --fragments %d --lock 5s --max-deliveries 1000", loadFragments))
	l := &load{cluster: c, client: c.client(through, client.RetryFor(2*patience)), handle: handle, sent: map[string]uint64{}, received: map[string]uint64{}}
	l.sending, l.stop = context.WithCancel(c.t.Context())
	l.senders, l.sending = errgroup.WithContext(l.sending)
	l.senders.Go(l.send)
	var working context.Context
	working, l.stopWorking = context.WithCancel(c.t.Context())
	for range 2 {
		l.workers.Go(func() error {
			return l.client.Process(working, "ledger", l.receive, client.Concurrency(32), client.OnError(l.noteFailure))
		})
	}
	return l
}

func (l *load) send() error {
	ctx := l.cluster.t.Context()
	for round := 0; l.sending.Err() == nil; {
		l.mu.Lock()
		backlog := len(l.sent) - len(l.received)
		l.mu.Unlock()
		if <-time.After(poll); backlog > loadBacklog {
			continue
		}
		var sends []*client.Pending
		for key := range loadKeys {
			for step := range 2 {
				m := &client.Message{ID: fmt.Sprintf("%d/%d", key, 2*round+step), Body: make([]byte, 1000), PartitionKey: strconv.Itoa(key)}
				sends = append(sends, l.client.Sender("ledger").SendAsync(ctx, m))
			}
		}
		sends = append(sends,
			l.client.Sender("ledger").SendAsync(ctx, &client.Message{ID: fmt.Sprint("keyless ", round)}),
			l.client.Sender("ledger").SendAsync(ctx, &client.Message{ID: fmt.Sprint("scheduled ", round), PartitionKey: "s", ScheduledAt: time.Now().Add(time.Second)}))
		for _, pending := range sends {
			result, err := pending.Wait(ctx)
			if err != nil {
				return fmt.Errorf("sending %s: %w", result.ID, err)
			}
			l.mu.Lock()
			l.sent[result.ID] = result.Sequence
			l.mu.Unlock()
		}
		round++
		l.rounds.Add(1)
	}
	return nil
}

func (l *load) receive(_ context.Context, m *client.Received) error {
	l.mu.Lock()
	first, again := l.received[m.ID]
	l.received[m.ID] = m.Sequence
	if again {
		l.redelivered++
	}
	l.mu.Unlock()
	assert.False(l.cluster.t, again && first != m.Sequence, "%s was stored twice", m.ID)
	<-time.After(l.handle)
	return nil
}

func (l *load) noteFailure(_ *client.Received, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failures = append(l.failures, err)
}

// awaitTraffic waits until every fragment has taken sends, and messages have been received.
func (l *load) awaitTraffic() {
	t := l.cluster.t
	t.Helper()
	count := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.received)
	}
	rounds, received := l.rounds.Load(), count()
	require.Eventually(t, func() bool { return l.sending.Err() != nil || l.rounds.Load() > rounds+3 && count() > received }, patience, poll)
	require.NoError(t, context.Cause(l.sending))
}

// account requires that each message was stored once, in its key's order, and has been received.
func (l *load) account() {
	t := l.cluster.t
	t.Helper()
	l.stop()
	require.NoError(t, l.senders.Wait())
	l.cluster.up().awaitCounts("ledger", counts{})
	l.stopWorking()
	require.NoError(t, l.workers.Wait())

	require.Len(t, l.received, len(l.sent))
	for id, sequence := range l.sent {
		var key, step int
		if _, err := fmt.Sscanf(id, "%d/%d", &key, &step); err != nil {
			require.NotZero(t, l.received[id], id)
			continue
		}
		require.Equal(t, sequence, l.received[id], id)
		require.Greater(t, sequence, l.sent[fmt.Sprintf("%d/%d", key, step-1)], "%s is out of order", id)
	}
	t.Logf("%d messages, %d redelivered", len(l.sent), l.redelivered)
}
