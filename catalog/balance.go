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
// A fragment that is moving counts where it is going. Of a partition group, only the first member is planned for.
func Balance(entities []*pb.Entity, stores []uint32, allowed func(Relocation) bool) (plan []Relocation) {
	b := balance{stores: stores, allowed: allowed, load: map[uint32]int{}, members: map[string]int{}}
	entities = slices.DeleteFunc(slices.Clone(entities), func(e *pb.Entity) bool {
		if e.Deleted || e.Topic != 0 {
			return true
		}
		b.members[groupOf(e)]++
		return b.weight(e) > 1
	})
	placed := make([][]uint32, len(entities))
	for i, entity := range entities {
		placed[i] = Destinations(entity)
		for _, store := range placed[i] {
			b.load[store] += b.weight(entity)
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
		for index, store := range Destinations(entity) {
			if placed[i][index] != store {
				plan = append(plan, Relocation{entity, uint32(index), placed[i][index]})
			}
		}
	}
	return plan
}

// Destinations gives the stores that an entity's fragments will be on once their moves have ended.
func Destinations(entity *pb.Entity) []uint32 {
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
	// members counts each partition group's.
	members map[string]int
}

func groupOf(entity *pb.Entity) string { return Fold(entity.Settings.GetPartitionGroup()) }

// weight is how many fragments move when one of an entity's does.
func (b balance) weight(entity *pb.Entity) int {
	if group := groupOf(entity); group != "" {
		return b.members[group]
	}
	return 1
}

// improve makes the one change that best evens out an entity or, with totals and
// at no cost to that, the stores. It reports whether there was any.
func (b balance) improve(entity *pb.Entity, placed []uint32, totals bool) bool {
	own, weight := map[uint32]int{}, b.weight(entity)
	for _, store := range placed {
		own[store]++
	}
	var best Relocation
	var bestGaps []int
	for index, from := range slices.Backward(placed) {
		for _, to := range b.stores {
			gaps := [2]int{own[from] - own[to], b.load[from] - b.load[to]}
			helps := gaps[0] > 1 || totals && gaps[0] == 1 && gaps[1] > weight
			if r := (Relocation{entity, uint32(index), to}); helps && slices.Compare(gaps[:], bestGaps) > 0 && b.allowed(r) {
				best, bestGaps = r, slices.Clone(gaps[:])
			}
		}
	}
	if best.Entity == nil {
		return false
	}
	b.load[placed[best.Fragment]] -= weight
	b.load[best.To] += weight
	placed[best.Fragment] = best.To
	return true
}
