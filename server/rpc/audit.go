package rpc

import (
	"context"
	"fmt"
	"path"

	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/busd/busd/api"
)

// audit logs an admin call, whether or not it succeeded.
func (c *call) audit(ctx context.Context, method string, request proto.Message, err error) {
	if harmless(request) {
		return
	}
	from, _ := peer.FromContext(ctx)
	log := c.log.With("call", path.Base(method), "by", c.grant.Who(), "from", from.Addr, "request", redacted(request))
	if err != nil {
		log = log.With("error", api.AsError(err).Code)
	}
	log.Info("admin")
}

// harmless reports whether a request neither changes anything nor shows a secret.
func harmless(request proto.Message) bool {
	switch r := request.(type) {
	case interface{ GetValidateOnly() bool }:
		return r.GetValidateOnly()
	case interface{ GetDryRun() bool }:
		return r.GetDryRun()
	case *api.ListKeysRequest:
		return r.Reveal == ""
	}
	return false
}

// redacted words the start of a request, without the fields that the API marks as secret.
func redacted(request proto.Message) string {
	shown := request.ProtoReflect().New()
	for field, value := range request.ProtoReflect().Range {
		if !field.Options().(*descriptorpb.FieldOptions).GetDebugRedact() {
			shown.Set(field, value)
		}
	}
	return fmt.Sprintf("%.1000s", prototext.MarshalOptions{}.Format(shown.Interface()))
}
