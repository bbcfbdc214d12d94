package catalog

import (
	"slices"

	pb "github.com/busd/busd/catalog/catalogpb"
)

// A Relocation asks for one fragment to be on another store.
type Relocation struct {
	Entity       *pb.Entity
	Fragment, To uint32
}

// Balance plans the moves that even out fragments over some stores: first each
// entity's, as [Catalog.Place] would have them, and then the stores' totals.
// A fragment that is moving counts where it is going.
func Balance(entities []*pb.Entity, stores []uint32, allowed func(Relocation) bool) (plan []Relocation) {
	b := balance{stores: stores, allowed: allowed, load: map[uint32]int{}}
	entities = slices.DeleteFunc(slices.Clone(entities), func(e *pb.Entity) bool { return e.Deleted || e.Topic != 0 })
	placed := make([][]uint32, len(entities))
	for i, entity := range entities {
		placed[i] = destinations(entity)
		for _, store := range placed[i] {
			b.load[store]++
		}
	}
	for i, entity := range entities {
		for b.improve(entity, placed[i], false) {
		}
	}
	for improved := true; improved; {
		improved = false
		for i, entity := range entities {
			improved = b.improve(entity, placed[i], true) || improved
		}
	}
	for i, entity := range entities {
		for index, store := range destinations(entity) {
			if placed[i][index] != store {
				plan = append(plan, Relocation{entity, uint32(index), placed[i][index]})
			}
		}
	}
	return plan
}

func destinations(entity *pb.Entity) []uint32 {
	stores := slices.Clone(entity.Stores)
	for _, move := range entity.Moves {
		if move.Stage != pb.Move_STAGE_CLEARING {
			stores[move.Fragment] = move.To
		}
	}
	return stores
}

type balance struct {
	stores  []uint32
	allowed func(Relocation) bool
	load    map[uint32]int
}

// improve makes the one change that best evens out an entity or, with totals and
// at no cost to that, the stores. It reports whether there was any.
func (b balance) improve(entity *pb.Entity, placed []uint32, totals bool) bool {
	own := map[uint32]int{}
	for _, store := range placed {
		own[store]++
	}
	var best Relocation
	var bestGaps []int
	for index, from := range slices.Backward(placed) {
		for _, to := range b.stores {
			gaps := [2]int{own[from] - own[to], b.load[from] - b.load[to]}
			helps := gaps[0] > 1 || totals && gaps[0] == 1 && gaps[1] > 1
			if r := (Relocation{entity, uint32(index), to}); helps && slices.Compare(gaps[:], bestGaps) > 0 && b.allowed(r) {
				best, bestGaps = r, slices.Clone(gaps[:])
			}
		}
	}
	if best.Entity == nil {
		return false
	}
	b.load[placed[best.Fragment]]--
	b.load[best.To]++
	placed[best.Fragment] = best.To
	return true
}
