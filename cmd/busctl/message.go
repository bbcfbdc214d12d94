package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/busd/busd/api"
	"github.com/busd/busd/api/valuejson"
	"github.com/busd/busd/client"
)

type senderFields struct {
	ID               string                        `json:"id"`
	Key              string                        `json:"key,omitzero"`
	Session          string                        `json:"session,omitzero"`
	CorrelationID    string                        `json:"correlation_id,omitzero"`
	Subject          string                        `json:"subject,omitzero"`
	To               string                        `json:"to,omitzero"`
	ReplyTo          string                        `json:"reply_to,omitzero"`
	ReplyToSessionID string                        `json:"reply_to_session,omitzero"`
	ContentType      string                        `json:"content_type,omitzero"`
	Properties       map[string]valuejson.Property `json:"properties,omitzero"`
	TTL              duration                      `json:"ttl,omitzero"`
	ScheduledAt      *instant                      `json:"scheduled_at,omitzero"`
	BodyForm         bodyForm                      `json:"body_form,omitzero"`
	AMQP             []byte                        `json:"amqp_base64,omitzero"`
}

// A bodyForm is written as its name, such as amqp_string.
type bodyForm api.BodyForm

const bodyFormPrefix = "BODY_FORM_"

func (f bodyForm) MarshalText() ([]byte, error) { //nolint:unparam // encoding.TextMarshaler's signature
	return []byte(strings.ToLower(strings.TrimPrefix(api.BodyForm(f).String(), bodyFormPrefix))), nil
}

func (f *bodyForm) UnmarshalText(text []byte) error {
	form, known := api.BodyForm_value[bodyFormPrefix+strings.ToUpper(string(text))]
	if !known {
		return fmt.Errorf("%.40q is none of bytes, amqp_string, amqp_binary and amqp_sections", text)
	}
	*f = bodyForm(form)
	return nil
}

func viewSenderFields(m *client.Message) senderFields {
	fields := senderFields{
		ID: m.ID, Key: m.PartitionKey, Session: m.SessionID, CorrelationID: m.CorrelationID, Subject: m.Subject,
		To: m.To, ReplyTo: m.ReplyTo, ReplyToSessionID: m.ReplyToSessionID, ContentType: m.ContentType,
		Properties: valuejson.View(m.Properties), TTL: duration{m.TimeToLive}, BodyForm: bodyForm(m.BodyForm), AMQP: m.AMQP,
	}
	if !m.ScheduledAt.IsZero() {
		fields.ScheduledAt = new(instant(m.ScheduledAt))
	}
	return fields
}

// messageJSON is the line that receive and peek print, and send --file reads.
type messageJSON struct {
	senderFields
	// Delay is read, and never written.
	Delay      *duration `json:"delay,omitzero"`
	Body       *string   `json:"body,omitzero"`
	BodyBase64 []byte    `json:"body_base64,omitzero"`

	Sequence              brokerSet[string]    `json:"sequence"`
	Fragment              brokerSet[int]       `json:"fragment"`
	EnqueuedAt            brokerSet[time.Time] `json:"enqueued_at"`
	DeliveryCount         brokerSet[int]       `json:"delivery_count"`
	State                 brokerSet[string]    `json:"state"`
	ExpiresAt             brokerSet[time.Time] `json:"expires_at,omitzero"`
	DueAt                 brokerSet[time.Time] `json:"due_at,omitzero"`
	EnqueuedSequence      brokerSet[string]    `json:"enqueued_sequence,omitzero"`
	DeadLetterSource      brokerSet[string]    `json:"dead_letter_source,omitzero"`
	DeadLetterReason      brokerSet[string]    `json:"dead_letter_reason,omitzero"`
	DeadLetterDescription brokerSet[string]    `json:"dead_letter_description,omitzero"`
}

// A brokerSet field is written, and ignored when read.
type brokerSet[T any] struct{ value T }

func (b brokerSet[T]) MarshalJSONTo(e *jsontext.Encoder) error    { return json.MarshalEncode(e, b.value) }
func (*brokerSet[T]) UnmarshalJSONFrom(d *jsontext.Decoder) error { return d.SkipValue() }

