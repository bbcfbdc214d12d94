package dedup

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The rules of a history are tested by the dedup scripts of package fragment.

// Stored data depends on these bytes. The slot of "abc" is 0x999.
func TestIdentityIsPinned(t *testing.T) {
	assert.Equal(t, []byte("\x09\x99\x00abc"), Identity("abc", "abc"))
	assert.Equal(t, []byte("\x09\x99\x04abcm1"), Identity("abc", "m1"))
}

func TestIdentityTellsKeyFromID(t *testing.T) {
	seen := map[string]bool{}
	for _, pair := range [][2]string{{"", "ab"}, {"a", "b"}, {"ab", ""}, {"ab", "ab"}, {"ab", "abab"}} {
		const slotBytes = 2 // slots can collide, so they must not be what differs
		identity := string(Identity(pair[0], pair[1])[slotBytes:])
		assert.False(t, seen[identity], pair)
		seen[identity] = true
	}
}
