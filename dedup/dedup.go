package dedup

import (
	"bytes"
	"slices"
	"time"

	"github.com/busd/busd/dedup/deduppb"
	"github.com/busd/busd/store"
)

// Identity is what makes two messages the same: their id and routing key. The id
// comes first because ids mostly rise with time, so that recent records lie
// together and old tables are left alone.
func Identity(key, id string) []byte {
	if key == id { // the usual case, and no need to say it twice
		return []byte(id)
	}
	return []byte(id + "\xff" + key) // no UTF-8 has that byte
}

// A History is one fragment's records, as of one log entry.
type History struct {
	Tx     *store.Tx
	Prefix []byte
	Window time.Duration

	// known has every record from low up to high, if that is set.
	known     map[string]*deduppb.Record
	low, high []byte
}

// Fewer identities than minScan are cheaper to look up one by one.
const minScan = 4

// Expect reads the records among some identities in one short scan. When ids rise
// with time there are few or none, and [History.Admit] then needs no lookup. When
// they are scattered, the scan gives up early.
func (h *History) Expect(identities [][]byte) {
	if len(identities) < minScan {
		return
	}
	h.known = make(map[string]*deduppb.Record, len(identities))
	h.low, h.high = slices.MinFunc(identities, bytes.Compare), slices.Concat(slices.MaxFunc(identities, bytes.Compare), []byte{0})
	for key, value := range h.Tx.Scan(slices.Concat(h.Prefix, h.low), slices.Concat(h.Prefix, h.high)) {
		identity := key[len(h.Prefix):]
		if len(h.known) == len(identities) {
			h.high = bytes.Clone(identity)
			return
		}
		record := &deduppb.Record{}
		h.Tx.Decode(value, record)
		h.known[string(identity)] = record
	}
}

// Admit records a message, or returns the sequence number of its first copy.
func (h *History) Admit(identity []byte, sequence uint64) (first uint64, duplicate bool) {
	key := slices.Concat(h.Prefix, identity)
	scanned := bytes.Compare(h.low, identity) <= 0 && bytes.Compare(identity, h.high) < 0
	record := h.known[string(identity)]
	if !scanned {
		if record = new(deduppb.Record); !h.Tx.Get(key, record) {
			record = nil
		}
	}
	if record != nil && h.Tx.Time < h.Expiry(record.Time) {
		return record.Sequence, true
	}
	record = &deduppb.Record{Sequence: sequence, Time: h.Tx.Time}
	if h.Tx.Put(key, record); scanned {
		h.known[string(identity)] = record
	}
	return sequence, false
}

// Expiry is when a record made at a given time stops counting.
func (h *History) Expiry(recorded int64) int64 { return recorded + h.Window.Microseconds() }

// Forget drops the record made at a given time, unless a later one has replaced it.
func (h *History) Forget(identity []byte, recorded int64) {
	key := slices.Concat(h.Prefix, identity)
	var record deduppb.Record
	if h.Tx.Get(key, &record) && record.Time == recorded {
		h.Tx.Delete(key)
	}
}
