package dedup

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The rules of a history are tested by the dedup scripts of package fragment.

// Stored data depends on these bytes.
func TestIdentityIsPinned(t *testing.T) {
	assert.Equal(t, []byte("abc"), Identity("abc", "abc"))
	assert.Equal(t, []byte("m1\xffabc"), Identity("abc", "m1"))
}

func TestIdentityTellsKeyFromID(t *testing.T) {
	seen := map[string]bool{}
	for _, pair := range [][2]string{{"", "ab"}, {"a", "b"}, {"ab", ""}, {"ab", "ab"}, {"ab", "abab"}} {
		identity := string(Identity(pair[0], pair[1]))
		assert.False(t, seen[identity], pair)
		seen[identity] = true
	}
}
