package rpc

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/busd/busd/api"
)

// An item of two bytes takes hundreds once it is decoded, so the limit on a request's size
// does not bound its memory. These do, and no request within the other limits comes near them.
const maxListItems, maxMapEntries = 500_000, 3_000_000

// countingCodec counts a large request's items before it decodes them.
type countingCodec struct{ api.Codec }

func (c countingCodec) Unmarshal(data mem.BufferSlice, v any) error {
	if data.Len() <= 2*maxListItems {
		return c.Codec.Unmarshal(data, v)
	}
	switch into := v.(type) {
	case *api.Borrowed:
		request := into.Into.(generated)
		into.Into = counted{request}
		defer func() { into.Into = request }()
	case generated:
		v = counted{into}
	}
	return c.Codec.Unmarshal(data, v)
}

type generated interface {
	proto.Message
	api.Decoder
}

type counted struct{ generated }

func (c counted) UnmarshalVTUnsafe(encoded []byte) error {
	if err := new(tally).add(encoded, c.ProtoReflect().Descriptor()); err != nil {
		return err
	}
	return c.generated.UnmarshalVTUnsafe(encoded)
}

type tally struct{ items, entries int }

var errTooManyItems = api.ErrTooLarge.Withf("a request's lists can have %d items in all, and its maps %d", maxListItems, maxMapEntries)

func (t *tally) add(encoded []byte, of protoreflect.MessageDescriptor) error {
	for fields := of.Fields(); len(encoded) > 0; {
		number, wireType, size := protowire.ConsumeField(encoded)
		if size < 0 {
			return protowire.ParseError(size)
		}
		var content []byte
		if wireType == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(encoded)
			content, _ = protowire.ConsumeBytes(encoded[tagSize:])
		}
		if field := fields.ByNumber(number); field != nil {
			if err := t.addField(field, content); err != nil {
				return err
			}
		}
		encoded = encoded[size:]
	}
	return nil
}

func (t *tally) addField(field protoreflect.FieldDescriptor, content []byte) error {
	switch {
	case field.IsMap():
		t.entries++
	case field.IsPacked():
		t.items += max(len(content)/protowire.SizeVarint(1<<63), 1) // at least
	case field.IsList():
		t.items++
	}
	switch {
	case t.items > maxListItems || t.entries > maxMapEntries:
		return errTooManyItems
	case field.Message() != nil:
		return t.add(content, field.Message())
	}
	return nil
}
