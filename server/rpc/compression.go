package rpc

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // a request may expand to api.MaxFrameBytes, like any other

	"github.com/busd/busd/api"
)

// uncompressed registers services that need no credential, and so take no compressed request.
// What a stranger may send is bounded in bytes on the wire, and could expand a thousandfold.
type uncompressed struct{ grpc.ServiceRegistrar }

var errCompressed = api.ErrInvalidArgument.Withf("a health call cannot be compressed")

func compressed(ctx context.Context) bool {
	name := grpc.ServerTransportStreamFromContext(ctx).(interface{ RecvCompress() string }).RecvCompress()
	return name != "" && name != encoding.Identity
}

// RegisterService wraps the handlers, since an interceptor comes after a request is read.
func (u uncompressed) RegisterService(service *grpc.ServiceDesc, implementation any) {
	guarded := *service
	guarded.Methods, guarded.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	for i, method := range service.Methods {
		guarded.Methods[i].Handler = func(server any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			if compressed(ctx) {
				return nil, errCompressed
			}
			return method.Handler(server, ctx, decode, intercept)
		}
	}
	for i, method := range service.Streams {
		guarded.Streams[i].Handler = func(server any, stream grpc.ServerStream) error {
			if compressed(stream.Context()) {
				return errCompressed
			}
			return method.Handler(server, stream)
		}
	}
	u.ServiceRegistrar.RegisterService(&guarded, implementation)
}
