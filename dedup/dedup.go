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
}

// Admit records a message, or returns the sequence number of its first copy.
func (h History) Admit(identity []byte, sequence uint64) (first uint64, duplicate bool) {
	key := slices.Concat(h.Prefix, identity)
	var record deduppb.Record
	if h.Tx.Get(key, &record) && h.Tx.Time < h.Expiry(record.Time) {
		return record.Sequence, true
	}
	h.Tx.Put(key, &deduppb.Record{Sequence: sequence, Time: h.Tx.Time})
	return sequence, false
}

// Expiry is when a record made at a given time stops counting.
func (h History) Expiry(recorded int64) int64 { return recorded + h.Window.Microseconds() }

// Forget drops the record made at a given time, unless a later one has replaced it.
func (h History) Forget(identity []byte, recorded int64) {
	key := slices.Concat(h.Prefix, identity)
	var record deduppb.Record
	if h.Tx.Get(key, &record) && record.Time == recorded {
		h.Tx.Delete(key)
	}
}
