package api

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"

	"github.com/cespare/xxhash/v2"
	"github.com/oklog/ulid/v2"
)

// Slots is how many slots keys are hashed into. An entity maps slots to fragments.
const Slots = 4096

// SlotOf gives a key's slot: xxhash64 of its bytes, with seed 0, modulo [Slots].
// Stored data depends on it.
func SlotOf(key string) uint32 { return KeyHash(key) % Slots }

// KeyHash is the low 32 bits of that hash, but with the top one set, so that it is never 0.
func KeyHash(key string) uint32 { return uint32(xxhash.Sum64String(key)) | 1<<31 }

const (
	// evenLaps is how many times a sender goes round the fragments before its turns grow.
	evenLaps = 16
	// maxStride bounds the sends that share a turn.
	maxStride = 2048
)

// Stride is how many keyless sends of a busy sender share a turn in the rotation.
// They are few beside all that it has sent, so the spread stays even for a sender of any size.
func Stride(sent uint64, fragments uint32) uint64 {
	return min(uint64(1)<<bits.Len64(sent/(2*evenLaps*uint64(fragments))), maxStride)
}

const counterBits = 48

// Sequence makes a sequence number from a fragment and its count of messages.
func Sequence(fragment uint32, counter uint64) uint64 { return uint64(fragment)<<counterBits | counter }

// FragmentOf gives the fragment that holds the message with a sequence number.
func FragmentOf(sequence uint64) uint32 { return uint32(sequence >> counterBits) }

// FragmentOfToken gives the fragment that granted the lock on a message or session.
func FragmentOfToken(token []byte) uint32 { return uint32(token[1]) }

// CounterOf gives a sequence number's position within its fragment.
func CounterOf(sequence uint64) uint64 { return sequence & (1<<counterBits - 1) }

// NewID returns a ULID, for a message or a transaction. Ids that rise with time
// are the cheapest to remember. Unlike [ulid.Make] it is seeded by the operating
// system, since two senders that chose one id would lose a message as a duplicate.
func NewID() (id ulid.ULID) {
	binary.BigEndian.PutUint64(id[:8], ulid.Now()<<16|rand.Uint64()>>48)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return id
}

// NewMessageID returns a [NewID] as text.
func NewMessageID() string { return NewID().String() }

// RoutingKey is the message's session id or, failing that, its partition key.
func (m *Message) RoutingKey() (key string, keyed bool) {
	if m.SessionId != nil {
		return *m.SessionId, true
	}
	return m.PartitionKey, m.PartitionKey != ""
}
