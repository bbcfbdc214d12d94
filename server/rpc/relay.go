package rpc

import (
	"context"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/access"
	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
)

// A Relay answers plain calls that came in by another door as if they had come by
// gRPC: with the same handlers, under the same rules, and into the same audit log.
type Relay struct {
	door     *doorman
	handlers map[string]func(ctx context.Context, decode func(any) error) (any, error)

	serving context.Context
	drain   context.CancelFunc
	// calls is held for reading by each call.
	calls sync.RWMutex
}

// Relayed is one call.
type Relayed struct {
	// Method is the full name, such as /busd.v1.Admin/GetEntity.
	Method string
	Token  string
	From   net.Addr
	// Decode fills in the request. It is called only once the token has been found good.
	Decode func(proto.Message) error
}

// NewRelay returns a relay, which must be stopped before its broker is closed.
func NewRelay(b *broker.Broker, log *slog.Logger, guard *access.Guard) *Relay {
	r := &Relay{
		door:     &doorman{guard: guard, broker: b, log: log, panicked: logPanic(log)},
		handlers: map[string]func(context.Context, func(any) error) (any, error){},
	}
	r.serving, r.drain = context.WithCancel(context.Background())
	api.RegisterMessagingServer(r, &messaging{broker: b, serving: r.serving, panicked: r.door.panicked})
	api.RegisterAdminServer(r, &admin{broker: b})
	return r
}

func logPanic(log *slog.Logger) func(any) error {
	return func(cause any) error {
		log.Error("panic in a call", "panic", cause, "stack", string(debug.Stack()))
		return api.ErrInternal
	}
}

// RegisterService implements [grpc.ServiceRegistrar].
func (r *Relay) RegisterService(description *grpc.ServiceDesc, service any) {
	for _, method := range description.Methods {
		r.handlers["/"+description.ServiceName+"/"+method.MethodName] = func(ctx context.Context, decode func(any) error) (any, error) {
			return method.Handler(service, ctx, decode, guardUnary)
		}
	}
}

// Call answers one call.
func (r *Relay) Call(ctx context.Context, call Relayed) (_ proto.Message, err error) {
	r.calls.RLock()
	defer r.calls.RUnlock()
	handle := r.handlers[call.Method]
	switch {
	case r.serving.Err() != nil:
		return nil, errStopping
	case handle == nil:
		return nil, errNoRule
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = r.door.panicked(cause)
		}
	}()
	ctx = peer.NewContext(ctx, &peer.Peer{Addr: call.From, AuthInfo: &link{}})
	ctx, err = r.door.admit(ctx, &tap.Info{FullMethodName: call.Method, Header: metadata.Pairs("authorization", call.Token)})
	if err != nil {
		return nil, err
	}
	response, err := handle(ctx, func(request any) error { return call.Decode(request.(proto.Message)) })
	if err != nil {
		return nil, err
	}
	return response.(proto.Message), nil
}

// Stop refuses new calls, and waits for those under way.
func (r *Relay) Stop() {
	r.drain()
	r.calls.Lock()
	defer r.calls.Unlock()
}
