package rpc

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/busd/busd/api"
	"github.com/busd/busd/internal/race"
)

func TestCompressedRequestExpandsOnlyToTheFrameLimit(t *testing.T) {
	r := newRig(t)
	send := func(size int) error {
		_, err := r.Send(r.ctx, &api.SendRequest{Entity: "q", Messages: []*api.Message{{Body: make([]byte, size)}}}, grpc.UseCompressor(gzip.Name))
		return err
	}
	require.NoError(t, send(1<<20))
	if !testing.Short() && !race.Enabled() { // the detector makes gzip many times slower
		require.Equal(t, codes.ResourceExhausted, status.Code(send(api.MaxFrameBytes)))
	}
	require.EqualValues(t, 1, r.counts().Active)
}

func TestCallsWithoutCredentialsAreNotExpanded(t *testing.T) {
	r := newRig(t)
	health, request := grpc_health_v1.NewHealthClient(r.conn), &grpc_health_v1.HealthCheckRequest{}
	_, err := health.Check(r.ctx, request, grpc.UseCompressor(gzip.Name))
	require.ErrorContains(t, err, "cannot be compressed")
	watch, err := health.Watch(r.ctx, request, grpc.UseCompressor(gzip.Name))
	require.NoError(t, err)
	_, err = watch.Recv()
	require.ErrorContains(t, err, "cannot be compressed")
	_, err = health.Check(r.ctx, request)
	require.NoError(t, err)
}
