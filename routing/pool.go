package routing

import (
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

// A pool is fragments that keys are divided among: the shared ones, or a pin's.
// Routing first finds a message's pool, and then its position there.
type pool struct {
	fragments []uint32
	slots     slots
	// partitioner, if set, takes the place of the slots.
	partitioner partitioner
	// pin is nil for shared fragments.
	pin *api.Pin
}

// owner goes by the slots.
func (p *pool) owner(hash uint32) uint32 { return p.fragments[p.slots.owner(hash%api.Slots)] }

// position is where a key that is not spread goes.
func (p *pool) position(key string) (uint32, error) {
	if p.partitioner != nil {
		return p.partitioner(key)
	}
	return p.slots.owner(api.SlotOf(key)), nil
}

// pins finds the pool of a key that has one of its own.
type pins struct {
	keys, prefixes map[string]*pool
	// lengths are those of the prefixes, longest first.
	lengths []int
}

func newPins(stored []*pb.Pinned) (all pins) {
	if len(stored) > 0 {
		all.keys, all.prefixes = map[string]*pool{}, map[string]*pool{}
	}
	for _, pinned := range stored {
		own := &pool{fragments: pinned.Fragments, slots: slots{count: uint32(len(pinned.Fragments))}, pin: pinned.Pin}
		if key := pinned.Pin.Key; pinned.Pin.Prefix {
			all.prefixes[key], all.lengths = own, append(all.lengths, len(key))
		} else {
			all.keys[key] = own
		}
	}
	slices.Sort(all.lengths)
	all.lengths = slices.Compact(all.lengths)
	slices.Reverse(all.lengths)
	return all
}

func (t *Table) poolOf(key string) *pool {
	if len(t.stored.Pins) == 0 {
		return &t.shared
	}
	if own := t.pins.keys[key]; own != nil {
		return own
	}
	return t.poolByPrefix(key)
}

func (t *Table) poolByPrefix(key string) *pool {
	for _, length := range t.pins.lengths {
		if length > len(key) {
			continue
		}
		if own := t.pins.prefixes[key[:length]]; own != nil {
			return own
		}
	}
	return &t.shared
}
