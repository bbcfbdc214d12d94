package routing

import "slices"

// A Change is a step from one routing of an entity to the next. Its answers may err
// toward true, which only makes some messages wait for others.
//
// Keys are of three sorts: those that either table names, those with a prefix that either has pinned, and the rest.
type Change struct{ From, To *Table }

// Gains reports whether a fragment may get keys whose order began on another.
func (c Change) Gains(fragment uint32) bool {
	_, fragment = c.To.locate(fragment)
	if slices.Contains(c.To.stored.Shared[len(c.From.stored.Shared):], fragment) {
		return true
	}
	for _, t := range []*Table{c.From, c.To} {
		for _, keys := range t.named {
			if slices.ContainsFunc(keys, func(key string) bool { return c.moves(key) && slices.Contains(c.To.localHomes(key), fragment) }) {
				return true
			}
		}
		for prefix := range t.pins.prefixes {
			if _, to, moves := c.pools(prefix); moves && slices.Contains(to.fragments, fragment) {
				return true
			}
		}
	}
	return false
}

// Loses reports whether a key of a fragment's, known by its [api.KeyHash], may go on in order on another.
func (c Change) Loses(fragment, hash uint32) bool {
	if hash == 0 {
		return false
	}
	_, fragment = c.To.locate(fragment)
	// Only the default partitioner lets the shared fragments change.
	if len(c.From.stored.Shared) < len(c.To.stored.Shared) && c.From.shared.owner(hash) == fragment && c.To.shared.owner(hash) != fragment {
		return true
	}
	for _, t := range []*Table{c.From, c.To} {
		if slices.ContainsFunc(t.named[hash], func(key string) bool { return c.moves(key) && slices.Contains(c.From.localHomes(key), fragment) }) {
			return true
		}
		for prefix := range t.pins.prefixes {
			if from, _, moves := c.pools(prefix); moves && from.mayPut(hash, fragment) {
				return true
			}
		}
	}
	return false
}

// moves reports whether some of a key's messages may change fragment, and have an order to keep.
func (c Change) moves(key string) bool {
	from, wasSpread := c.From.spreads[key]
	to, isSpread := c.To.spreads[key]
	if wasSpread && from.by == nil || isSpread && to.by == nil {
		return false
	}
	return from.GetBy() != to.GetBy() || !slices.Equal(c.From.localHomes(key), c.To.localHomes(key))
}

// pools gives those of the keys whose longest pinned prefix, in either table, is this.
func (c Change) pools(prefix string) (from, to *pool, moves bool) {
	from, to = c.From.poolByPrefix(prefix), c.To.poolByPrefix(prefix)
	return from, to, !slices.Equal(from.fragments, to.fragments)
}

func (p *pool) mayPut(hash, fragment uint32) bool {
	if p.partitioner != nil {
		return slices.Contains(p.fragments, fragment)
	}
	return p.owner(hash) == fragment
}
