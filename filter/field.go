package filter

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/busd/busd/api"
)

// A field is a property in the scope sys.
type field struct {
	name, alias string
	get         func(*Input) value
	// set clears the field when given null. It is nil for a read-only field.
	set func(*api.Message, value) error
	// wanted gives what a correlation filter asks of the field, if it can.
	wanted func(*api.CorrelationFilter) *string
}

type correlation = api.CorrelationFilter

const anyLength = api.MaxHeaderBytes

var sessionID = &field{name: "SessionId", get: getSessionID, set: setSessionID, wanted: func(f *correlation) *string { return f.SessionId }}

var fields = []*field{
	textField("MessageId", "", api.MaxKeyChars, func(m *api.Message) *string { return &m.Id }, func(f *correlation) *string { return f.MessageId }),
	textField("CorrelationId", "", anyLength, func(m *api.Message) *string { return &m.CorrelationId }, func(f *correlation) *string { return f.CorrelationId }),
	textField("Label", "Subject", anyLength, func(m *api.Message) *string { return &m.Subject }, func(f *correlation) *string { return f.Subject }),
	textField("To", "", anyLength, func(m *api.Message) *string { return &m.To }, func(f *correlation) *string { return f.To }),
	textField("ReplyTo", "", anyLength, func(m *api.Message) *string { return &m.ReplyTo }, func(f *correlation) *string { return f.ReplyTo }),
	textField("ReplyToSessionId", "", api.MaxKeyChars, func(m *api.Message) *string { return &m.ReplyToSessionId }, func(f *correlation) *string { return f.ReplyToSessionId }),
	textField("ContentType", "", anyLength, func(m *api.Message) *string { return &m.ContentType }, func(f *correlation) *string { return f.ContentType }),
	textField("PartitionKey", "", api.MaxKeyChars, func(m *api.Message) *string { return &m.PartitionKey }, nil),
	sessionID,
	{name: "TimeToLive", get: getTimeToLive, set: setTimeToLive},
	{name: "ScheduledEnqueueTime", alias: "ScheduledEnqueueTimeUtc", get: getScheduledAt, set: setScheduledAt},
	{name: "SequenceNumber", get: func(in *Input) value { return uintValue(in.Sequence, false) }},
	{name: "EnqueuedTime", alias: "EnqueuedTimeUtc", get: func(in *Input) value { return instantValue(in.Enqueued) }},
	{name: "ExpiresAt", alias: "ExpiresAtUtc", get: getExpiresAt},
	{name: "DeliveryCount", get: func(in *Input) value { return intValue(int64(in.Stored.GetDeliveryCount()), true) }},
	{name: "State", get: func(in *Input) value { return intValue(int64(in.Stored.GetState()), true) }},
	storedText("DeadLetterReason", (*api.Delivery).GetDeadLetterReason),
	storedText("DeadLetterErrorDescription", (*api.Delivery).GetDeadLetterDescription),
	storedText("DeadLetterSource", (*api.Delivery).GetDeadLetterSource),
	{name: "LockedUntil", alias: "LockedUntilUtc", get: always(value{kind: null})},
	{name: "LockToken", get: always(value{kind: null})},
}

func fieldNamed(name string) (*field, error) {
	var names []string
	for _, f := range fields {
		if strings.EqualFold(name, f.name) || f.alias != "" && strings.EqualFold(name, f.alias) {
			return f, nil
		}
		names = append(names, f.name)
	}
	return nil, fmt.Errorf("no system property %.40q; there are %s", name, strings.Join(names, ", "))
}

func always(v value) func(*Input) value { return func(*Input) value { return v } }

// textField describes a field that is unset when it is empty.
func textField(name, alias string, maxChars int, in func(*api.Message) *string, wanted func(*correlation) *string) *field {
	return &field{
		name: name, alias: alias, wanted: wanted,
		get: func(input *Input) value {
			if s := *in(input.Message); s != "" {
				return textValue(s)
			}
			return value{kind: null}
		},
		set: func(m *api.Message, v value) error {
			*in(m) = v.plain()
			return checkLength(*in(m), maxChars)
		},
	}
}

func checkLength(s string, maxChars int) error {
	if chars := utf8.RuneCountInString(s); chars > maxChars {
		return fmt.Errorf("the value has %d characters, limit is %d", chars, maxChars)
	}
	return nil
}

func getSessionID(in *Input) value {
	if in.Message.SessionId == nil {
		return value{kind: null}
	}
	return textValue(*in.Message.SessionId)
}

func setSessionID(m *api.Message, v value) error {
	if m.SessionId = nil; !v.known() {
		return nil
	}
	m.SessionId = new(v.plain())
	if m.PartitionKey != "" { // a message whose two keys differ could not be sent on
		m.PartitionKey = *m.SessionId
	}
	return checkLength(*m.SessionId, api.MaxKeyChars)
}

func getTimeToLive(in *Input) value {
	if d := in.Message.TimeToLive; d != nil {
		return timeValue(duration, d.Seconds, d.Nanos)
	}
	return value{kind: null}
}

func setTimeToLive(m *api.Message, v value) error {
	m.TimeToLive = v.asDuration()
	switch d := m.TimeToLive.AsDuration(); {
	case !v.known():
		return nil
	case m.TimeToLive == nil:
		return fmt.Errorf("%v is not a duration; write one such as '30s' or '00:00:30'", v)
	case d <= 0:
		return errors.New("a time to live must be positive")
	case d > api.MaxDelay:
		return fmt.Errorf("a time to live is at most %s", api.FormatDuration(api.MaxDelay))
	}
	return nil
}

func getScheduledAt(in *Input) value {
	if t := in.Message.ScheduledAt; t != nil {
		return timeValue(timestamp, t.Seconds, t.Nanos)
	}
	return value{kind: null}
}

func setScheduledAt(m *api.Message, v value) error {
	if m.ScheduledAt = v.asTimestamp(); m.ScheduledAt == nil && v.known() {
		return fmt.Errorf("%v is not a timestamp; write one such as '2030-01-31T08:00:00Z'", v)
	}
	return nil
}

func getExpiresAt(in *Input) value {
	ttl := getTimeToLive(in)
	if at, err := addTimes(timestamp, instantValue(in.Enqueued), ttl, 1); ttl.known() && err == nil {
		return at
	}
	return value{kind: null}
}
