package broker

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/busd/busd/api"
)

// marshal gives a message an id, if it has none, and encodes it.
func marshal(m *api.Message) ([]byte, *api.Error) {
	if m == nil {
		m = &api.Message{}
	}
	if m.Id == "" {
		m.Id = api.NewMessageID()
	}
	encoded, err := m.MarshalVT()
	if err != nil {
		return nil, malformed(err)
	}
	return encoded, nil
}

// encode marshals a message and checks it for the entity.
func (e *entity) encode(m, decoded *api.Message) ([]byte, *api.Error) {
	encoded, err := marshal(m)
	if err != nil {
		return nil, err
	}
	return encoded, e.decode(encoded, decoded)
}

// decode checks a message that is sent to the entity.
func (e *entity) decode(encoded []byte, m *api.Message) *api.Error {
	if err := cmp.Or(decodeMessage(encoded, int(e.settings().GetMaxMessageBytes()), m), e.checkFit(m)); err != nil {
		return err.Withf("send to %q: %v", e.name(), err)
	}
	return nil
}

// decodeMessage checks all of a message, since a receiver's decoder may be
// stricter than ours and one bad message would stop it for good.
func decodeMessage(encoded []byte, maxBody int, m *api.Message) *api.Error {
	m.Reset()
	if err := m.UnmarshalVTUnsafe(encoded); err != nil {
		return malformed(err)
	}
	if len(m.Body) > maxBody {
		return api.ErrTooLarge.Withf("message is %s; shrink it or raise max-message-size", api.OverLimit(len(m.Body), maxBody))
	}
	if header := len(encoded) - len(m.Body); header > api.MaxHeaderBytes {
		return api.ErrTooLarge.Withf("the size of its fields and properties is %s", api.OverLimit(header, api.MaxHeaderBytes))
	}
	if err := checkEncoding(encoded, messageType); err != nil {
		return err
	}
	if m.Id == "" {
		return api.ErrInvalidArgument.Withf("a message on a stream needs an id, so that a retry is the same message")
	}
	if m.SessionId != nil && m.PartitionKey != "" && *m.SessionId != m.PartitionKey {
		return api.ErrInvalidArgument.Withf("session id %.130q and partition key %.130q differ; set one, or both the same",
			*m.SessionId, m.PartitionKey)
	}
	if ttl := m.TimeToLive; ttl != nil && (!ttl.IsValid() || ttl.AsDuration() < time.Millisecond) {
		return api.ErrInvalidArgument.Withf("the time to live must be 1ms or more")
	}
	if at := m.ScheduledAt; at != nil && !at.IsValid() {
		return api.ErrInvalidArgument.Withf("the scheduled time must be in the years 1 to 9999")
	}
	return cmp.Or(
		checkProperties(m.Properties),
		checkText("id", m.Id, api.MaxKeyChars),
		checkText("partition key", m.PartitionKey, api.MaxKeyChars),
		checkText("session id", m.GetSessionId(), api.MaxKeyChars),
		checkText("reply-to session id", m.ReplyToSessionId, api.MaxKeyChars),
	)
}

var messageType = (*api.Message)(nil).ProtoReflect().Descriptor()

// checkEncoding finds what our decoder passes over and others refuse: overlong
// numbers, odd map entries, and bad text, even in a field that a later one replaces.
func checkEncoding(encoded []byte, of protoreflect.MessageDescriptor) *api.Error {
	for fields := of.Fields(); len(encoded) > 0; {
		number, wireType, tagSize := protowire.ConsumeTag(encoded)
		if tagSize < 0 {
			return malformed(protowire.ParseError(tagSize))
		}
		field := fields.ByNumber(number)
		if field == nil {
			return api.ErrInvalidArgument.Withf("the message has a field that this busd does not know; upgrade it")
		}
		value := encoded[tagSize:]
		size := protowire.ConsumeFieldValue(number, wireType, value)
		if size < 0 {
			return malformed(protowire.ParseError(size))
		}
		if err := checkField(field, wireType, value); err != nil {
			return err
		}
		encoded = value[size:]
	}
	return nil
}

func checkField(field protoreflect.FieldDescriptor, wireType protowire.Type, value []byte) *api.Error {
	if kind := field.Kind(); kind != protoreflect.StringKind && kind != protoreflect.MessageKind {
		return nil
	}
	if wireType != protowire.BytesType {
		return malformed(fmt.Errorf("%s has wire type %d", field.FullName(), wireType))
	}
	content, _ := protowire.ConsumeBytes(value)
	switch {
	case field.Message() != nil:
		return checkEncoding(content, field.Message())
	case utf8.Valid(content):
		return nil
	case field.ContainingMessage() == messageType:
		return api.ErrInvalidArgument.Withf("the %s is not valid UTF-8", strings.ReplaceAll(string(field.Name()), "_", " "))
	default:
		return api.ErrInvalidArgument.Withf("a property has %.130q, which is not valid UTF-8", content)
	}
}

func malformed(cause error) *api.Error {
	return api.ErrInvalidArgument.Withf("the message is malformed: %v", cause)
}

func checkText(name, text string, limit int) *api.Error {
	switch {
	case text == "":
	case !utf8.ValidString(text):
		return api.ErrInvalidArgument.Withf("the %s is not valid UTF-8", name)
	case len(text) > limit && utf8.RuneCountInString(text) > limit:
		return api.ErrInvalidArgument.Withf("the %s has %d characters, limit is %d", name, utf8.RuneCountInString(text), limit)
	}
	return nil
}

func checkProperties(properties map[string]*api.Value) *api.Error {
	for name, value := range properties {
		if !value.Valid() {
			return api.ErrInvalidArgument.Withf("the value of property %.130q does not fit its type", name)
		}
	}
	return nil
}
