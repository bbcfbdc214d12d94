package client

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
)

// A Message is what a sender sets. By default the broker routes it by its SessionID, else
// its PartitionKey, else its ID if the entity detects duplicates, else in rotation.
type Message struct {
	// ID defaults to a new ULID for each send.
	ID   string
	Body []byte
	// PartitionKey and SessionID must be equal if both are set.
	PartitionKey string
	SessionID    string
	// EmptySession says that an empty SessionID names a session, as it can for Azure's SDKs.
	EmptySession bool
	// ToFragment sends it to that fragment. With a key, the entity's partitioner must
	// be [SenderChooses]. It is nil in a message that was received.
	ToFragment *uint32

	CorrelationID    string
	Subject          string
	To               string
	ReplyTo          string
	ReplyToSessionID string
	ContentType      string
	Properties       Properties

	// TimeToLive counts from when the message becomes active. The entity's own cuts it short.
	TimeToLive time.Duration
	// ScheduledAt holds the message back until then. Until then the sequence number
	// of its send cancels it; then it gets a new one.
	ScheduledAt time.Time

	// BodyForm and AMQP keep what only an AMQP sender can set, for an AMQP receiver.
	// Leave them as they are when sending a received message on.
	BodyForm api.BodyForm
	AMQP     []byte
}

// Properties are a message's own typed values. See [ValueOf].
type Properties = map[string]*Value

// A Value keeps its exact type. Read it with its getters, such as GetText and
// GetInt64. Types without a Go counterpart are set through its Kind.
type Value = api.Value

// ValueOf makes a property's value. An int becomes an int64.
func ValueOf[T api.Scalar](v T) *Value { return api.ValueOf(v) }

func (m *Message) hasSession() bool { return m.SessionID != "" || m.EmptySession }

// toWire shares the body and properties with m.
func (m *Message) toWire(id string, wire *api.Message) {
	*wire = api.Message{
		Id: id, Body: m.Body, PartitionKey: m.PartitionKey, CorrelationId: m.CorrelationID, Subject: m.Subject, To: m.To,
		ReplyTo: m.ReplyTo, ReplyToSessionId: m.ReplyToSessionID, ContentType: m.ContentType, Properties: m.Properties,
		BodyForm: m.BodyForm, Amqp: m.AMQP, Fragment: m.ToFragment,
	}
	if m.hasSession() {
		wire.SessionId = new(m.SessionID)
	}
	if m.TimeToLive != 0 {
		wire.TimeToLive = durationpb.New(m.TimeToLive)
	}
	if !m.ScheduledAt.IsZero() {
		wire.ScheduledAt = timestamppb.New(m.ScheduledAt)
	}
}

// MessageOf converts a message of package api, and shares its body and properties.
func MessageOf(wire *api.Message) Message {
	m := Message{
		ID: wire.Id, Body: wire.Body, PartitionKey: wire.PartitionKey, SessionID: wire.GetSessionId(),
		CorrelationID: wire.CorrelationId, Subject: wire.Subject, To: wire.To, ReplyTo: wire.ReplyTo,
		ReplyToSessionID: wire.ReplyToSessionId, ContentType: wire.ContentType, Properties: wire.Properties,
		TimeToLive: wire.TimeToLive.AsDuration(), BodyForm: wire.BodyForm, AMQP: wire.Amqp,
		EmptySession: wire.SessionId != nil && *wire.SessionId == "",
	}
	if wire.ScheduledAt != nil {
		m.ScheduledAt = wire.ScheduledAt.AsTime()
	}
	return m
}

func (m *Message) idOrNew() string {
	if m.ID == "" {
		return api.NewMessageID()
	}
	return m.ID
}

// encode returns a buffer from [api.Buffers].
func (m *Message) encode(id string) *[]byte {
	var wire api.Message
	m.toWire(id, &wire)
	encoded := api.Buffers.Get(wire.SizeVT())
	_, _ = wire.MarshalToSizedBufferVT(*encoded) // generated code that cannot fail
	return encoded
}

// A State says whether a message can be received, or what it waits for.
type State = api.MessageState

// The states of a message.
const (
	StateActive    = api.MessageState_MESSAGE_STATE_ACTIVE
	StateDeferred  = api.MessageState_MESSAGE_STATE_DEFERRED
	StateScheduled = api.MessageState_MESSAGE_STATE_SCHEDULED
	StateRetrying  = api.MessageState_MESSAGE_STATE_RETRYING
)

// timeOf reads Unix microseconds, where 0 is none.
func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}

// A Stored message is one with what the broker knows of it.
type Stored struct {
	Message
	// Sequence is unique in the entity, and rises within a fragment.
	Sequence   uint64
	EnqueuedAt time.Time
	// DeliveryCount is 1 on the first delivery. A peek shows the deliveries that have ended.
	DeliveryCount int

	State State
	// ExpiresAt is zero for never. DueAt is when a scheduled or retrying message becomes active.
	ExpiresAt, DueAt time.Time
	// EnqueuedSequence is a forwarded message's number in the entity that it came from.
	EnqueuedSequence uint64

	// DeadLetterSource is the entity whose dead-letter queue forwarded the message.
	DeadLetterSource      string
	DeadLetterReason      string
	DeadLetterDescription string
	// DeadLetteredAt is set in a dead-letter queue.
	DeadLetteredAt time.Time
}

// Fragment is the index of the fragment that holds the message.
func (s *Stored) Fragment() int { return int(api.FragmentOf(s.Sequence)) }

// decode copies all that it keeps, or one id kept by the caller would pin a whole frame.
func (s *Stored) decode(d *api.Delivery) *Error {
	var wire api.Message
	if d.Message != nil {
		d.EncodedMessage, _ = d.Message.MarshalVT() // generated code that cannot fail
	}
	if err := wire.UnmarshalVT(d.EncodedMessage); err != nil {
		return ErrInternal.Withf("message %d is unreadable: %v", d.Sequence, err)
	}
	*s = Stored{
		Message: MessageOf(&wire), State: d.State, ExpiresAt: timeOf(d.ExpiresUnixMicros), DueAt: timeOf(d.DueUnixMicros),
		EnqueuedSequence: d.EnqueuedSequence, DeadLetterSource: strings.Clone(d.DeadLetterSource),
		Sequence: d.Sequence, EnqueuedAt: time.UnixMicro(d.EnqueuedUnixMicros), DeliveryCount: int(d.DeliveryCount),
		DeadLetterReason: strings.Clone(d.DeadLetterReason), DeadLetterDescription: strings.Clone(d.DeadLetterDescription),
		DeadLetteredAt: timeOf(d.DeadLetteredUnixMicros),
	}
	return nil
}
