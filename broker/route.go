package broker

import (
	"cmp"
	"iter"
	"slices"

	"github.com/busd/busd/api"
)

func (e *entity) deduplicates() bool { return e.settings().DedupWindow.AsDuration() > 0 }

// key is the first of these that a message has: its session id, its partition
// key, or, under duplicate detection, its id.
func (e *entity) key(m *api.Message) (key string, keyed bool) {
	if key, keyed = m.RoutingKey(); keyed {
		return key, true
	}
	return m.Id, m.Id != "" && e.deduplicates()
}

// route gives the fragment that a message must go to, if it has no choice.
func (e *entity) route(m *api.Message) (index uint32, fixed bool) {
	if key, keyed := e.key(m); keyed && e.fragments() > 1 {
		return e.owner(api.SlotOf(key)), true
	}
	return 0, e.fragments() == 1
}

// owner is the fragment of a slot.
func (e *entity) owner(slot uint32) uint32 { return slot % e.fragments() }

// A ring is the fragments that a frame's keyless sends go round.
type ring struct{ first, count uint32 }

// ring is all of them, or those on the store that the frame names, which are neighbours.
func (e *entity) ring(frame *api.SendFrame) ring {
	stores := e.definition().Stores
	first := slices.Index(stores, frame.GetStore())
	if frame.Store == nil || first < 0 {
		return ring{0, e.fragments()}
	}
	end := first + 1
	for end < len(stores) && stores[end] == stores[first] {
		end++
	}
	return ring{uint32(first), uint32(end - first)}
}

// turns yields each message's position and its turn in the rotation, as a pure
// function of the frame. A batch takes one turn, and so does a send that comes
// alone. Sends that come fast enough to share frames also share turns, and so runs
// and fsyncs.
func (s *Sending) turns() iter.Seq2[int, uint64] {
	stride := uint64(1)
	if cmp.Or(len(s.frame.BatchSizes), len(s.frame.Messages)) > 1 {
		stride = api.Stride(s.frame.Number, s.ring.count)
	}
	return func(yield func(int, uint64) bool) {
		var first uint64
		if s.sender != nil {
			first = s.sender.offset + s.frame.Number/stride
		} else {
			first = s.entity.turn.Add(1) - 1
		}
		for send, position := 0, 0; position < len(s.frame.Messages); send++ {
			end := position + 1
			if len(s.frame.BatchSizes) > 0 {
				end = position + int(s.frame.BatchSizes[send])
			}
			for ; position < end; position++ {
				if !yield(position, first+uint64(send)/stride) {
					return
				}
			}
		}
	}
}

// rotate chooses the fragment for a keyless send, avoiding some stores. The same
// turn always gives the same fragment while that takes sends, so a retry finds
// the record of its first attempt.
func (e *entity) rotate(r ring, turn uint64, avoid []*storeSlot) (index uint32, ok bool) {
	serving := func(index uint32) bool { return e.up(index) && !slices.Contains(avoid, e.slot(index)) }
	healthy := func(index uint32) bool { return serving(index) && e.slot(index).takesSends() }
	home := r.first + uint32(turn%uint64(r.count))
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
			lap := turn / uint64(r.count)
			return candidates[(lap+uint64(home))%uint64(len(candidates))], true
		}
	}
	return home, false
}
