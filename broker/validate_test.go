package broker

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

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
