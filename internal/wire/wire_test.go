package wire

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
)

// A message that passes with no property decoded must be one that any decoder takes, and Decode must agree with them.
func FuzzDecode(f *testing.F) {
	whole, err := proto.Marshal(&api.Message{
		Id: "m", Body: []byte("body"), SessionId: new("s"), Subject: "subject", Fragment: new(uint32(3)),
		Properties: map[string]*api.Value{
			"null": {}, "text": api.ValueOf("é"), "int": api.ValueOf(int64(-1 << 63)), "double": api.ValueOf(1.5),
			"stamp": api.ValueOf(time.Unix(1, 0)), "span": api.ValueOf(time.Second),
		},
	})
	require.NoError(f, err)
	require.Nil(f, Check(whole))
	f.Add(whole)
	for _, odd := range []string{
		"\x0a\x01\xff\x0a\x01m",                         // bad text, then good in its place
		"\x0a\x81\x80\x80\x80\x80\x80\x80\x80\x80\x02m", // a length that overflows
		"\x8a\x80\x80\x80\x80\x01\x01m",                 // a field number that overflows
		"\x5a\x03\x0d\x01k",                             // a property's name as a fixed32
		"\x5a\x07\x12\x05\x0a\x01\xff\x10\x01",          // a bad text value, then a bool in its place
		"\x5a\x04\x12\x02\x12\x00",                      // a bool with a length
		"\x5a\x05\x12\x03\x38\x80\x02",                  // a uint8 of 256
		"\x5a\x07\x0a\x01k\x0a\x02kk\x0a\x01m",          // two names in one entry
		"\x5a\x07\x12\x02\x10\x01\x0a\x01k\x5a\x00",     // a value before its name, and an empty entry
	} {
		f.Add([]byte(odd))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var bare, some, all, theirs api.Message
		if Decode(encoded, &bare, None) != nil || Check(encoded) != nil {
			return
		}
		require.NoError(t, proto.Unmarshal(encoded, &theirs))
		require.NoError(t, all.UnmarshalVT(encoded))
		require.Len(t, all.Properties, len(theirs.Properties))
		theirs.Properties = nil // decoders may merge a repeated value differently
		require.True(t, proto.Equal(&bare, &theirs))

		for _, v := range all.Properties {
			require.True(t, v.Valid())
		}
		require.NoError(t, Decode(encoded, &some, func(name []byte) bool { return len(name)%2 == 0 }))
		maps.DeleteFunc(all.Properties, func(name string, _ *api.Value) bool { return len(name)%2 != 0 })
		require.True(t, proto.Equal(&some, &all))
	})
}
