package client

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/busd/busd/api"
)

// A muteNode takes calls, and answers none.
type muteNode struct {
	api.UnimplementedMessagingServer
	called chan struct{}
}

func (m muteNode) Locate(ctx context.Context, _ *api.LocateRequest) (*api.LocateResponse, error) {
	close(m.called)
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestASilentNodeIsDroppedThoughAnotherAddressWasTriedAfterIt(t *testing.T) {
	listen := func() net.Listener {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { _ = l.Close() })
		return l
	}
	slow, other := listen(), listen()
	c, err := New(slow.Addr().String()+","+other.Addr().String(), Plaintext())
	require.NoError(t, err)
	defer c.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	front, ended := c.router.front, make(chan error, 1)
	go func() {
		_, err := api.NewMessagingClient(front.conn).Locate(ctx, &api.LocateRequest{})
		ended <- err
	}()

	// gRPC tries the next address while the first is slow, and keeps whichever answers.
	loser, err := other.Accept()
	require.NoError(t, err)
	defer loser.Close()
	_, err = loser.Read(make([]byte, 1))
	require.NoError(t, err)
	server, mute := grpc.NewServer(), muteNode{called: make(chan struct{})}
	defer server.Stop()
	api.RegisterMessagingServer(server, mute)
	go func() { _ = server.Serve(slow) }()
	select {
	case <-mute.called:
	case err := <-ended:
		require.FailNow(t, "the call did not arrive", err)
	}

	c.router.mu.Lock()
	front.name, front.silent = "given up", time.Now().Add(-probeEvery)
	c.router.dropSilent()
	c.router.mu.Unlock()
	require.Equal(t, codes.Unavailable, status.Code(<-ended))
}
