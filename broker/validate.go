package broker

import (
	"cmp"
	"time"
	"unicode/utf8"

	"github.com/busd/busd/api"
	"github.com/busd/busd/internal/wire"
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
		return nil, wire.Malformed(err)
	}
	return encoded, nil
}

// encode marshals a message and checks it for the entity.
func (e *entity) encode(m, decoded *api.Message) ([]byte, *api.Error) {
	encoded, err := marshal(m)
	if err != nil {
		return nil, err
	}
	return encoded, e.decode(encoded, decoded, wire.All)
}

// decode checks a message that is sent to the entity.
func (e *entity) decode(encoded []byte, m *api.Message, wanted wire.Wanted) *api.Error {
	if err := cmp.Or(decodeMessage(encoded, int(e.settings().GetMaxMessageBytes()), m, wanted), e.checkFit(m)); err != nil {
		return err.Withf("send to %q: %v", e.name(), err)
	}
	return nil
}

// decodeMessage checks all of a message, since a receiver's decoder may be
// stricter than ours and one bad message would stop it for good.
func decodeMessage(encoded []byte, maxBody int, m *api.Message, wanted wire.Wanted) *api.Error {
	if err := wire.Decode(encoded, m, wanted); err != nil {
		return wire.Malformed(err)
	}
	if len(m.Body) > maxBody {
		return api.ErrTooLarge.Withf("message is %s; shrink it or raise max-message-size", api.OverLimit(len(m.Body), maxBody))
	}
	if header := len(encoded) - len(m.Body); header > api.MaxHeaderBytes {
		return api.ErrTooLarge.Withf("the size of its fields and properties is %s", api.OverLimit(header, api.MaxHeaderBytes))
	}
	if err := wire.Check(encoded); err != nil {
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
		checkText("id", m.Id, api.MaxKeyChars),
		checkText("partition key", m.PartitionKey, api.MaxKeyChars),
		checkText("session id", m.GetSessionId(), api.MaxKeyChars),
		checkText("reply-to session id", m.ReplyToSessionId, api.MaxKeyChars),
	)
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
