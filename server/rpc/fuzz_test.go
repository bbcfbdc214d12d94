package rpc

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/busd/busd/api"
)

// Any bytes, as any plain call, get a refusal or a response that a stock decoder and the console can read, and
// stop no store. This reaches the parsers of names, settings, selections, tokens, cursors and page tokens.
func FuzzRequests(f *testing.F) {
	calls := slices.DeleteFunc(methods(), func(m protoreflect.MethodDescriptor) bool {
		spoilsTheRest := []protoreflect.Name{"DeleteEntity", "SetStoreEnabled", "ChangeCluster", "RecoverCluster"}
		return m.IsStreamingClient() || m.IsStreamingServer() || slices.Contains(spoilsTheRest, m.Name())
	})
	seed := func(request proto.Message) {
		of := request.ProtoReflect().Descriptor()
		f.Add(uint8(slices.IndexFunc(calls, func(m protoreflect.MethodDescriptor) bool { return m.Input() == of })), must(proto.Marshal(request)))
	}
	o := oddity{rand.New(rand.NewPCG(3, 4)), nil}
	for i, method := range slices.Concat(calls, calls) {
		f.Add(uint8(i%len(calls)), must(proto.Marshal(o.fill(dynamicpb.NewMessage(method.Input())).Interface())))
	}
	message := &api.Message{Id: "m", SessionId: new("s"), Body: []byte(`{"a":7}`), Properties: map[string]*api.Value{"p": api.ValueOf(1)}}
	strategy := &api.Settings{Fragments: new(uint32(4)), KeyExpr: new("json('a')"), Partitioner: new("murmur2"), Keyless: new("sticky")}
	seed(&api.SendRequest{Entity: "t", Messages: []*api.Message{message}})
	seed(&api.CreateEntityRequest{Name: "new", Settings: strategy})
	seed(&api.RouteRequest{Entity: "q", Messages: []*api.Message{message}, Settings: strategy})
	seed(&api.FindRequest{Entity: subscription, Selection: &api.Selection{Where: "p = 1"}})
	seed(&api.AcceptSessionsRequest{Entity: subscription, Holder: "me", MaxSessions: 2, MaxMessages: 1})

	r := newRig(f)
	r.addSubscription()
	f.Fuzz(func(t *testing.T, index uint8, encoded []byte) {
		method := calls[int(index)%len(calls)]
		read, request, raw := dynamicpb.NewMessage(method.Input()), &emptypb.Empty{}, &emptypb.Empty{}
		readErr, patience := proto.Unmarshal(encoded, read), 20*time.Second
		wait := method.Input().Fields().ByName("wait")
		mayWait := wait != nil && (readErr != nil || read.Has(wait))
		if mayWait {
			patience = 5 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		request.ProtoReflect().SetUnknown(encoded)
		err := r.conn.Invoke(ctx, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()), request, raw)

		switch failure := api.AsError(err); {
		case err == nil:
			response := dynamicpb.NewMessage(method.Output())
			require.NoError(t, proto.Unmarshal(raw.ProtoReflect().GetUnknown(), response))
			_, err := protojson.Marshal(response)
			require.NoError(t, err)
		case len(status.Convert(err).Details()) > 0:
			require.False(t, failure.Is(api.ErrInternal) || failure.Is(api.ErrUnauthenticated), "%s {%v}: %v", method.Name(), read, err)
		case !mayWait || !failure.Is(api.ErrTimeout) && !failure.Is(api.ErrCanceled):
			require.ErrorContains(t, err, "unmarshal", "%s {%v}", method.Name(), read)
		}
		if err == nil && method.Name() == "CreateEntity" { // or they would pile up
			_, _ = r.broker.DeleteEntity(api.Kind_KIND_UNSPECIFIED, read.Get(method.Input().Fields().ByName("name")).String())
		}
		for _, s := range r.broker.ListStores().Stores {
			require.Equal(t, api.StoreState_STORE_STATE_SERVING, s.State, s.Reason)
		}
	})
}
