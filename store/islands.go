package store

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// A state table of islandBytes is worth keeping clear of.
const islandBytes = 512 << 10

// islands keeps new tables clear of large groups of state keys. A flush holds a
// few busy keys from all over the state, and as one table it would have each
// compaction rewrite all the idle state between them.
type islands struct {
	// Keys that share their first groupBytes are a group.
	groupBytes int
	cuts       atomic.Pointer[[][]byte]
}

// survey cuts around the groups at both ends of each large table.
func (s *islands) survey(levels [][]pebble.SSTableInfo) {
	var cuts [][]byte
	for _, table := range slices.Concat(levels...) {
		for _, key := range [][]byte{table.Smallest.UserKey, table.Largest.UserKey} {
			if table.Size >= islandBytes && key[0] == stateSpace && s.groupBytes > 0 && len(key) > s.groupBytes {
				group := key[:1+s.groupBytes]
				cuts = append(cuts, group, slices.Concat(group, bytes.Repeat([]byte{0xff}, 16)))
			}
		}
	}
	slices.SortFunc(cuts, bytes.Compare)
	s.cuts.Store(new(slices.CompactFunc(cuts, bytes.Equal)))
}

// end gives the first cut after a key, or else limit.
func (s *islands) end(start, limit []byte) []byte {
	if cuts := s.cuts.Load(); cuts != nil {
		return cutAfter(*cuts, start, limit)
	}
	return limit
}
