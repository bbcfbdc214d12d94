package api

import (
	"testing"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Stored data depends on these. The hashes are from the reference implementation:
//
//	printf %s "$key" | xxhsum -H1
func TestSlotOfIsPinned(t *testing.T) {
	for key, hash := range map[string]uint64{
		"":                           0xef46db3751d8e999,
		"a":                          0xd24ec4f1a98c6e5b,
		"abc":                        0x44bc2cf5ad770999,
		"order-1":                    0x3baf4120aa43a0ad,
		"customer-42":                0xca6e96e956958c0f,
		"ключ":                       0xa17d2dd13d89d19c,
		"01ARZ3NDEKTSV4RRFFQ69G5FAV": 0x061147dac8de93a7,
		"0123456789abcdef0123456789abcdef0123456789": 0xa76190c3acf08a1c,
	} {
		assert.Equal(t, uint32(hash%4096), SlotOf(key), "key %q", key)
	}
}

func TestSequenceHasTheFragmentInItsTopBits(t *testing.T) {
	const sequence = 0x00ff_8000_0000_0001
	assert.Equal(t, uint64(sequence), Sequence(255, 1<<47+1))
	assert.Equal(t, uint32(255), FragmentOf(sequence))
	assert.Equal(t, uint64(1<<47+1), CounterOf(sequence))
}

func TestNewMessageIDIsAFreshULID(t *testing.T) {
	before := ulid.Now()
	id, err := ulid.ParseStrict(NewMessageID())
	require.NoError(t, err)
	assert.GreaterOrEqual(t, id.Time(), before)
	assert.LessOrEqual(t, id.Time(), ulid.Now())
	assert.NotEqual(t, id.String(), NewMessageID())
}
