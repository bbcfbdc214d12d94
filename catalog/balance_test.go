package catalog

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/busd/busd/catalog/catalogpb"
)

func anywhere(Relocation) bool { return true }

func spreadOf(placed []uint32, stores int) int {
	counts := make([]int, stores)
	for _, store := range placed {
		counts[store]++
	}
	return slices.Max(counts) - slices.Min(counts)
}

func TestBalanceEvensEachEntityAndTheTotals(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		old, stores := 1+random.Uint32N(4), []uint32{0, 1, 2, 3, 4, 5, 6}[:4+random.IntN(4)]
		entities := make([]*pb.Entity, 1+random.IntN(12))
		for i := range entities {
			entities[i] = &pb.Entity{}
			for range 1 + random.IntN(10) {
				entities[i].Stores = append(entities[i].Stores, random.Uint32N(old))
			}
		}
		for _, r := range Balance(entities, stores, anywhere) {
			r.Entity.Moves = append(r.Entity.Moves, &pb.Move{Fragment: r.Fragment, To: r.To})
		}
		var all []uint32
		for _, entity := range entities {
			require.LessOrEqual(t, spreadOf(Destinations(entity), len(stores)), 1)
			all = append(all, Destinations(entity)...)
		}
		require.LessOrEqual(t, spreadOf(all, len(stores)), 1)
		require.Empty(t, Balance(entities, stores, anywhere), "the moves under way count")
	}
}

func TestBalanceMovesFewAndOnlyWhereAllowed(t *testing.T) {
	queue := &pb.Entity{Stores: []uint32{0, 0, 0, 0, 1, 1, 1, 1}}
	entities := []*pb.Entity{queue, {Topic: 1, Stores: queue.Stores}, {Deleted: true, Stores: []uint32{0, 0}}}
	require.Len(t, Balance(entities, []uint32{0, 1, 2, 3}, anywhere), 4)
	require.Equal(t, []Relocation{{queue, 3, 2}, {queue, 7, 2}}, Balance(entities, []uint32{0, 1, 2, 3}, func(r Relocation) bool { return r.To != 3 }))
}
