package client_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

// beforeSettling is a tracer with something to do just before each settlement leaves.
type beforeSettling func([]*client.Received)

func (do beforeSettling) Start(ctx context.Context, op client.Operation) (context.Context, client.Span) {
	if op.Type == client.SettleOperation {
		do(op.Received)
	}
	return ctx, do
}

func (beforeSettling) TraceContext() client.TraceContext { return client.TraceContext{} }
func (beforeSettling) End(error)                         {}

func TestNoFetchPassesAMessageThatCouldNotBeDeleted(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Sessions())
	r.fillSessions(2, "a")
	var impatient *client.Client
	sever := sync.OnceFunc(func() {
		r.proxy.sever()
		r.awaitOutage(impatient)
	})
	impatient = r.dial(r.proxy.addr(), client.RetryFor(0), client.Tracing(beforeSettling(func([]*client.Received) { sever() })))
	s, err := impatient.AcceptSession(r.ctx, "q", "a", client.ReceiveAndDelete())
	require.NoError(t, err)
	_, err = s.Fetch(r.ctx, 1, 0)
	requireError(t, err, client.ErrUnavailable, surelyFailed)

	r.proxy.point(r.node.Addr())
	r.await("it is back", func() bool { _, err := impatient.Stores(r.ctx); return err == nil })
	passing, err := s.Fetch(r.ctx, 1, 0)
	require.Empty(t, passing)
	requireError(t, err, client.ErrSessionLockLost, surelyFailed, "given up")

	require.NoError(t, s.Close(r.ctx))
	r.await("it is free", func() bool { return len(r.heldSessions()) == 0 })
	r.fetch(r.accept("a"), "a/0", "a/1")
}

// A long fetch is deleted in several frames, of which any can fail.
func TestAFetchThatIsDeletedInPartKeepsItsSessionsOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Sessions(), client.Fragments(2))
	id := keyFor(0, 2)
	r.fillSessions(3, id)
	queue, err := r.Queues().Get(r.ctx, "q")
	require.NoError(t, err)
	_, err = r.SetStoreEnabled(r.ctx, queue.Fragments[1].Store, false)
	require.NoError(t, err)

	unlucky := r.dial(r.proxy.addr(), client.Tracing(beforeSettling(func(messages []*client.Received) {
		messages[0].Misdirect(1)
		messages[2].Misdirect(1)
	})))
	s, err := unlucky.AcceptSession(r.ctx, "q", id, client.ReceiveAndDelete())
	require.NoError(t, err)
	got, err := s.Fetch(r.ctx, 3, 0)
	require.NoError(t, err)
	require.Len(t, got, 2)
	require.Equal(t, []string{id + "/0", id + "/1"}, []string{got[0].ID, got[1].ID})
	_, err = s.Fetch(r.ctx, 1, 0)
	requireError(t, err, client.ErrSessionLockLost, surelyFailed, "given up")

	r.await("it is free", func() bool { return len(r.heldSessions()) == 0 })
	r.fetch(r.accept(id), id+"/0", id+"/2")
}
