package azure

import (
	"math"
	"slices"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"
	"github.com/stretchr/testify/assert"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

var moment = time.UnixMilli(981173106007)

func TestOneMessageThroughBothFrontDoors(t *testing.T) {
	r := newRig(t)
	r.queue("q")
	theirs := &sb.Message{
		MessageID: new("id"), Body: []byte{0, 255}, PartitionKey: new("ключ"), SessionID: new("ключ"), CorrelationID: new("correlation"),
		Subject: new("subject"), To: new("to"), ReplyTo: new("reply"), ReplyToSessionID: new("reply session"), ContentType: new("text/plain"),
		TimeToLive: new(time.Hour), ApplicationProperties: map[string]any{
			"text": "", "bool": true, "int8": int8(math.MinInt8), "int16": int16(-2), "int32": int32(-3), "int64": int64(math.MinInt64),
			"uint8": uint8(255), "uint16": uint16(65535), "uint32": uint32(0), "uint64": uint64(math.MaxUint64), "float": float32(0.5),
			"double": math.Pi, "binary": []byte{1}, "timestamp": moment, "uuid": amqp.UUID{15: 1}, "null": nil,
		},
	}
	ours := client.Message{
		ID: "id", Body: []byte{0, 255}, PartitionKey: "ключ", SessionID: "ключ", CorrelationID: "correlation",
		Subject: "subject", To: "to", ReplyTo: "reply", ReplyToSessionID: "reply session", ContentType: "text/plain",
		TimeToLive: time.Hour, Properties: client.Properties{
			"text": client.ValueOf(""), "bool": client.ValueOf(true), "int8": client.ValueOf[int8](math.MinInt8), "int16": client.ValueOf[int16](-2),
			"int32": client.ValueOf[int32](-3), "int64": client.ValueOf[int64](math.MinInt64), "uint8": client.ValueOf[uint8](255),
			"uint16": client.ValueOf[uint16](65535), "uint32": client.ValueOf[uint32](0), "uint64": client.ValueOf[uint64](math.MaxUint64),
			"float": client.ValueOf[float32](0.5), "double": client.ValueOf(math.Pi), "binary": client.ValueOf([]byte{1}),
			"timestamp": client.ValueOf(moment), "uuid": {Kind: &api.Value_Uuid{Uuid: []byte{15: 1}}}, "null": {},
		},
	}
	c := r.sdk()
	r.ok(r.sender(c, "q").SendMessage(r.ctx, theirs, nil))
	got := r.receiveOwn("q")
	assert.Len(t, got.Properties, len(ours.Properties))
	for name, value := range ours.Properties {
		assert.Equal(t, value.String(), got.Properties[name].String(), name)
	}
	got.Properties, got.AMQP = ours.Properties, nil // it has the priority that the SDK sends with a time to live
	assert.Equal(t, ours, got)

	must(r.own.Sender("q").Send(r.ctx, &ours))(r)
	assert.Equal(t, theirs, r.receiveOne(r.receiver(c, "q")).Message())
}

func (r *rig) receiveOwn(queue string) client.Message {
	receiver := r.own.Receiver(queue, client.ReceiveAndDelete())
	defer receiver.Close(r.ctx)
	return must(receiver.Receive(r.ctx, 1))(r)[0].Message
}

func TestWhatOnlyAMQPCanSaySurvivesGRPC(t *testing.T) {
	r := newRig(t)
	r.queue("in")
	r.queue("out")
	c := r.sdk()
	sender, receiver := r.sender(c, "in"), r.receiver(c, "out")
	for _, test := range []struct {
		body   sb.AMQPAnnotatedMessageBody
		id     any
		idText string
		form   api.BodyForm
	}{
		{sb.AMQPAnnotatedMessageBody{Value: "text"}, uint64(7), "7", api.BodyForm_BODY_FORM_AMQP_STRING},
		{sb.AMQPAnnotatedMessageBody{Value: []byte{1}}, []byte{0xab}, "ab", api.BodyForm_BODY_FORM_AMQP_BINARY},
		{sb.AMQPAnnotatedMessageBody{Value: map[string]any{"a": []any{int32(1)}}}, amqp.UUID{15: 1},
			"00000000-0000-0000-0000-000000000001", api.BodyForm_BODY_FORM_AMQP_SECTIONS},
		{sb.AMQPAnnotatedMessageBody{Sequence: [][]any{{"a", true}, {1.5}}}, "s", "s", api.BodyForm_BODY_FORM_AMQP_SECTIONS},
		{sb.AMQPAnnotatedMessageBody{Data: [][]byte{{1}, {2}}}, "d", "d", api.BodyForm_BODY_FORM_AMQP_SECTIONS},
	} {
		sent := &sb.AMQPAnnotatedMessage{
			Body: test.body, Header: &sb.AMQPAnnotatedMessageHeader{Durable: true, Priority: 9},
			Properties: &sb.AMQPAnnotatedMessageProperties{
				MessageID: test.id, CorrelationID: test.id, UserID: []byte("me"), ContentEncoding: new("gzip"),
				CreationTime: &moment, GroupSequence: new(uint32(3)), Subject: new(""),
			},
			ApplicationProperties: map[string]any{"list": []any{"a", int64(1)}},
			MessageAnnotations:    map[any]any{"x-mine": "a", "x-opt-sequence-number": "forged"},
			DeliveryAnnotations:   map[any]any{"x-hop": int32(1)},
			Footer:                map[any]any{"x-sum": []byte{9}},
		}
		r.ok(sender.SendAMQPAnnotatedMessage(r.ctx, sent, nil))
		between := r.receiveOwn("in")
		assert.Equal(t, test.idText, between.ID)
		assert.Equal(t, test.form, between.BodyForm)
		must(r.own.Sender("out").Send(r.ctx, &between))(r)

		got := r.receiveOne(receiver).RawAMQPMessage
		assert.Equal(t, sent.Body, got.Body)
		got.Properties.AbsoluteExpiryTime = nil
		assert.Equal(t, sent.Properties, got.Properties)
		assert.Equal(t, &sb.AMQPAnnotatedMessageHeader{Durable: true, Priority: 9, TTL: got.Header.TTL}, got.Header)
		assert.Equal(t, sent.ApplicationProperties, got.ApplicationProperties)
		assert.Equal(t, sent.DeliveryAnnotations, got.DeliveryAnnotations)
		assert.Equal(t, sent.Footer, got.Footer)
		assert.Equal(t, "a", got.MessageAnnotations["x-mine"])
	}
}

func TestNoMessageStopsAReceiver(t *testing.T) {
	r := newRig(t)
	r.queue("q")
	receiver := r.receiver(r.sdk(), "q")
	for _, m := range []client.Message{
		{BodyForm: api.BodyForm_BODY_FORM_AMQP_SECTIONS, AMQP: []byte("nonsense")},
		{BodyForm: api.BodyForm_BODY_FORM_AMQP_STRING},
		{BodyForm: 99, Properties: client.Properties{"DeadLetterReason": client.ValueOf(7), "DeadLetterErrorDescription": {}}},
		{Properties: client.Properties{"p": client.ValueOf(time.Second)}},
		{Properties: client.Properties{"p": {Kind: &api.Value_Uri{Uri: "urn:x"}}}},
		{Properties: client.Properties{"p": {Kind: &api.Value_Char{Char: 'é'}}}},
		{Properties: client.Properties{"p": {Kind: &api.Value_Decimal{Decimal: make([]byte, 16)}}}},
	} {
		m.Body = []byte{0xff}
		must(r.own.Sender("q").Send(r.ctx, &m))(r)
		assert.Equal(t, m.Body, r.receiveOne(receiver).Body)
	}

	const char = "\x73\x00\x00\x00A"
	for name, text := range map[string]string{
		"char": char, "decimal": "\x74\x00\x00\x00\x00", "nested char": "\xc0\x06\x01" + char, "described char": "\x00\xa3\x01d" + char,
		"list as key": "\xc1\x03\x02\x45\x40", "binary as key": "\xc1\x04\x02\xa0\x00\x40", "described key": "\xc1\x06\x02\x00\x53\x01\x45\x40",
		"bare array": "\xe0\x01\x00", "array of lists": "\xe0\x02\x01\x45", "array of trues": "\xe0\x02\x09\x41", "performative": "\x00\x53\x10\x45",
	} {
		value := []byte(text)
		section := func(code byte) []byte {
			return slices.Concat([]byte{0, 0x53, code, 0xc1, byte(4 + len(value)), 2, 0xa3, 1, 'p'}, value)
		}
		m := client.Message{
			AMQP: slices.Concat(section(0x71), section(0x72), section(0x74), section(0x78)), Properties: client.Properties{"p": client.ValueOf(value)},
			Body: slices.Concat([]byte{0, 0x53, 0x77}, value), BodyForm: api.BodyForm_BODY_FORM_AMQP_SECTIONS,
		}
		must(r.own.Sender("q").Send(r.ctx, &m))(r)
		got := r.receiveOne(receiver)
		raw := got.RawAMQPMessage
		assert.Equal(t, m.Body, got.Body, name)
		for _, kept := range []any{raw.DeliveryAnnotations["p"], raw.MessageAnnotations["p"], raw.ApplicationProperties["p"], raw.Footer["p"]} {
			assert.Equal(t, value, kept, name)
		}
	}
	named := client.Message{Body: []byte("\x00\xa3\x10amqp:data:binary\xa0\x01a"), BodyForm: api.BodyForm_BODY_FORM_AMQP_SECTIONS}
	must(r.own.Sender("q").Send(r.ctx, &named))(r)
	assert.Equal(t, "a", string(r.receiveOne(receiver).Body))
}

func TestAnEndlessMessageStaysSoWhenItIsSentOn(t *testing.T) {
	r := newRig(t)
	r.queue("in")
	r.queue("out")
	c := r.sdk()
	r.send(r.sender(c, "in"), "a")
	r.ok(r.sender(c, "out").SendMessage(r.ctx, r.receiveOne(r.receiver(c, "in")).Message(), nil))
	assert.Zero(t, r.receiveOwn("out").TimeToLive)
}
