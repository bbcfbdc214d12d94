package dedup

import (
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
	// Stretch is the fragment's own, and outlives the entry.
	Stretch *Stretch
}

// Admit records a message, or returns the sequence number of its first copy.
func (h History) Admit(identity []byte, sequence uint64) (first uint64, duplicate bool) {
	if record := h.find(identity); record != nil && h.Tx.Time < h.Expiry(record.Time) {
		return record.Sequence, true
	}
	record := &deduppb.Record{Sequence: sequence, Time: h.Tx.Time}
	h.Tx.Put(slices.Concat(h.Prefix, identity), record)
	if h.Stretch.covers(identity) {
		h.Stretch.records[string(identity)] = record
	}
	return sequence, false
}

func (h History) find(identity []byte) *deduppb.Record {
	if h.Stretch.covers(identity) {
		return h.Stretch.records[string(identity)]
	}
	if record := new(deduppb.Record); h.Tx.Get(slices.Concat(h.Prefix, identity), record) {
		return record
	}
	return nil
}

// Expiry is when a record made at a given time stops counting.
func (h History) Expiry(recorded int64) int64 { return recorded + h.Window.Microseconds() }

// Forget drops the record made at a given time, unless a later one has replaced it.
func (h History) Forget(identity []byte, recorded int64) {
	if record := h.find(identity); record != nil && record.Time == recorded {
		h.Tx.Delete(slices.Concat(h.Prefix, identity))
		delete(h.Stretch.records, string(identity))
	}
}
