package rpc

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/busd/busd/access"
	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
)

// frame is a good frame of one message.
func frame(number uint64) *api.SendFrame {
	message, _ := (&api.Message{Id: fmt.Sprint(number)}).MarshalVT()
	return &api.SendFrame{
		Entity: "q", Sender: make([]byte, 16), Epoch: 1, Number: number, OldestUnanswered: number, Messages: [][]byte{message},
	}
}

func edited(number uint64, edit func(*api.SendFrame)) *api.SendFrame {
	f := frame(number)
	edit(f)
	return f
}

// converse sends frames on a new stream, and returns its responses and how it ended.
func (r *rig) converse(frames ...*api.SendFrame) (responses []*api.SendResponse, end error) {
	stream, err := r.SendStream(r.ctx)
	require.NoError(r.t, err)
	for _, f := range frames {
		_ = stream.Send(f) // Recv gets the cause
	}
	_ = stream.CloseSend()
	for {
		response, err := stream.Recv()
		if err != nil {
			return responses, err
		}
		responses = append(responses, response)
	}
}

func TestBadFrameEndsItsStreamAfterTheAnswersDue(t *testing.T) {
	for name, c := range map[string]struct {
		frames []*api.SendFrame
		says   string
	}{
		"short sender":   {[]*api.SendFrame{edited(1, func(f *api.SendFrame) { f.Sender = f.Sender[:3] })}, "16 bytes"},
		"no epoch":       {[]*api.SendFrame{edited(1, func(f *api.SendFrame) { f.Epoch = 0 })}, "epoch"},
		"no number":      {[]*api.SendFrame{frame(0)}, "numbers must rise"},
		"falling number": {[]*api.SendFrame{frame(1), frame(5), frame(4)}, "frame 4 follows frame 5"},
		"oldest to come": {[]*api.SendFrame{frame(1), edited(2, func(f *api.SendFrame) { f.OldestUnanswered = 3 })}, "oldest_unanswered"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			responses, err := r.converse(append(c.frames, frame(100))...)
			requireStatus(t, err, codes.InvalidArgument, api.ErrInvalidArgument, c.says)
			assert.Len(t, responses, len(c.frames)-1)
			assert.EqualValues(t, len(c.frames)-1, r.counts().Active)
		})
	}
}

func TestBadContentFailsOnlyItsFrame(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*api.SendFrame)
		says string
	}{
		"sizes too large": {func(f *api.SendFrame) { f.BatchSizes = []uint32{1 << 31, 1 << 31, 1} }, "batch_sizes"},
		"empty batch":     {func(f *api.SendFrame) { f.BatchSizes = []uint32{0, 1} }, "batch_sizes"},
		"garbage message": {func(f *api.SendFrame) { f.Messages[0] = []byte{0xff, 0xff} }, "malformed"},
		"no id":           {func(f *api.SendFrame) { f.Messages[0] = nil }, "needs an id"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			responses, err := r.converse(frame(1), edited(2, c.edit), frame(3))
			require.ErrorIs(t, err, io.EOF)
			require.Len(t, responses, 3)
			assert.ErrorIs(t, responses[1].Results[0].Error, api.ErrInvalidArgument)
			assert.ErrorContains(t, responses[1].Results[0].Error, c.says)
			assert.EqualValues(t, 2, r.counts().Active)
		})
	}
}

func TestGarbageIsRefusedByEveryCall(t *testing.T) {
	r := newRig(t)
	garbage := &emptypb.Empty{}
	garbage.ProtoReflect().SetUnknown([]byte{0x0a, 0x7f, 1}) // a string that is cut short
	for _, service := range []grpc.ServiceDesc{api.Messaging_ServiceDesc, api.Admin_ServiceDesc} {
		var methods []string
		for _, m := range service.Methods {
			methods = append(methods, m.MethodName)
		}
		for _, s := range service.Streams {
			methods = append(methods, s.StreamName)
		}
		for _, method := range methods {
			err := r.conn.Invoke(r.ctx, "/"+service.ServiceName+"/"+method, garbage, &emptypb.Empty{})
			assert.ErrorContains(t, err, "unmarshal", method)
		}
	}
	r.send(&api.Message{})
	assert.EqualValues(t, 1, r.counts().Active)
}

func TestPanicEndsOnlyItsCall(t *testing.T) {
	// A broker that was never opened panics: first by the guard, and then by the handlers.
	_, err := serve(t, &broker.Broker{}).ListStores(t.Context(), &api.ListStoresRequest{})
	requireStatus(t, err, codes.Internal, api.ErrInternal, "internal")

	r := serve(t, &broker.Broker{}, Guarded(access.NewGuard(newRig(t).broker, nil)))
	_, err = r.converse(frame(1))
	requireStatus(t, err, codes.Internal, api.ErrInternal, "internal")
	assert.True(t, api.AsError(err).OutcomeUnknown)

	settlements, err := r.SettleStream(r.ctx)
	require.NoError(t, err)
	require.NoError(t, settlements.Send(&api.SettleRequest{Entity: "q"}))
	_, err = settlements.Recv()
	requireStatus(t, err, codes.Internal, api.ErrInternal, "internal")

	_, err = r.Peek(r.ctx, &api.PeekRequest{Entity: "q"})
	requireStatus(t, err, codes.Internal, api.ErrInternal, "internal")
}

func TestReceiveStreamNeedsAnEntity(t *testing.T) {
	r := newRig(t)
	stream, err := r.ReceiveStream(r.ctx)
	require.NoError(t, err)
	require.NoError(t, stream.CloseSend())
	_, err = stream.Recv()
	requireStatus(t, err, codes.InvalidArgument, api.ErrInvalidArgument, "first credit")

	stream, err = r.ReceiveStream(r.ctx)
	require.NoError(t, err)
	require.NoError(t, stream.Send(&api.Credit{Entity: "missing", Messages: 1}))
	_, err = stream.Recv()
	requireStatus(t, err, codes.NotFound, api.ErrNotFound, "missing")
}

func TestPushStaysWithinCredit(t *testing.T) {
	for name, c := range map[string]struct {
		credits []*api.Credit
		want    int
	}{
		"messages":    {[]*api.Credit{{Entity: "q", Messages: 2}, {Messages: 1}}, 3},
		"bytes":       {[]*api.Credit{{Entity: "q", Messages: 100, Bytes: 1500}, {Bytes: 1000}}, 3},
		"huge credit": {[]*api.Credit{{Entity: "q", Messages: 1<<32 - 1, Bytes: 1<<64 - 1}, {Bytes: 1<<64 - 1}}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for range 10 {
				r.send(&api.Message{Body: make([]byte, 1000)})
			}
			stream, err := r.ReceiveStream(r.ctx)
			require.NoError(t, err)
			for _, credit := range c.credits {
				require.NoError(t, stream.Send(credit))
			}
			for got := 0; got < c.want; {
				response, err := stream.Recv()
				require.NoError(t, err)
				got += len(response.Deliveries)
			}
			require.NoError(t, stream.CloseSend())
			_, err = stream.Recv()
			require.ErrorIs(t, err, io.EOF)
			assert.EqualValues(t, c.want, r.counts().Locked)
		})
	}
}
