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

// survey cuts around the groups at both ends of each large table. It also cuts
// where the flushes begin within one, since keys mostly rise and those below are idle.
func (s *islands) survey(levels [][]pebble.SSTableInfo) {
	var cuts, flushed [][]byte
	for level, tables := range levels {
		for _, table := range tables {
			first, last := table.Smallest.UserKey, table.Largest.UserKey
			if level == 0 {
				flushed = append(flushed, first)
			}
			if table.Size < islandBytes || last[0] != stateSpace || s.groupBytes == 0 {
				continue
			}
			cuts = append(append(cuts, s.around(first)...), s.around(last)...)
			if busy := cutAfter(flushed, first, last); level > 0 && bytes.Compare(busy, last) < 0 {
				cuts = append(cuts, busy)
			}
		}
		slices.SortFunc(flushed, bytes.Compare)
	}
	slices.SortFunc(cuts, bytes.Compare)
	s.cuts.Store(new(slices.CompactFunc(cuts, bytes.Equal)))
}

// around gives the bounds of a key's group, if it has one.
func (s *islands) around(key []byte) [][]byte {
	if key[0] != stateSpace || len(key) <= s.groupBytes {
		return nil
	}
	group := key[:1+s.groupBytes]
	return [][]byte{group, slices.Concat(group, bytes.Repeat([]byte{0xff}, 16))}
}

// end gives the first cut after a key, or else limit.
func (s *islands) end(start, limit []byte) []byte {
	if cuts := s.cuts.Load(); cuts != nil {
		return cutAfter(*cuts, start, limit)
	}
	return limit
}
