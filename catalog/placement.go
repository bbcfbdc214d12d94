package catalog

import (
	"cmp"
	"slices"
)

// Place chooses a store for each of n fragments. Each gets its own while there
// are enough, and beyond that neighbours share evenly, so that a sender's
// rotation stays with one store for a while. Stores that are up go first, and
// among them those with the fewest fragments.
func (c *Catalog) Place(n uint32, up, down []uint32) []uint32 {
	byLoad := func(stores []uint32) []uint32 {
		return slices.SortedStableFunc(slices.Values(stores), func(a, b uint32) int { return cmp.Compare(c.load[a], c.load[b]) })
	}
	order := append(byLoad(up), byLoad(down)...)
	var placed []uint32
	for i, store := range order {
		share := (int(n) + len(order) - 1 - i) / len(order)
		placed = append(placed, slices.Repeat([]uint32{store}, share)...)
	}
	return placed
}
