package broker

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
)

func withProperty(name string, value *api.Value) *api.Message {
	return &api.Message{Properties: map[string]*api.Value{name: value}}
}

func TestBadMessageIsRefusedAndTheRestOfItsBatchStored(t *testing.T) {
	n := newNode(t, 1)
	n.create(&api.Settings{MaxMessageBytes: new(uint32(2048))})
	long := strings.Repeat("é", api.MaxKeyChars+1)
	invalid, tooLarge := api.ErrInvalidArgument, api.ErrTooLarge
	for _, c := range []struct {
		message *api.Message
		kind    *api.Error
		says    string
	}{
		{&api.Message{Body: make([]byte, 3072)}, tooLarge, "3.0 KiB, limit is 2.0 KiB; shrink it or raise max-message-size"},
		{&api.Message{Body: make([]byte, 2049)}, tooLarge, "2049 bytes, limit is 2048"},
		{&api.Message{Subject: strings.Repeat("s", 80<<10)}, tooLarge, "fields and properties is 80 KiB, limit is 64 KiB"},
		{&api.Message{Id: long}, invalid, "the id has 129 characters, limit is 128"},
		{&api.Message{PartitionKey: long}, invalid, "the partition key has 129 characters, limit is 128"},
		{&api.Message{SessionId: &long}, invalid, "the session id has 129 characters, limit is 128"},
		{&api.Message{SessionId: new("a"), PartitionKey: "b"}, invalid, `session id "a" and partition key "b" differ`},
		{&api.Message{ContentType: "\xff"}, invalid, "the content type is not valid UTF-8"},
		{withProperty("n\xff", &api.Value{}), invalid, `a property has "n\xff", which is not valid UTF-8`},
		{withProperty("n", &api.Value{Kind: &api.Value_Int8{Int8: 128}}), invalid, `property "n" does not fit its type`},
		{withProperty("n", &api.Value{Kind: &api.Value_Uuid{Uuid: []byte{1}}}), invalid, `property "n" does not fit its type`},
	} {
		atLimits := &api.Message{Id: long[2:], Body: make([]byte, 2048)}
		results := n.try(atLimits, c.message, &api.Message{Id: "after"})
		requireError(t, results[1].Error, c.kind, `send to "q"`, c.says)
		require.False(t, results[1].Error.Retryable || results[1].Error.OutcomeUnknown)
		require.Equal(t, results[0].Sequence+1, results[2].Sequence)
		require.Equal(t, []string{atLimits.Id, "after"}, n.drain())
	}
}

func TestBadBatchIsRefusedWhole(t *testing.T) {
	n := newNode(t, 1)
	n.create(nil)
	batch := func(count int, body []byte) (messages []*api.Message) {
		for range count {
			messages = append(messages, &api.Message{Body: body})
		}
		return messages
	}
	_, err := n.Send("q", nil)
	requireError(t, err, api.ErrInvalidArgument, "no messages")
	_, err = n.Send("q", batch(api.MaxBatchMessages+1, nil))
	requireError(t, err, api.ErrTooLarge, "10001 items, limit is 10000")
	_, err = n.Send("q", batch(17, make([]byte, 1<<20)))
	requireError(t, err, api.ErrTooLarge, "17 MiB, limit is 16 MiB")
	_, err = n.Send("other", batch(1, nil))
	requireError(t, err, api.ErrNotFound, `entity "other" does not exist`)
	_, err = n.Send("a b", batch(1, nil))
	requireError(t, err, api.ErrInvalidArgument, `bad name "a b"`)
	require.Empty(t, n.drain())
}

func FuzzDecodeMessage(f *testing.F) {
	whole, err := proto.Marshal(&api.Message{
		Id: "m", Body: []byte("body"), SessionId: new("s"), Subject: "subject",
		Properties: map[string]*api.Value{
			"null": {},
			"text": {Kind: &api.Value_Text{Text: "é"}},
			"int":  {Kind: &api.Value_Int64{Int64: -1 << 63}},
			"real": {Kind: &api.Value_Double{Double: 1.5}},
			"when": {Kind: &api.Value_Timestamp{Timestamp: &timestamppb.Timestamp{Seconds: 1}}},
			"span": {Kind: &api.Value_Duration{Duration: durationpb.New(1)}},
		},
	})
	require.NoError(f, err)
	require.Nil(f, decodeMessage(whole, 1024, &api.Message{}))
	f.Add(whole)
	for _, lenient := range []string{
		"\x0a\x01\xff\x0a\x01m",                         // bad text, then good in its place
		"\x0a\x81\x80\x80\x80\x80\x80\x80\x80\x80\x02m", // a length that overflows
		"\x8a\x80\x80\x80\x80\x01\x01m",                 // a field number that overflows
		"\x0a\x01m\x5a\x03\x0d\x01k",                    // a property's name as a fixed32
		"\x0a\x01m\x5a\x07\x12\x05\x0a\x01\xff\x10\x01", // a bad text value, then a bool in its place
	} {
		f.Add([]byte(lenient))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var ours, theirs api.Message
		if decodeMessage(encoded, 1024, &ours) != nil {
			return
		}
		require.NoError(t, proto.Unmarshal(encoded, &theirs))
		ours.Properties, theirs.Properties = nil, nil // decoders may merge a repeated value differently
		require.True(t, proto.Equal(&ours, &theirs))
	})
}
