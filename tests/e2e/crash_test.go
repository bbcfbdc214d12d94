package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/client"
)

const (
	crashLock = 3 * time.Second
	// maxBacklog holds the senders back, so that the final drain is short.
	maxBacklog = 3000
)

// A ledger accounts for every message of a load.
type ledger struct {
	t  *testing.T
	mu sync.Mutex
	// acknowledged and delivered have each id's sequence number.
	acknowledged, delivered map[string]uint64
	completedAt             map[string]time.Time
	// doubtful has the ids with a completion whose outcome is unknown.
	doubtful map[string]bool
}

func (l *ledger) totals() (acknowledged, delivered, completed int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.acknowledged), len(l.delivered), len(l.completedAt)
}

func bodyOf(id string) []byte { return []byte(strings.Repeat(id, 20)) }

// send keeps window messages in flight until stop ends. With a key, it checks their order.
func (l *ledger) send(stop context.Context, sender *client.Sender, name, key string, window int) error {
	ctx := l.t.Context()
	var last client.SendResult
	for next := 0; stop.Err() == nil; {
		if acknowledged, delivered, _ := l.totals(); acknowledged-delivered > maxBacklog {
			<-time.After(poll)
			continue
		}
		sends := make([]*client.Pending, window)
		for i := range sends {
			id := fmt.Sprintf("%s-%d", name, next)
			sends[i], next = sender.SendAsync(ctx, &client.Message{ID: id, PartitionKey: key, Body: bodyOf(id)}), next+1
		}
		for _, pending := range sends {
			result, err := pending.Wait(ctx)
			if err != nil {
				return fmt.Errorf("sending %s: %w", result.ID, err)
			}
			if key != "" && last.ID != "" && (result.Fragment() != last.Fragment() || result.Sequence <= last.Sequence) {
				return fmt.Errorf("%+v is stored out of order with %+v", result, last)
			}
			last = result
			l.mu.Lock()
			l.acknowledged[result.ID] = result.Sequence
			l.mu.Unlock()
		}
	}
	return nil
}

func (l *ledger) handle(ctx context.Context, m *client.Received) error {
	l.mu.Lock()
	assert.Equal(l.t, bodyOf(m.ID), m.Body)
	if sequence, again := l.delivered[m.ID]; again {
		assert.Equal(l.t, sequence, m.Sequence, "%s is stored twice", m.ID)
	}
	l.delivered[m.ID] = m.Sequence
	// A copy that was prefetched before a crash may be handled late, so what counts is when it was locked.
	if at, completed := l.completedAt[m.ID]; completed {
		assert.True(l.t, m.LockedUntil.Add(-crashLock).Before(at), "%s was delivered after it was completed", m.ID)
	}
	l.mu.Unlock()

	err := m.Complete(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	if e, failed := errors.AsType[*client.Error](err); failed {
		l.doubtful[m.ID] = l.doubtful[m.ID] || e.OutcomeUnknown
		return err
	}
	_, twice := l.completedAt[m.ID]
	assert.False(l.t, twice, "%s was completed twice", m.ID)
	l.completedAt[m.ID] = time.Now()
	return nil
}

func TestKillsUnderLoadLoseNothing(t *testing.T) {
	n := newNode(t)
	admin := n.client()
	_, err := admin.Queues().Create(t.Context(), "q", client.Fragments(16), client.LockDuration(crashLock), client.MaxDeliveries(1000))
	require.NoError(t, err)
	l := &ledger{
		t: t, acknowledged: map[string]uint64{}, delivered: map[string]uint64{},
		completedAt: map[string]time.Time{}, doubtful: map[string]bool{},
	}

	sending, stopSending := context.WithCancel(t.Context())
	defer stopSending()
	receiving, stopReceiving := context.WithCancel(t.Context())
	defer stopReceiving()
	senders, sending := errgroup.WithContext(sending)
	var receivers errgroup.Group
	for i := range 2 {
		c := n.client()
		for j, window := range []int{1, 1, 16, 64} {
			name := fmt.Sprint(i, "-", j)
			senders.Go(func() error { return l.send(sending, c.Sender("q"), "keyed-"+name, name, window) })
			senders.Go(func() error { return l.send(sending, c.Sender("q"), "keyless-"+name, "", window) })
		}
		receivers.Go(func() error { return c.Process(receiving, "q", l.handle, client.Concurrency(64)) })
	}

	awaitTraffic := func() {
		sentBefore, _, completedBefore := l.totals()
		require.Eventually(t, func() bool {
			sent, _, completed := l.totals()
			return sending.Err() != nil || sent > sentBefore+1000 && completed > completedBefore+1000
		}, patience, poll)
		require.NoError(t, context.Cause(sending))
	}
	for range 6 {
		awaitTraffic()
		n.kill()
		n.start()
	}
	awaitTraffic()
	stopSending()
	require.NoError(t, senders.Wait())
	require.Eventually(t, func() bool {
		q, err := admin.Queues().Get(t.Context(), "q")
		return err == nil && q.Counts.Active+q.Counts.Locked == 0
	}, patience, poll)
	stopReceiving()
	require.NoError(t, receivers.Wait())

	for id, sequence := range l.acknowledged {
		require.Equal(t, sequence, l.delivered[id], "%s was not delivered as it was acknowledged", id)
		_, completed := l.completedAt[id]
		require.True(t, completed || l.doubtful[id], "%s is gone, though each completion surely failed", id)
	}
	acknowledged, delivered, completed := l.totals()
	assert.Equal(t, acknowledged, delivered)
	t.Logf("%d acknowledged, %d delivered, %d confirmed complete", acknowledged, delivered, completed)

	n.kill()
	n.start()
	assert.Equal(t, []string{"serving", "serving", "serving", "serving"}, n.storeStates())
	assert.Zero(t, n.queue("q").Counts, "a completed message has come back")
}
