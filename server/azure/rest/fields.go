package rest

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
)

// senderFields are the BrokerProperties that a sender sets.
type senderFields struct {
	MessageID        string  `json:"MessageId,omitzero"`
	CorrelationID    string  `json:"CorrelationId,omitzero"`
	SessionID        *string `json:"SessionId,omitzero"`
	PartitionKey     string  `json:",omitzero"`
	Label            string  `json:",omitzero"`
	To               string  `json:",omitzero"`
	ReplyTo          string  `json:",omitzero"`
	ReplyToSessionID string  `json:"ReplyToSessionId,omitzero"`
	ContentType      string  `json:",omitzero"`
	// TimeToLive is in seconds.
	TimeToLive              *float64 `json:",omitzero"`
	ScheduledEnqueueTimeUtc string   `json:",omitzero"`
}

// deliveryFields are the BrokerProperties of a message that is received.
type deliveryFields struct {
	senderFields
	SequenceNumber         uint64
	EnqueuedSequenceNumber uint64 `json:",omitzero"`
	EnqueuedTimeUtc        string
	DeliveryCount          uint32
	State                  string
	LockToken              string `json:",omitzero"`
	LockedUntilUtc         string `json:",omitzero"`
	DeadLetterSource       string `json:",omitzero"`
}

func httpTime(t time.Time) string { return t.UTC().Format(http.TimeFormat) }

func (f senderFields) message(body []byte) (*api.Message, error) {
	m := &api.Message{
		Id: f.MessageID, Body: body, CorrelationId: f.CorrelationID, SessionId: f.SessionID, PartitionKey: f.PartitionKey,
		Subject: f.Label, To: f.To, ReplyTo: f.ReplyTo, ReplyToSessionId: f.ReplyToSessionID, ContentType: f.ContentType,
	}
	if seconds := f.TimeToLive; seconds != nil && *seconds <= api.MaxDelay.Seconds() { // more is how .NET says "never"
		m.TimeToLive = durationpb.New(time.Duration(max(*seconds, 0) * float64(time.Second)))
	}
	if text := strings.TrimSpace(f.ScheduledEnqueueTimeUtc); text != "" {
		at, err := time.Parse(time.RFC3339Nano, text)
		if err != nil {
			at, err = time.Parse(http.TimeFormat, text)
		}
		if err != nil {
			return nil, api.ErrInvalidArgument.Withf(
				`ScheduledEnqueueTimeUtc is %.130q; write a time such as "Sat, 31 Jan 2026 09:30:00 GMT" or "2026-01-31T09:30:00Z"`, text)
		}
		m.ScheduledAt = timestamppb.New(at)
	}
	return m, nil
}

func fieldsOf(d *api.Delivery, m *api.Message) deliveryFields {
	f := deliveryFields{
		senderFields: senderFields{
			MessageID: m.Id, CorrelationID: m.CorrelationId, SessionID: m.SessionId, PartitionKey: m.PartitionKey,
			Label: m.Subject, To: m.To, ReplyTo: m.ReplyTo, ReplyToSessionID: m.ReplyToSessionId, ContentType: m.ContentType,
		},
		SequenceNumber: d.Sequence, EnqueuedSequenceNumber: cmp.Or(d.EnqueuedSequence, d.Sequence), DeliveryCount: d.DeliveryCount,
		EnqueuedTimeUtc: httpTime(time.UnixMicro(d.EnqueuedUnixMicros)), State: "Active", DeadLetterSource: d.DeadLetterSource,
	}
	if d.ExpiresUnixMicros != 0 {
		f.TimeToLive = new(float64(d.ExpiresUnixMicros-d.EnqueuedUnixMicros) / 1e6)
	}
	if m.ScheduledAt != nil {
		f.ScheduledEnqueueTimeUtc = httpTime(m.ScheduledAt.AsTime())
	}
	if token, err := uuid.FromBytes(d.LockToken); err == nil {
		f.LockToken, f.LockedUntilUtc = token.String(), httpTime(time.UnixMicro(d.LockedUntilUnixMicros))
	}
	return f
}
