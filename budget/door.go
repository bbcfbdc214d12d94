package budget

import (
	"context"
	"net"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

// StreamBytes is what a stream, a link or a call that waits costs, with its goroutines.
const StreamBytes = 24 << 10

// A Door makes a gRPC server's calls draw on a budget. A handler finds the hold
// for its response with [Use.From], and that lasts until the response has been written.
type Door struct {
	// Requests gives the use of a method's requests, or nil to let gRPC read them.
	Requests  func(method string) *Use
	Responses *Use
	// MaxBytes bounds a request, and Codec decodes it as an [api.Borrowed].
	MaxBytes int
	Codec    encoding.CodecV2
	// Conn, if set, gives a call's connection. Its end must be told to [Budget.Closed].
	Conn func(context.Context) net.Conn
}

func (d *Door) peer(ctx context.Context) *Peer {
	if d.Conn == nil {
		return &Peer{}
	}
	return &Peer{Conn: d.Conn(ctx)}
}

// Registrar wraps the handlers of plain calls, since an interceptor comes after a request is read.
func (d *Door) Registrar(inner grpc.ServiceRegistrar) grpc.ServiceRegistrar {
	return registrar{inner, d}
}

type registrar struct {
	inner grpc.ServiceRegistrar
	door  *Door
}

func (r registrar) RegisterService(service *grpc.ServiceDesc, implementation any) {
	wrapped := *service
	wrapped.Methods = slices.Clone(service.Methods)
	for i, method := range service.Methods {
		wrapped.Methods[i].Handler = r.door.unary(r.door.Requests("/"+service.ServiceName+"/"+method.MethodName), method.Handler)
	}
	r.inner.RegisterService(&wrapped, implementation)
}

func (d *Door) unary(requests *Use, handle grpc.MethodHandler) grpc.MethodHandler {
	return func(service any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		peer := d.peer(ctx)
		out := d.Responses.Hold(ctx, peer)
		defer out.Release()
		if requests != nil {
			in := requests.Hold(ctx, peer)
			out.Request = in
			var staying *Claim
			defer func() {
				in.Release()
				staying.Release()
			}()
			decode = func(request any) error {
				err := d.readOnly(in, request.(api.Decoder))
				if _, waits := request.(interface{ GetWait() *durationpb.Duration }); waits && err == nil {
					staying = requests.small.budget.Streams.Claim()
					err = staying.Resize(StreamBytes + in.covers)
					in.Release()
				}
				return err
			}
		}
		response, err := handle(service, out.Into(ctx), decode, intercept)
		if err != nil {
			return nil, err
		}
		return out.encode(response)
	}
}

// A Stream is a call whose [api.Borrowed] requests hold their memory until they are returned.
type Stream struct {
	grpc.ServerStream
	ctx      context.Context
	requests *Use
	door     *Door
	peer     *Peer
	out      *Hold
	// window pays for what gRPC takes in while the last request is being started.
	window *Claim
}

// Wrap returns a stream to use in place of another, and to close.
func (d *Door) Wrap(inner grpc.ServerStream) *Stream {
	ctx := inner.Context()
	method, _ := grpc.Method(ctx)
	s := &Stream{ServerStream: inner, requests: d.Requests(method), door: d, peer: d.peer(ctx)}
	s.out = d.Responses.Hold(ctx, s.peer)
	s.ctx = s.out.Into(ctx)
	return s
}

// Context implements [grpc.ServerStream].
func (s *Stream) Context() context.Context { return s.ctx }

// SendMsg implements [grpc.ServerStream].
func (s *Stream) SendMsg(response any) error {
	encoded, err := s.out.encode(response)
	if err != nil {
		return err
	}
	s.peer.Out.Begin() // later requests wait behind it, with what they hold
	defer s.peer.Out.End()
	return s.ServerStream.SendMsg(encoded)
}

// RecvMsg implements [grpc.ServerStream].
func (s *Stream) RecvMsg(request any) error {
	if frame, ok := request.(*api.Borrowed); ok && s.requests != nil {
		return s.lend(frame)
	}
	return s.ServerStream.RecvMsg(request)
}

// Close releases what was held for a response that has not been sent.
func (s *Stream) Close() { s.out.Release() }
