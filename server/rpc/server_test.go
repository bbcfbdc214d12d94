package rpc

import (
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a server and a stock gRPC client: the default codec, and the default limits.
type rig struct {
	api.MessagingClient
	api.AdminClient
	t      testing.TB
	ctx    context.Context
	conn   *grpc.ClientConn
	broker *broker.Broker
	server *Server
}

// newRig has the plain queue "q".
func newRig(t testing.TB) *rig {
	options := broker.Options{Dir: "/data", NodeID: "test", Stores: 2, FS: vfs.NewMem()}
	require.NoError(t, broker.Found(options))
	b := broker.Open(options)
	t.Cleanup(b.Close)
	require.NoError(t, b.AwaitStores(t.Context()))
	r := serve(t, b)
	_, err := r.CreateEntity(r.ctx, &api.CreateEntityRequest{Name: "q"})
	require.NoError(t, err)
	return r
}

func serve(t testing.TB, b *broker.Broker, options ...Option) *rig {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := New(b, slog.New(slog.DiscardHandler), options...)
	go func() { _ = s.Serve(listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(func() {
		cancel()
		_ = conn.Close()
		s.Stop()
	})
	return &rig{api.NewMessagingClient(conn), api.NewAdminClient(conn), t, ctx, conn, b, s}
}

func (r *rig) send(messages ...*api.Message) []*api.SendResult {
	r.t.Helper()
	response, err := r.Send(r.ctx, &api.SendRequest{Entity: "q", Messages: messages})
	require.NoError(r.t, err)
	require.Len(r.t, response.Results, len(messages))
	return response.Results
}

func (r *rig) counts() *api.Counts {
	r.t.Helper()
	queue, err := r.broker.GetEntity(api.Kind_KIND_QUEUE, "q")
	require.NoError(r.t, err)
	return queue.Counts
}

func requireStatus(t *testing.T, err error, code codes.Code, kind *api.Error, says string) {
	t.Helper()
	require.Equal(t, code, status.Code(err), "%v", err)
	require.ErrorIs(t, api.AsError(err), kind)
	require.ErrorContains(t, err, says)
}

func TestPlainCallsCarryAMessageThrough(t *testing.T) {
	r := newRig(t)
	sent := r.send(&api.Message{Body: []byte("first")}, &api.Message{SessionId: new("a"), PartitionKey: "b"}, &api.Message{Id: "last"})
	assert.Len(t, sent[0].Id, 26)
	assert.ErrorIs(t, sent[1].Error, api.ErrInvalidArgument)

	peeked, err := r.Peek(r.ctx, &api.PeekRequest{Entity: "q", MaxMessages: 10})
	require.NoError(t, err)
	require.Len(t, peeked.Deliveries, 2)
	assert.Equal(t, sent[0].Id, peeked.Deliveries[0].Message.Id)

	received, err := r.Receive(r.ctx, &api.ReceiveRequest{Entity: "q"})
	require.NoError(t, err)
	require.Len(t, received.Deliveries, 1)
	d := received.Deliveries[0]
	assert.Equal(t, "first", string(d.Message.Body))
	assert.Equal(t, sent[0].Sequence, d.Sequence)
	assert.Empty(t, d.EncodedMessage)

	renew := &api.RenewRequest{Entity: "q", LockTokens: [][]byte{d.LockToken}}
	renewed, err := r.Renew(r.ctx, renew)
	require.NoError(t, err)
	assert.Greater(t, renewed.LockedUntilUnixMicros, d.LockedUntilUnixMicros)

	settle := &api.SettleRequest{Entity: "q", Settlements: []*api.Settlement{{LockToken: d.LockToken}}}
	_, err = r.Settle(r.ctx, settle)
	require.NoError(t, err)
	_, err = r.Settle(r.ctx, settle)
	requireStatus(t, err, codes.FailedPrecondition, api.ErrLockLost, "lock")
	_, err = r.Renew(r.ctx, renew)
	requireStatus(t, err, codes.FailedPrecondition, api.ErrLockLost, "lock")
	settle.Settlements = append(settle.Settlements, &api.Settlement{LockToken: []byte("short")})
	settled, err := r.Settle(r.ctx, settle)
	require.NoError(t, err)
	assert.Len(t, settled.Failures, 2)

	received, err = r.Receive(r.ctx, &api.ReceiveRequest{Entity: "q", Delete: true, Wait: durationpb.New(time.Hour)})
	require.NoError(t, err)
	assert.Equal(t, "last", received.Deliveries[0].Message.Id)
	assert.Empty(t, received.Deliveries[0].LockToken)
	assert.Zero(t, r.counts().Active+r.counts().Locked)

	received, err = r.Receive(r.ctx, &api.ReceiveRequest{Entity: "q", Wait: durationpb.New(time.Millisecond)})
	require.NoError(t, err)
	assert.Empty(t, received.Deliveries)
}

func TestPlainAdminCalls(t *testing.T) {
	r := newRig(t)
	r.send(&api.Message{})
	_, err := r.CreateEntity(r.ctx, &api.CreateEntityRequest{Name: "q"})
	requireStatus(t, err, codes.AlreadyExists, api.ErrAlreadyExists, "q")
	_, err = r.UpdateEntity(r.ctx, &api.UpdateEntityRequest{Name: "q", Settings: &api.Settings{MaxDeliveries: new(uint32(3))}})
	require.NoError(t, err)
	_, err = r.UpdateEntity(r.ctx, &api.UpdateEntityRequest{Name: "q"})
	require.NoError(t, err)
	list, err := r.ListEntities(r.ctx, &api.ListEntitiesRequest{})
	require.NoError(t, err)
	assert.EqualValues(t, 3, list.Entities[0].Settings.GetMaxDeliveries())
	purge, err := r.PurgeEntity(r.ctx, &api.PurgeEntityRequest{Name: "q"})
	require.NoError(t, err)
	assert.EqualValues(t, 1, purge.Purged)

	_, err = r.SetStoreEnabled(r.ctx, &api.SetStoreEnabledRequest{Id: 1})
	require.NoError(t, err)
	stores, err := r.ListStores(r.ctx, &api.ListStoresRequest{})
	require.NoError(t, err)
	assert.Equal(t, api.StoreState_STORE_STATE_DISABLED, stores.Stores[1].State)

	_, err = r.DeleteEntity(r.ctx, &api.DeleteEntityRequest{Name: "q"})
	require.NoError(t, err)
	_, err = r.GetEntity(r.ctx, &api.GetEntityRequest{Name: "q"})
	requireStatus(t, err, codes.NotFound, api.ErrNotFound, `"q"`)
}

func TestPlainCallsRefuseBadInput(t *testing.T) {
	r := newRig(t)
	_, err := r.Send(r.ctx, &api.SendRequest{Entity: "q"})
	requireStatus(t, err, codes.InvalidArgument, api.ErrInvalidArgument, "no messages")
	_, err = r.Send(r.ctx, &api.SendRequest{Entity: "q", Messages: []*api.Message{{Body: make([]byte, 2<<20)}}})
	requireStatus(t, err, codes.InvalidArgument, api.ErrTooLarge, "limit is 1.0 MiB")
	_, err = r.Receive(r.ctx, &api.ReceiveRequest{Entity: "q", Subqueue: 9})
	requireStatus(t, err, codes.InvalidArgument, api.ErrInvalidArgument, "subqueue")
	_, err = r.Peek(r.ctx, &api.PeekRequest{Entity: "q", Cursor: []byte{0xff}})
	requireStatus(t, err, codes.InvalidArgument, api.ErrInvalidArgument, "cursor")
	_, err = r.Settle(r.ctx, &api.SettleRequest{Entity: "q", Settlements: []*api.Settlement{{}}})
	requireStatus(t, err, codes.InvalidArgument, api.ErrInvalidArgument, "token")
}

func TestResponsesFitTheDefaultLimit(t *testing.T) {
	const total = 6
	r := newRig(t)
	for range total {
		r.send(&api.Message{Body: make([]byte, 1<<20)})
	}
	peeked, err := r.Peek(r.ctx, &api.PeekRequest{Entity: "q", MaxMessages: total})
	require.NoError(t, err)
	assert.NotEmpty(t, peeked.Deliveries)
	for got := 0; got < total; {
		received, err := r.Receive(r.ctx, &api.ReceiveRequest{Entity: "q", MaxMessages: total})
		require.NoError(t, err)
		require.NotEmpty(t, received.Deliveries)
		got += len(received.Deliveries)
	}
}

func TestDeadLetterReasonsFitTheDefaultLimit(t *testing.T) {
	const total = 600
	r := newRig(t)
	messages := make([]*api.Message, total)
	for i := range messages {
		messages[i] = &api.Message{}
	}
	r.send(messages...)
	received, err := r.Receive(r.ctx, &api.ReceiveRequest{Entity: "q", MaxMessages: total})
	require.NoError(t, err)
	settle, text := &api.SettleRequest{Entity: "q"}, strings.Repeat("x", api.MaxReasonChars)
	for _, d := range received.Deliveries {
		settle.Settlements = append(settle.Settlements, &api.Settlement{
			LockToken: d.LockToken, Action: api.Action_ACTION_DEAD_LETTER, DeadLetterReason: text, DeadLetterDescription: text,
		})
	}
	_, err = r.Settle(r.ctx, settle)
	require.NoError(t, err)
	require.EqualValues(t, total, r.counts().DeadLetter)

	_, err = r.Peek(r.ctx, &api.PeekRequest{Entity: "q", Subqueue: api.Subqueue_SUBQUEUE_DEAD_LETTER, MaxMessages: total})
	assert.NoError(t, err)
	_, err = r.Receive(r.ctx, &api.ReceiveRequest{Entity: "q", Subqueue: api.Subqueue_SUBQUEUE_DEAD_LETTER, MaxMessages: total})
	assert.NoError(t, err)
}

func TestReflectionDescribesTheAPI(t *testing.T) {
	r := newRig(t)
	stream, err := grpc_reflection_v1.NewServerReflectionClient(r.conn).ServerReflectionInfo(r.ctx)
	require.NoError(t, err)
	for _, symbol := range []string{"busd.v1.Messaging", "busd.v1.Admin", "grpc.health.v1.Health"} {
		require.NoError(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{
			MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: symbol},
		}))
		response, err := stream.Recv()
		require.NoError(t, err)
		assert.NotEmpty(t, response.GetFileDescriptorResponse().GetFileDescriptorProto(), symbol)
	}
}

func TestDrainAnswersWhatItTookAndEndsTheRest(t *testing.T) {
	r := newRig(t)
	_, err := r.CreateEntity(r.ctx, &api.CreateEntityRequest{Name: "idle"})
	require.NoError(t, err)
	var polling, sending, stopping errgroup.Group
	polling.Go(func() error {
		_, err := r.Receive(r.ctx, &api.ReceiveRequest{Entity: "idle", Wait: durationpb.New(time.Hour)})
		return err
	})
	pushes, err := r.ReceiveStream(r.ctx)
	require.NoError(t, err)
	require.NoError(t, pushes.Send(&api.Credit{Entity: "idle", Messages: 1}))

	stream, err := r.SendStream(r.ctx)
	require.NoError(t, err)
	sending.Go(func() (err error) {
		for number := uint64(1); err == nil; number++ {
			err = stream.Send(frame(number))
		}
		return err
	})
	var answered uint64
	for _, err = stream.Recv(); err == nil; _, err = stream.Recv() {
		if answered++; answered == 50 {
			stopping.Go(func() error { r.server.Stop(); return nil })
		}
	}
	requireStatus(t, err, codes.Unavailable, api.ErrUnavailable, "shutting down")
	assert.False(t, api.AsError(err).OutcomeUnknown)
	require.NoError(t, stopping.Wait())
	assert.Equal(t, answered, r.counts().Active)

	assert.ErrorIs(t, sending.Wait(), io.EOF)
	assert.Equal(t, codes.Unavailable, status.Code(polling.Wait()))
	_, err = pushes.Recv()
	requireStatus(t, err, codes.Unavailable, api.ErrUnavailable, "shutting down")
}
