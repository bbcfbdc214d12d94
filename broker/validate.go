package broker

import (
	"math"
	"unicode/utf8"

	"github.com/busd/busd/api"
)

// decodeMessage checks all of a message, since a receiver's decoder may be
// stricter than ours and one bad message would stop it for good.
func decodeMessage(encoded []byte, maxBody int, m *api.Message) *api.Error {
	m.Reset()
	if err := m.UnmarshalVTUnsafe(encoded); err != nil {
		return api.ErrInvalidArgument.Withf("the message is malformed: %v", err)
	}
	if len(m.Body) > maxBody {
		return api.ErrTooLarge.Withf("message is %s; shrink it or raise max-message-size", api.OverLimit(len(m.Body), maxBody))
	}
	if header := len(encoded) - len(m.Body); header > api.MaxHeaderBytes {
		return api.ErrTooLarge.Withf("the size of its fields and properties is %s", api.OverLimit(header, api.MaxHeaderBytes))
	}
	if len(m.ProtoReflect().GetUnknown()) > 0 {
		return api.ErrInvalidArgument.Withf("the message has a field that this busd does not know; upgrade it")
	}
	if m.Id == "" {
		return api.ErrInvalidArgument.Withf("a message on a stream needs an id, so that a retry is the same message")
	}
	if m.SessionId != nil && m.PartitionKey != "" && *m.SessionId != m.PartitionKey {
		return api.ErrInvalidArgument.Withf("session id %.130q and partition key %.130q differ; set one, or both the same",
			*m.SessionId, m.PartitionKey)
	}
	for _, field := range []struct {
		name, text string
		limit      int
	}{
		{"id", m.Id, api.MaxKeyChars},
		{"partition key", m.PartitionKey, api.MaxKeyChars},
		{"session id", m.GetSessionId(), api.MaxKeyChars},
		{"reply-to session id", m.ReplyToSessionId, api.MaxKeyChars},
		{"correlation id", m.CorrelationId, api.MaxHeaderBytes},
		{"subject", m.Subject, api.MaxHeaderBytes},
		{"to", m.To, api.MaxHeaderBytes},
		{"reply-to", m.ReplyTo, api.MaxHeaderBytes},
		{"content type", m.ContentType, api.MaxHeaderBytes},
	} {
		if err := checkText(field.name, field.text, field.limit); err != nil {
			return err
		}
	}
	for name, value := range m.Properties {
		if !utf8.ValidString(name) || !validValue(value) {
			return api.ErrInvalidArgument.Withf("property %.130q is not valid UTF-8, or its value does not fit its type", name)
		}
	}
	return nil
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

func validValue(v *api.Value) bool {
	switch kind := v.GetKind().(type) {
	case nil:
		return len(v.ProtoReflect().GetUnknown()) == 0
	case *api.Value_Text:
		return utf8.ValidString(kind.Text)
	case *api.Value_Uri:
		return utf8.ValidString(kind.Uri)
	case *api.Value_Int8:
		return math.MinInt8 <= kind.Int8 && kind.Int8 <= math.MaxInt8
	case *api.Value_Int16:
		return math.MinInt16 <= kind.Int16 && kind.Int16 <= math.MaxInt16
	case *api.Value_Uint8:
		return kind.Uint8 <= math.MaxUint8
	case *api.Value_Uint16:
		return kind.Uint16 <= math.MaxUint16
	case *api.Value_Char:
		return utf8.ValidRune(rune(kind.Char))
	case *api.Value_Uuid:
		return len(kind.Uuid) == 16
	case *api.Value_Decimal:
		return len(kind.Decimal) == 4 || len(kind.Decimal) == 8 || len(kind.Decimal) == 16
	case *api.Value_Timestamp:
		return kind.Timestamp.IsValid()
	case *api.Value_Duration:
		return kind.Duration.IsValid()
	default:
		return true
	}
}
