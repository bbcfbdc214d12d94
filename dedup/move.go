package dedup

import (
	"bytes"
	"iter"
	"slices"

	"github.com/busd/busd/dedup/deduppb"
	"github.com/busd/busd/store"
)

// Records follow their keys when an entity's routing changes.

// KeyOf gives the routing key that an [Identity] was made of.
func KeyOf(identity []byte) string {
	if _, key, found := bytes.Cut(identity, []byte{keyMark}); found {
		return string(key)
	}
	stem := bytes.TrimRight(identity, "0123456789")
	if len(stem) == len(identity) {
		return string(identity)
	}
	return string(stem[:len(stem)-1]) + string(identity[len(stem):])
}

// Entries yields the records under a prefix, expired or not, from an identity on.
func Entries(r store.Reader, prefix, from []byte) iter.Seq[*deduppb.Entry] {
	return func(yield func(*deduppb.Entry) bool) {
		for key, value := range r.Scan(slices.Concat(prefix, from), History{Prefix: prefix}.end()) {
			entry := &deduppb.Entry{Identity: bytes.Clone(key[len(prefix):]), Record: &deduppb.Record{}}
			if r.Decode(value, entry.Record); !yield(entry) {
				return
			}
		}
	}
}

// Adopt stores another fragment's records, but none in place of a newer.
func (h History) Adopt(entries []*deduppb.Entry) {
	identities := make([][]byte, len(entries))
	for i, entry := range entries {
		identities[i] = entry.Identity
	}
	h.Expect(identities)
	for _, entry := range entries {
		if key := slices.Concat(h.Prefix, entry.Identity); h.find(key).GetTime() < entry.Record.Time {
			h.put(key, entry.Record)
		}
	}
}

// Find returns the records of those identities that have one, in order.
func Find(r store.Reader, prefix []byte, identities [][]byte) (entries []*deduppb.Entry) {
	slices.SortFunc(identities, bytes.Compare)
	// Ids mostly rise with time, so most are found by reading on from the last.
	for len(identities) > 0 {
		misses, more := 0, false
		for entry := range Entries(r, prefix, identities[0]) {
			at, found := slices.BinarySearchFunc(identities, entry.Identity, bytes.Compare)
			if identities, misses = identities[at:], misses+1; found {
				entries, identities, misses = append(entries, entry), identities[1:], 0
			}
			if more = misses == minScan; more || len(identities) == 0 {
				break
			}
		}
		if !more {
			break
		}
	}
	return entries
}
