package dedup

import (
	"bytes"
	"maps"
	"slices"

	"github.com/busd/busd/dedup/deduppb"
)

const (
	// Fewer identities than minScan are cheaper to look up one by one.
	minScan = 4
	// A scan reads this many records past the identities in hand, for the sake of the next.
	lookahead = 64
)

// A Stretch is a copy of every record between two identities. When ids rise with
// time, the stretch around the newest has few records or none, and spares
// [History.Admit] its lookups. The zero value is empty.
type Stretch struct {
	records   map[string]*deduppb.Record
	low, high []byte
}

func (s *Stretch) covers(identity []byte) bool {
	return bytes.Compare(s.low, identity) <= 0 && bytes.Compare(identity, s.high) < 0
}

// pastAll is above every identity, since no UTF-8 begins with this byte.
var pastAll = []byte{0xff}

// Expect moves the stretch to some identities. If they are scattered, it covers only the first.
func (h History) Expect(identities [][]byte) {
	s := h.Stretch
	if len(identities) == 0 {
		return
	}
	first, last := slices.MinFunc(identities, bytes.Compare), slices.MaxFunc(identities, bytes.Compare)
	if len(s.records) > 2*lookahead && bytes.Compare(s.low, first) < 0 {
		s.low = bytes.Clone(first)
		maps.DeleteFunc(s.records, func(identity string, _ *deduppb.Record) bool { return identity < string(first) })
	}
	if len(s.records) > 4*lookahead { // ids that fall with time
		*s = Stretch{}
	}
	if len(identities) < minScan || s.covers(first) && s.covers(last) {
		return
	}

	*s = Stretch{records: map[string]*deduppb.Record{}, low: bytes.Clone(first), high: pastAll}
	for key, value := range h.Tx.Scan(slices.Concat(h.Prefix, first), slices.Concat(h.Prefix, pastAll)) {
		identity, budget := key[len(h.Prefix):], len(identities)
		if bytes.Compare(identity, last) > 0 {
			budget = lookahead
		}
		if len(s.records) >= budget {
			s.high = bytes.Clone(identity)
			return
		}
		record := &deduppb.Record{}
		h.Tx.Decode(value, record)
		s.records[string(identity)] = record
	}
}
