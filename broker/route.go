package broker

import (
	"slices"

	"github.com/busd/busd/api"
)

// routingKey is the first of these that a message has: its session id, its
// partition key, or, under duplicate detection, its id.
func routingKey(m *api.Message, dedup bool) (key string, keyed bool) {
	switch {
	case m.SessionId != nil:
		return *m.SessionId, true
	case m.PartitionKey != "":
		return m.PartitionKey, true
	default:
		return m.Id, dedup
	}
}

// owner is the fragment of a slot.
func (e *entity) owner(slot uint32) uint32 { return slot % e.fragments() }

// rotate chooses the fragment for a keyless send, avoiding some stores. The same
// turn always gives the same fragment while that takes sends, so a retry finds
// the record of its first attempt.
func (e *entity) rotate(turn uint64, avoid []*storeSlot) (index uint32, ok bool) {
	serving := func(index uint32) bool { return e.leader(index) != nil && !slices.Contains(avoid, e.slot(index)) }
	healthy := func(index uint32) bool { return serving(index) && e.slot(index).takesSends() }
	home := uint32(turn % uint64(e.fragments()))
	if healthy(home) {
		return home, true
	}
	// A nearly full store may still take a small entity's messages.
	for _, usable := range []func(uint32) bool{healthy, serving} {
		var candidates []uint32
		for index := range e.fragments() {
			if usable(index) {
				candidates = append(candidates, index)
			}
		}
		if len(candidates) > 0 {
			lap := turn / uint64(e.fragments())
			return candidates[(lap+uint64(home))%uint64(len(candidates))], true
		}
	}
	return home, false
}
