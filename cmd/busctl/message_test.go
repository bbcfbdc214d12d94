package main

import (
	"bytes"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
	"github.com/busd/busd/api/valuejson"
	"github.com/busd/busd/client"
)

// everyKind has a property of each type, as it is written and as it is meant.
var everyKind = map[string]*client.Value{
	`null`:                                  {},
	`"7"`:                                   client.ValueOf("7"),
	`true`:                                  client.ValueOf(true),
	`-9007199254740991`:                     client.ValueOf(-9007199254740991),
	`0.1`:                                   client.ValueOf(0.1),
	`1e-7`:                                  client.ValueOf(1e-7),
	typed("int64", "9007199254740993"):      client.ValueOf(9007199254740993),
	typed("double", "2"):                    client.ValueOf(2.0),
	typed("double", "-0"):                   client.ValueOf(math.Copysign(0, -1)),
	typed("double", "-Inf"):                 client.ValueOf(math.Inf(-1)),
	typed("double", "NaN"):                  client.ValueOf(math.Float64frombits(0x7ff8 << 48)),
	typed("float", "NaN:ffc00001"):          client.ValueOf(math.Float32frombits(0xffc00001)),
	typed("float", "0.1"):                   client.ValueOf(float32(0.1)),
	typed("int8", "-128"):                   client.ValueOf(int8(-128)),
	typed("int16", "32767"):                 client.ValueOf(int16(32767)),
	typed("int32", "7"):                     client.ValueOf(int32(7)),
	typed("uint8", "255"):                   client.ValueOf(uint8(255)),
	typed("uint16", "0"):                    client.ValueOf(uint16(0)),
	typed("uint32", "4294967295"):           client.ValueOf(uint32(math.MaxUint32)),
	typed("char", "é"):                      {Kind: &api.Value_Char{Char: 'é'}},
	typed("binary", "AP8="):                 client.ValueOf([]byte{0, 0xff}),
	typed("uri", "urn:isbn:1"):              {Kind: &api.Value_Uri{Uri: "urn:isbn:1"}},
	typed("duration", "-1.500s"):            client.ValueOf(-1500 * time.Millisecond),
	typed("decimal", "0x32800007"):          {Kind: &api.Value_Decimal{Decimal: []byte{0x32, 0x80, 0, 7}}},
	typed("uint64", "18446744073709551615"): client.ValueOf(uint64(math.MaxUint64)),
	typed("timestamp", "1969-12-31T23:59:59.000000001Z"):  client.ValueOf(time.Unix(-1, 1)),
	typed("uuid", "30313233-3435-3637-3839-616263646566"): {Kind: &api.Value_Uuid{Uuid: []byte("0123456789abcdef")}},
}

func typed(name, text string) string { return `{"type":"` + name + `","value":"` + text + `"}` }

// wireBytes compares values to the bit, which equality of floats does not.
func wireBytes(t testing.TB, v *client.Value) []byte {
	encoded, err := proto.Marshal(v)
	require.NoError(t, err)
	return encoded
}

func encodeMessage(m *client.Stored) ([]byte, error) {
	var line bytes.Buffer
	err := addMessageLine(&line, viewMessage(m))
	return line.Bytes(), err
}

func requireRoundTrip(t testing.TB, want client.Message) {
	line, err := encodeMessage(&client.Stored{Message: want})
	require.NoError(t, err)
	require.False(t, bytes.ContainsFunc(line[:len(line)-1], steers), "%q", line)
	got, err := decodeMessage(line)
	require.NoError(t, err, "%s", line)

	require.Equal(t, string(want.Body), string(got.Body))
	require.Len(t, got.Properties, len(want.Properties))
	for name, value := range want.Properties {
		require.Equal(t, wireBytes(t, value), wireBytes(t, got.Properties[name]), "%s", line)
	}
	want.Body, want.Properties, got.Body, got.Properties = nil, nil, nil, nil
	require.Equal(t, want, *got)
}

func TestPropertiesKeepTheirTypes(t *testing.T) {
	kinds := map[int32]bool{}
	for written, value := range everyKind {
		line, err := jsonLine(valuejson.Property{Value: value})
		require.NoError(t, err)
		assert.Equal(t, written+"\n", string(line))
		requireRoundTrip(t, client.Message{Properties: client.Properties{"p": value}})
		if m := value.ProtoReflect(); value.Kind != nil {
			kinds[int32(m.WhichOneof(m.Descriptor().Oneofs().Get(0)).Number())] = true
		}
	}
	assert.Len(t, kinds, new(client.Value).ProtoReflect().Descriptor().Fields().Len(), "a type has no case here")
}

