package client_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

func TestNewRefusesBadSettings(t *testing.T) {
	for _, address := range []string{"", "127.0.0.1", "127.0.0.1:", "http://127.0.0.1:1", "127.0.0.1:1,"} {
		_, err := client.New(address)
		requireError(t, err, client.ErrInvalidArgument, surelyFailed, "host:port")
	}
	_, err := client.New("127.0.0.1:0", client.RetryFor(time.Hour))
	requireError(t, err, client.ErrInvalidArgument, surelyFailed, "5m")
}

func TestClientUsesTheAddressThatAnswers(t *testing.T) {
	r := newRig(t)
	_, err := r.dial(newProxy(t).addr()+", "+r.node.Addr()).Queues().Get(r.ctx, "q")
	require.NoError(t, err)
}

func TestClosingLeavesNoGoroutine(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) }) // after the rig has closed its clients and its node
	r := newRig(t, client.Fragments(4))
	r.fill(1000)
	r.Receiver("q") // never used
	r.receiveUntilPrefetching(r.Receiver("q"))
	r.restart()
	r.fill(1)
	r.receiveOne(r.Receiver("q", client.ReceiveAndDelete()))
	p := r.process(r.Client, succeed, client.Concurrency(4))
	r.await("it is under way", func() bool { return p.handled() > 0 })
}

func TestClosingLeavesNoGoroutineOfSessionsOrTransactions(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	r := newRig(t, client.Fragments(4), client.Sessions())
	r.fillSessions(20, numbered(20)...)
	r.fetch(r.accept("0"), "0/0") // never closed
	p := r.processSessions(r.Client, func(ctx context.Context, m *client.Received) error {
		_, err := r.Begin("q").Complete(m).Commit(ctx)
		return err
	})
	r.await("it is under way", func() bool { return p.handled() > 20 })
}

func TestAdminCalls(t *testing.T) {
	r := newRig(t, client.Fragments(2))
	_, err := r.Queues().Create(r.ctx, "Q")
	requireError(t, err, client.ErrAlreadyExists, surelyFailed)
	_, err = r.Queues().Create(r.ctx, "other", client.Fragments(-1))
	requireError(t, err, client.ErrInvalidArgument, surelyFailed, "256")

	_, err = r.Queues().Update(r.ctx, "q", client.MaxDeliveries(3))
	require.NoError(t, err)
	queues, err := r.Queues().List(r.ctx)
	require.NoError(t, err)
	require.Len(t, queues, 1)
	assert.EqualValues(t, 3, queues[0].Settings.GetMaxDeliveries())
	assert.Len(t, queues[0].Fragments, 2)

	r.fill(10)
	purge, err := r.Queues().Purge(r.ctx, "q")
	require.NoError(t, err)
	assert.EqualValues(t, 10, purge.Purged)

	store, err := r.SetStoreEnabled(r.ctx, queues[0].Fragments[1].Store, false)
	require.NoError(t, err)
	assert.Equal(t, api.StoreState_STORE_STATE_DISABLED, store.State)
	page, err := r.Peek(r.ctx, "q", nil, 1)
	require.NoError(t, err)
	assert.Equal(t, []uint32{1}, page.UnavailableFragments)
	deletion, err := r.Queues().Delete(r.ctx, "q")
	require.NoError(t, err)
	assert.Equal(t, []uint32{1}, deletion.PendingFragments)
	_, err = r.Queues().Get(r.ctx, "q")
	requireError(t, err, client.ErrNotFound, surelyFailed)
}