// formatSequence gives a string, since many JSON readers round numbers this large.
func formatSequence(sequence uint64) string { return strconv.FormatUint(sequence, 10) }

func formatState(state client.State) string {
	return strings.ToLower(strings.TrimPrefix(state.String(), "MESSAGE_STATE_"))
}

// encodeMessage returns a line that [decodeMessage] reads back exactly.
func encodeMessage(m *client.Stored) ([]byte, error) {
	j := messageJSON{senderFields: viewSenderFields(&m.Message)}
	j.Sequence.value, j.Fragment.value = formatSequence(m.Sequence), m.Fragment()
	j.EnqueuedAt.value, j.DeliveryCount.value = m.EnqueuedAt.UTC(), m.DeliveryCount
	j.DeadLetterReason.value, j.DeadLetterDescription.value = m.DeadLetterReason, m.DeadLetterDescription
	j.State.value, j.ExpiresAt.value, j.DueAt.value = formatState(m.State), m.ExpiresAt.UTC(), m.DueAt.UTC()
	j.DeadLetterSource.value = m.DeadLetterSource
	if m.EnqueuedSequence != 0 {
		j.EnqueuedSequence.value = formatSequence(m.EnqueuedSequence)
	}
	if utf8.Valid(m.Body) {
		j.Body = new(string(m.Body))
		// Escapes can make a large text longer than a line may be.
		if line, err := jsonLine(j); len(line) <= maxLineBytes {
			return line, err
		}
	}
	j.Body, j.BodyBase64 = nil, m.Body
	return jsonLine(j)
}

// decodeMessage reads a line. With an error, the message has the id if that was read.
func decodeMessage(line []byte) (*client.Message, error) {
	var j messageJSON
	err := json.Unmarshal(line, &j, json.RejectUnknownMembers(true))
	m := &client.Message{
		ID: j.ID, PartitionKey: j.Key, SessionID: j.Session, CorrelationID: j.CorrelationID, Subject: j.Subject,
		To: j.To, ReplyTo: j.ReplyTo, ReplyToSessionID: j.ReplyToSessionID, ContentType: j.ContentType, Body: j.BodyBase64,
		TimeToLive: j.TTL.Duration, ScheduledAt: scheduledTime(j.Delay, j.ScheduledAt), BodyForm: api.BodyForm(j.BodyForm), AMQP: j.AMQP,
	}
	switch kind := jsontext.Value(line).Kind(); {
	case kind == '[':
		return m, errors.New("each line must be a JSON object, not an array; `jq -c '.[]'` turns an array into lines")
	case kind != '{':
		return m, fmt.Errorf(`each line must be a JSON object, such as {"body":"text"}, and this begins %.20q`, line)
	case err != nil:
		return m, explainJSON(err)
	case j.Delay != nil && j.ScheduledAt != nil:
		return m, errors.New("it has both delay and scheduled_at; keep one")
	case j.Body != nil && j.BodyBase64 != nil:
		return m, errors.New("it has both body and body_base64; keep one")
	case j.Body != nil:
		m.Body = []byte(*j.Body)
	}
	if len(j.Properties) > 0 {
		m.Properties = client.Properties{}
	}
	for name, p := range j.Properties {
		m.Properties[name] = p.Value
	}
	return m, nil
}

// explainJSON words the library's errors in terms of the line, not of Go's types.
func explainJSON(err error) error {
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(e, jsontext.ErrDuplicateName) {
			return fmt.Errorf("the key %.130q is repeated", e.JSONPointer.LastToken())
		}
		return fmt.Errorf("not valid JSON at byte %d: %w", e.ByteOffset+1, e.Err)
	}
	e, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	path := strings.ReplaceAll(strings.TrimPrefix(string(e.JSONPointer), "/"), "/", ".")
	switch {
	case errors.Is(e.Err, json.ErrUnknownName):
		return fmt.Errorf("unknown key %.130q; `busctl send --help` lists the keys", path)
	case e.Err != nil && (e.JSONKind == '"' || strings.HasPrefix(path, "properties.")):
		return fmt.Errorf("%.130s: %w", path, e.Err)
	case path == "properties":
		return errors.New("properties must be a JSON object")
	default:
		return fmt.Errorf("%.130s must be a JSON string", path)
	}
}
