package wire

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/busd/busd/api"
)

// Check finds what [Decode] passes over and other decoders refuse: overlong numbers, odd
// map entries, and bad text, even in a field that a later one replaces. It checks each property's value too.
func Check(encoded []byte) *api.Error { return messageShape.check(encoded) }

// Malformed refuses a message that cannot be encoded or decoded.
func Malformed(cause error) *api.Error {
	return api.ErrInvalidArgument.Withf("the message is malformed: %v", cause)
}

// A shape is a message type's fields by number. Asking its descriptor costs more than the checks do.
type shape []slot

type slot struct {
	protoreflect.FieldDescriptor
	isText, isValue bool
	nested          shape
}

var (
	messageType  = (*api.Message)(nil).ProtoReflect().Descriptor()
	valueType    = (*api.Value)(nil).ProtoReflect().Descriptor()
	messageShape = shapeOf(messageType)
)

func shapeOf(t protoreflect.MessageDescriptor) (s shape) {
	for i := range t.Fields().Len() {
		d := t.Fields().Get(i)
		for len(s) <= int(d.Number()) {
			s = append(s, slot{})
		}
		s[d.Number()] = slot{FieldDescriptor: d, isText: d.Kind() == protoreflect.StringKind, isValue: d.Message() == valueType}
		if d.Message() != nil {
			s[d.Number()].nested = shapeOf(d.Message())
		}
	}
	return s
}

func (s shape) check(encoded []byte) *api.Error {
	var f field
	for rest := encoded; len(rest) > 0; rest = rest[f.size:] {
		if err := f.read(rest); err != nil {
			return Malformed(err)
		}
		if int(f.number) >= len(s) || s[f.number].FieldDescriptor == nil {
			return api.ErrInvalidArgument.Withf("the message has a field that this busd does not know; upgrade it")
		}
		if err := s[f.number].check(&f, encoded); err != nil {
			return err
		}
	}
	return nil
}

// check is also given the message or entry that the field is in.
func (s *slot) check(f *field, within []byte) *api.Error {
	switch {
	case !s.isText && s.nested == nil:
		return nil
	case f.wireType != protowire.BytesType:
		return Malformed(fmt.Errorf("%s has wire type %d", s.FullName(), f.wireType))
	case s.nested != nil:
		if err := s.nested.check(f.content); err != nil || !s.isValue {
			return err
		}
		return checkValue(f.content, within)
	case utf8.Valid(f.content):
		return nil
	case s.ContainingMessage() == messageType:
		return api.ErrInvalidArgument.Withf("the %s is not valid UTF-8", strings.ReplaceAll(string(s.Name()), "_", " "))
	default:
		return api.ErrInvalidArgument.Withf("a property has %.130q, which is not valid UTF-8", f.content)
	}
}

func checkValue(encoded, entry []byte) *api.Error {
	var v api.Value
	if err := v.UnmarshalVTUnsafe(encoded); err != nil {
		return Malformed(err)
	}
	if !v.Valid() {
		return api.ErrInvalidArgument.Withf("the value of property %.130q does not fit its type", nameOf(entry))
	}
	return nil
}
