package dedup

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/busd/busd/dedup/deduppb"
	"github.com/busd/busd/store"
)

// Identity is what makes two messages the same: their id and routing key. The id
// comes first because ids mostly rise with time, so that recent records lie
// together and old tables are left alone. A number at its end follows its count
// of digits, so that order-10 is above order-9.
//
// The bytes that are added can stand nowhere in UTF-8 where they stand here.
func Identity(key, id string) []byte {
	stem := strings.TrimRightFunc(id, func(r rune) bool { return '0' <= r && r <= '9' })
	identity := append(make([]byte, 0, len(id)+1), stem...)
	if number := id[len(stem):]; number != "" {
		identity = append(append(identity, 0x80+byte(min(len(number), 0x3f))), number...)
	}
	if key == id { // the usual case, and no need to say it twice
		return identity
	}
	return append(append(identity, keyMark), key...)
}

const keyMark = 0xff

// A History is one fragment's records, as of one log entry.
type History struct {
	Tx     *store.Tx
	Prefix []byte
	Window time.Duration
	// Plain is set while the entity has one fragment. Records from then are no newer than AnyKeyTime.
	Plain      bool
	AnyKeyTime int64
	// Stretch is the fragment's own, and outlives the entry.
	Stretch *Stretch
}

// Admit records a message, or returns the sequence number of its first copy.
func (h History) Admit(identity []byte, sequence uint64) (first uint64, duplicate bool) {
	key := slices.Concat(h.Prefix, identity)
	record := h.find(key)
	if record != nil && !h.expired(record) {
		return record.Sequence, true
	}
	if h.AnyKeyTime+h.Window.Microseconds() > h.Tx.Time {
		id, _, _ := bytes.Cut(identity, []byte{keyMark})
		if record := h.find(key[:len(h.Prefix)+len(id)]); record.GetAnyKey() && !h.expired(record) {
			return record.Sequence, true
		}
	}
	h.put(key, &deduppb.Record{Sequence: sequence, Time: h.Tx.Time, AnyKey: h.Plain})
	return sequence, false
}

func (h History) put(key []byte, record *deduppb.Record) {
	h.Tx.Put(key, record)
	h.Stretch.set(key, record)
}

func (h History) find(key []byte) *deduppb.Record {
	if h.Stretch.covers(key) {
		return h.Stretch.get(key)
	}
	if record := new(deduppb.Record); h.Tx.Get(key, record) {
		return record
	}
	return nil
}

func (h History) expired(record *deduppb.Record) bool {
	return record.Time+h.Window.Microseconds() <= h.Tx.Time
}

// end is above every record's key, since no identity begins so.
func (h History) end() []byte { return slices.Concat(h.Prefix, []byte{0xff, 0xff}) }
