package dedup

import (
	"bytes"
	"slices"

	"github.com/busd/busd/dedup/deduppb"
)

const (
	// Fewer identities than minScan are cheaper to look up one by one.
	minScan = 4
	// A scan reads this many records past the identities in hand, for the sake of the next.
	lookahead = 64
)

// A Stretch is a copy of every record between two keys. When ids rise with time,
// the stretch around the newest has few records or none, and spares
// [History.Admit] its lookups. The zero value is empty.
type Stretch struct {
	// records are in order.
	records   []keyedRecord
	low, high []byte
}

type keyedRecord struct {
	key []byte
	*deduppb.Record
}

func (s *Stretch) covers(key []byte) bool {
	return bytes.Compare(s.low, key) <= 0 && bytes.Compare(key, s.high) < 0
}

func (s *Stretch) search(key []byte) (at int, found bool) {
	if n := len(s.records); n == 0 || bytes.Compare(s.records[n-1].key, key) < 0 {
		return n, false
	}
	return slices.BinarySearchFunc(s.records, key, func(r keyedRecord, key []byte) int { return bytes.Compare(r.key, key) })
}

func (s *Stretch) get(key []byte) *deduppb.Record {
	if at, found := s.search(key); found {
		return s.records[at].Record
	}
	return nil
}

func (s *Stretch) set(key []byte, record *deduppb.Record) {
	if !s.covers(key) {
		return
	}
	if at, found := s.search(key); found {
		s.records[at].Record = record
	} else {
		s.records = slices.Insert(s.records, at, keyedRecord{key, record})
	}
}

// Expect moves the stretch to some identities. If they are scattered, it covers only the first.
func (h History) Expect(identities [][]byte) {
	s := h.Stretch
	if len(identities) == 0 {
		return
	}
	first := slices.Concat(h.Prefix, slices.MinFunc(identities, bytes.Compare))
	last := slices.Concat(h.Prefix, slices.MaxFunc(identities, bytes.Compare))
	if len(s.records) > 2*lookahead && bytes.Compare(s.low, first) < 0 {
		at, _ := s.search(first)
		s.low, s.records = first, slices.Delete(s.records, 0, at)
	}
	if len(s.records) > 4*lookahead { // ids that fall with time
		*s = Stretch{}
	}
	if len(identities) < minScan || s.covers(first) && s.covers(last) {
		return
	}

	*s = Stretch{low: first, high: h.end()}
	for key, value := range h.Tx.Scan(s.low, s.high) {
		budget := len(identities)
		if bytes.Compare(key, last) > 0 {
			budget = lookahead
		}
		if len(s.records) >= budget {
			s.high = bytes.Clone(key)
			return
		}
		record := &deduppb.Record{}
		h.Tx.Decode(value, record)
		s.records = append(s.records, keyedRecord{bytes.Clone(key), record})
	}
}
