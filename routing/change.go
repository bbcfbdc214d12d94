package routing

import "slices"

// A Change is a step from one routing of an entity to the next. Its answers may err
// toward true, which only makes some messages wait for others.
type Change struct{ From, To *Table }

// Gains reports whether a fragment may get keys whose order began on another.
func (c Change) Gains(fragment uint32) bool {
	return slices.Contains(c.To.stored.Shared[len(c.From.stored.Shared):], fragment)
}

// Loses reports whether a key of a fragment's, known by its [api.KeyHash], may go on in order on another.
func (c Change) Loses(fragment, hash uint32) bool { return !c.To.Keeps(fragment, hash) }