func TestMessageLine(t *testing.T) {
	m := client.Stored{
		Message: client.Message{
			ID: "o-17", PartitionKey: "k", SessionID: "s", CorrelationID: "c", Subject: "new", To: "t", ReplyTo: "r",
			ReplyToSessionID: "rs", ContentType: "text/plain", Properties: client.Properties{"qty": client.ValueOf(7)}, Body: []byte("<tea>"),
			TimeToLive: 36 * time.Hour, ScheduledAt: time.Unix(60, 5).UTC(), BodyForm: api.BodyForm_BODY_FORM_AMQP_STRING, AMQP: []byte{1},
		},
		Sequence: api.Sequence(2, 1), EnqueuedAt: time.Unix(0, 0), DeliveryCount: 1, DeadLetterReason: "why", DeadLetterDescription: "how",
		State: client.StateRetrying, ExpiresAt: time.Unix(2, 0), DueAt: time.Unix(1, 0), EnqueuedSequence: 9, DeadLetterSource: "q",
	}
	line, err := encodeMessage(&m)
	require.NoError(t, err)
	assert.JSONEq(t, `{"id":"o-17","key":"k","session":"s","correlation_id":"c","subject":"new","to":"t","reply_to":"r",
		"reply_to_session":"rs","content_type":"text/plain","properties":{"qty":7},"body":"<tea>","sequence":"562949953421313",
		"fragment":2,"enqueued_at":"1970-01-01T00:00:00Z","delivery_count":1,"dead_letter_reason":"why","dead_letter_description":"how",
		"ttl":"1d12h","scheduled_at":"1970-01-01T00:01:00.000000005Z","state":"retrying","expires_at":"1970-01-01T00:00:02Z",
		"due_at":"1970-01-01T00:00:01Z","enqueued_sequence":"9","dead_letter_source":"q","body_form":"amqp_string","amqp_base64":"AQ=="}`,
		string(line))
	requireRoundTrip(t, m.Message)

	got, err := decodeMessage([]byte(`{"sequence":5,"fragment":"two","properties":{"whole":2.0}}`))
	require.NoError(t, err, "what the broker sets is ignored")
	assert.Equal(t, wireBytes(t, client.ValueOf(2.0)), wireBytes(t, got.Properties["whole"]))
}

func TestALinesDelayCountsFromWhenItIsRead(t *testing.T) {
	before := time.Now()
	m, err := decodeMessage([]byte(`{"delay":"PT1H"}`))
	require.NoError(t, err)
	assert.WithinRange(t, m.ScheduledAt, before.Add(time.Hour), time.Now().Add(time.Hour))
}

var badLines = map[string]string{
	`{"ttl":30}`:                          "ttl must be a JSON string",
	`{"ttl":"30"}`:                        "ttl: \"30\" is not a duration",
	`{"delay":"-1s"}`:                     "not a duration",
	`{"scheduled_at":"2030-01-31 09:30"}`: "not a timestamp",
	`{"delay":"1s","scheduled_at":"2030-01-31T09:30:00Z"}`: "keep one",
	`null`:                                               "must be a JSON object",
	`[{"body":"a"}]`:                                     "must be a JSON object",
	`{"Body":"a"}`:                                       `unknown key "Body"`,
	`{"body":"a","body":"b"}`:                            `"body" is repeated`,
	`{"properties":{"a":1,"a":1}}`:                       `"a" is repeated`,
	"{\"body\":\"\xff\"}":                                "invalid UTF-8",
	`{"body":"\ud800"}`:                                  "surrogate",
	`{"body":"","body_base64":""}`:                       "both body and body_base64",
	`{"body_base64":"!"}`:                                "body_base64: illegal base64",
	`{"body":{"qty":7}}`:                                 "body must be a JSON string",
	`{"body":"a"}{"body":"b"}`:                           "byte 13",
	`{"properties":[]}`:                                  "properties must be a JSON object",
	`{"properties":{"a":[1]}}`:                           "properties.a: a property must be",
	`{"properties":{"a":1e999}}`:                         "does not fit the type double",
	`{"properties":{"a":{"type":"int8"}}}`:               "a property must be",
	`{"properties":{"a":9223372036854775808}}`:           "does not fit the type int64",
	`{"properties":{"a":` + typed("int8", "128") + `}}`:  "does not fit the type int8",
	`{"properties":{"a":` + typed("char", "ab") + `}}`:   "one character",
	`{"properties":{"a":` + typed("integer", "1") + `}}`: `unknown type "integer"`,
}

func TestBadLinesNameTheCause(t *testing.T) {
	for line, cause := range badLines {
		_, err := decodeMessage([]byte(line))
		assert.ErrorContains(t, err, cause, line)
	}
}

func TestPropertyFlags(t *testing.T) {
	for flag, want := range map[string]*client.Value{
		"p=7": client.ValueOf(7), "p=-1.5": client.ValueOf(-1.5), "p=true": client.ValueOf(true), "p=007": client.ValueOf("007"),
		"p=7 ": client.ValueOf("7 "), "p=": client.ValueOf(""), "p=a=b:c": client.ValueOf("a=b:c"), "p=null": client.ValueOf("null"),
		"p:string=7": client.ValueOf("7"), "p:int32=7": client.ValueOf(int32(7)), "p:duration=5m": client.ValueOf(5 * time.Minute),
	} {
		got, err := propertyFlags("--prop", []string{flag})
		require.NoError(t, err, flag)
		assert.Equal(t, wireBytes(t, want), wireBytes(t, got["p"]), flag)
	}
	for flags, cause := range map[string]string{"p": "NAME=VALUE", "=1": "NAME=VALUE", "p:int=1": "unknown type", "p=1 p:int8=2": "twice"} {
		_, err := propertyFlags("--prop", strings.Fields(flags))
		assert.ErrorContains(t, err, cause, flags)
	}
}
