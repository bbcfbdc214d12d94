package access

import "slices"

// Manages reports whether the grant has Manage on all that it has passed [Grant.Check] for. It counts no refusal.
func (g *Grant) Manages() bool { return g.key == nil || slices.Contains(g.key.Rights, Manage) }
