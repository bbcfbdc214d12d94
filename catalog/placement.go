package catalog

import (
	"cmp"
	"slices"
)

// Place chooses stores for an entity's further fragments, up to n in all. Each gets
// its own while there are enough, and beyond that neighbours share evenly, so that a
// sender's rotation stays with one store for a while. Stores that are up go first,
// and among them those with the fewest fragments.
func (c *Catalog) Place(placed []uint32, n uint32, up, down []uint32) []uint32 {
	byLoad := func(stores []uint32) []uint32 {
		return slices.SortedStableFunc(slices.Values(stores), func(a, b uint32) int { return cmp.Compare(c.load[a], c.load[b]) })
	}
	order, held, added := append(byLoad(up), byLoad(down)...), map[uint32]int{}, map[uint32]int{}
	for _, store := range placed {
		held[store]++
	}
	for range int(n) - len(placed) {
		store := slices.MinFunc(order, func(a, b uint32) int { return cmp.Compare(held[a], held[b]) })
		held[store]++
		added[store]++
	}
	for _, store := range order {
		placed = append(slices.Clip(placed), slices.Repeat([]uint32{store}, added[store])...)
	}
	return placed
}
