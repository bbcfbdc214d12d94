package client_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

// beforeSettling is a tracer with something to do just before each settlement leaves.
type beforeSettling func()

func (do beforeSettling) Start(ctx context.Context, op client.Operation) (context.Context, client.Span) {
	if op.Type == client.SettleOperation {
		do()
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
	impatient = r.dial(r.proxy.addr(), client.RetryFor(0), client.Tracing(beforeSettling(sync.OnceFunc(func() {
		r.proxy.sever()
		r.awaitOutage(impatient)
	}))))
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
