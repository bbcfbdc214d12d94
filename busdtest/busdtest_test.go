package busdtest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/busdtest"
	"github.com/busd/busd/client"
	"github.com/busd/busd/server"
)

// docs/testing.md shows this test.
func TestReminderComesAfterAnHour(t *testing.T) {
	b := busdtest.Start(t)
	_, err := b.Queue("reminders").Send(t.Context(), &client.Message{ScheduledAt: b.Now().Add(time.Hour)})
	require.NoError(t, err)

	b.Advance(59 * time.Minute)
	require.Equal(t, client.StateScheduled, b.Messages("reminders")[0].State)
	b.Advance(time.Minute)
	require.Equal(t, client.StateActive, b.Messages("reminders")[0].State)
}

func counts(t *testing.T, b *busdtest.Broker, entity string) *api.Counts {
	e, err := b.Entities().Get(t.Context(), entity)
	require.NoError(t, err)
	return e.Counts
}

func TestAdvanceLapsesLocks(t *testing.T) {
	b := busdtest.Start(t)
	_, err := b.Queue("q", client.Sessions(), client.LockDuration(time.Minute)).Send(t.Context(), &client.Message{SessionID: "s"})
	require.NoError(t, err)
	_, err = b.Queue("plain", client.MaxDeliveries(1)).Send(t.Context(), &client.Message{})
	require.NoError(t, err)
	_, err = b.AcceptSession(t.Context(), "q", "s")
	require.NoError(t, err)
	held, err := b.Receiver("plain").Fetch(t.Context(), 1, 0)
	require.NoError(t, err)

	b.Advance(time.Minute)
	assert.EqualValues(t, 1, counts(t, b, "plain").DeadLetter)
	assert.ErrorIs(t, held[0].Complete(t.Context()), client.ErrLockLost)
	_, err = b.Connect().AcceptSession(t.Context(), "q", "s")
	assert.NoError(t, err)
}

// There are more messages than one sweep takes.
func TestAdvanceFinishesAllThatCameDue(t *testing.T) {
	b := busdtest.Start(t, func(c *server.Config) { c.Stores = 2 })
	sender := b.Topic("t", client.Fragments(2))
	subscription := b.Subscription("t", "s", client.TimeToLive(time.Hour), client.DeadLetterOnExpiry(true))
	b.Queue("idle", client.AutoDeleteOnIdle(time.Hour))
	const n = 5000
	for i := range n {
		sender.SendAsync(t.Context(), &client.Message{ScheduledAt: b.Now().Add(time.Duration(i+1) * time.Millisecond)})
	}
	require.NoError(t, sender.Flush(t.Context()))

	b.Advance(time.Minute)
	assert.EqualValues(t, n, counts(t, b, subscription).Active)
	b.Advance(time.Hour)
	assert.EqualValues(t, n, counts(t, b, subscription).DeadLetter)
	_, err := b.Queues().Get(t.Context(), "idle")
	assert.ErrorIs(t, err, client.ErrNotFound)
}

func TestOptions(t *testing.T) {
	b := busdtest.Start(t, busdtest.Topology("../examples/topology.yaml"), busdtest.Azure(), func(c *server.Config) {
		c.RootKey, c.TLS = "a-root-key-that-is-long-enough-to-pass", true
	})
	assert.Len(t, b.Node.AzureAddrs(), 1)
	queues, err := b.Queues().List(t.Context())
	require.NoError(t, err)
	assert.NotEmpty(t, queues)
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		busdtest.Start(b).Queue("q")
	}
}
