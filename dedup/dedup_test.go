package dedup

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The rules of a history are tested by the dedup scripts of package fragment.

// Stored data depends on these bytes.
func TestIdentityIsPinned(t *testing.T) {
	assert.Equal(t, []byte("abc"), Identity("abc", "abc"))
	assert.Equal(t, []byte("m\x811\xffabc"), Identity("abc", "m1"))
}

func TestIdentitiesRiseWithACounter(t *testing.T) {
	for _, stem := range []string{"", "order-", "é"} {
		var last []byte
		for n := range 1100 {
			id := stem + strconv.Itoa(n)
			identity := Identity(id, id)
			assert.Negative(t, bytes.Compare(last, identity), id)
			last = identity
		}
	}
}

func TestIdentityTellsKeyFromID(t *testing.T) {
	seen := map[string]bool{}
	for _, pair := range [][2]string{{"", "ab"}, {"a", "b"}, {"ab", ""}, {"ab", "ab"}, {"ab", "abab"}, {"1", "1"}, {"01", "01"}, {"1", "0"}} {
		identity := string(Identity(pair[0], pair[1]))
		assert.False(t, seen[identity], pair)
		seen[identity] = true
	}
}
