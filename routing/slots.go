package routing

import "github.com/busd/busd/api"

// slots gives each slot's owner, as a position among the fragments that share them.
// With no table they are dealt out in turn.
type slots struct {
	count uint32
	table *[api.Slots]uint8
}

func (s slots) owner(slot uint32) uint32 {
	if s.table == nil {
		return slot % s.count
	}
	return uint32(s.table[slot])
}

// dealSlots replays the steps by which the fragments grew. Stored data depends on its result.
func dealSlots(steps []uint32) slots {
	s := slots{count: steps[0]}
	for _, count := range steps[1:] {
		s = s.grow(count)
	}
	return s
}

// grow moves the fewest slots that make the shares even to within one. Each old
// fragment keeps its lowest, and the rest go to the new ones in turn.
func (s slots) grow(count uint32) slots {
	grown := slots{count, new([api.Slots]uint8)}
	var held [api.MaxFragments]uint32
	hasRoom := func(owner uint32) bool { return held[owner] < (api.Slots+count-1-owner)/count }
	next := s.count
	for slot := range uint32(api.Slots) {
		owner := s.owner(slot)
		for !hasRoom(owner) {
			if owner, next = next, next+1; next == count {
				next = s.count
			}
		}
		grown.table[slot] = uint8(owner)
		held[owner]++
	}
	return grown
}
