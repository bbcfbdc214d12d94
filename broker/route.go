package broker

import (
	"cmp"
	"iter"
	"slices"

	"github.com/busd/busd/api"
	"github.com/busd/busd/internal/wire"
	"github.com/busd/busd/routing"
)

// route says where a message may go, by one version of its queue or topic.
func (v *version) route(m *api.Message) (routing.Route, *api.Error) {
	route, err := v.table.Route(m)
	if err != nil {
		err = err.Withf("send to %q: %v", v.Name, err)
	}
	return route, err
}

// inspect checks a message that is sent to the entity, and routes it. m gets its properties only if routing reads any.
func (e *entity) inspect(v *version, encoded []byte, m *api.Message) (routing.Route, *api.Error) {
	wanted := wire.Wanted(wire.None)
	if v.table.ReadsProperties() || v.previous.ReadsProperties() { // a resend is routed by both
		wanted = wire.All
	}
	if err := e.decode(encoded, m, wanted); err != nil {
		return routing.Route{}, err
	}
	return v.route(m)
}

// A ring is the fragments that a keyless send may go to, and those among them that it goes round.
type ring struct{ all, home []uint32 }

// ringOf narrows some fragments to those that a frame names, if any are. A frame does
// not name their store, or its resend after a move would be routed another way.
func ringOf(among []uint32, frame *api.SendFrame) ring {
	if len(frame.Fragments) > 0 {
		if home := slices.DeleteFunc(slices.Clone(among), func(index uint32) bool { return !slices.Contains(frame.Fragments, index) }); len(home) > 0 {
			return ring{among, home}
		}
	}
	return ring{among, among}
}

// covers reports whether the ring was made of these fragments, which a table never copies.
func (r ring) covers(among []uint32) bool { return len(r.all) == len(among) && &r.all[0] == &among[0] }

// turns yields each message's position and its turn in the rotation, as a pure
// function of the frame. A batch takes one turn, and so does a send that comes
// alone. Sends that come fast enough to share frames also share turns, and so runs
// and fsyncs.
func (s *Sending) turns() iter.Seq2[int, uint64] {
	stride := uint64(1)
	if cmp.Or(len(s.frame.BatchSizes), len(s.frame.Messages)) > 1 {
		stride = api.Stride(s.frame.Number, uint32(len(s.ring.home)))
	}
	return func(yield func(int, uint64) bool) {
		// spent is how much of the first turn has been used.
		var first, spent uint64
		switch sticky := s.version.Routing.Sticky; {
		case s.sender != nil && sticky:
			stride = max(stride, api.StickySends)
			first, spent = s.sender.offset, s.frame.Number-1
		case s.sender != nil:
			first = s.sender.offset + s.frame.Number/stride
		case sticky:
			first = (s.entity.turn.Add(1) - 1) / api.StickySends
		default:
			first = s.entity.turn.Add(1) - 1
		}
		for send, position := 0, 0; position < len(s.frame.Messages); send++ {
			end := position + 1
			if len(s.frame.BatchSizes) > 0 {
				end = position + int(s.frame.BatchSizes[send])
			}
			for ; position < end; position++ {
				if !yield(position, first+(spent+uint64(send))/stride) {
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
	home := r.home[turn%uint64(len(r.home))]
	if healthy(home) {
		return home, true
	}
	// A nearly full store may still take a small entity's messages.
	for _, usable := range []func(uint32) bool{healthy, serving} {
		var candidates []uint32
		for _, index := range r.all {
			if usable(index) {
				candidates = append(candidates, index)
			}
		}
		if len(candidates) > 0 {
			lap := turn / uint64(len(r.home))
			return candidates[(lap+uint64(home))%uint64(len(candidates))], true
		}
	}
	return home, false
}
