package session

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/session/sessionpb"
	"github.com/busd/busd/store"
)

// An Index is the stored sessions of one queue or subscription, under a prefix:
//
//	m <key> <run:8>  Members
//	s <key>          State
type Index struct{ Prefix []byte }

const membersKind, stateKind = 'm', 's'

// Key orders sessions. The slot comes first, so that a slot's sessions can move together.
//
//	+----------+------------+----+
//	| slot (2) | length (2) | id |
//	+----------+------------+----+
func Key(id string) []byte { return appendKey(nil, id) }

func appendKey(b []byte, id string) []byte {
	b = binary.BigEndian.AppendUint16(b, uint16(api.SlotOf(id)))
	return append(binary.BigEndian.AppendUint16(b, uint16(len(id))), id...)
}

// After gives the least key above a session's.
func After(id string) []byte { return append(Key(id), 0xff) } // no run's counter begins so

func (x Index) key(kind byte, id string) []byte {
	key := make([]byte, 0, len(x.Prefix)+len(id)+13)
	return appendKey(append(append(key, x.Prefix...), kind), id)
}

func (x Index) membersKey(id string, run uint64) []byte {
	return binary.BigEndian.AppendUint64(x.key(membersKind, id), run)
}

// SetMembers records which messages of a run, named by its last counter, are a session's.
func (x Index) SetMembers(w store.Writer, id string, run, mask uint64) {
	if mask == 0 {
		w.Delete(x.membersKey(id, run))
	} else {
		w.Put(x.membersKey(id, run), &pb.Members{Mask: mask})
	}
}

// Members yields, in order, the runs with a session's messages and their masks, from a counter on.
func (x Index) Members(r store.Reader, id string, from uint64) iter.Seq2[uint64, uint64] {
	return func(yield func(run, mask uint64) bool) {
		for key, value := range r.Scan(x.membersKey(id, from), append(x.key(membersKind, id), 0xff)) {
			var members pb.Members
			if r.Decode(value, &members); !yield(binary.BigEndian.Uint64(key[len(key)-8:]), members.Mask) {
				return
			}
		}
	}
}

// Backlog counts a session's messages.
func (x Index) Backlog(r store.Reader, id string) (messages uint64) {
	for _, mask := range x.Members(r, id, 0) {
		messages += uint64(bits.OnesCount64(mask))
	}
	return messages
}

// HasMessages reports whether a session has any.
func (x Index) HasMessages(r store.Reader, id string) bool {
	for range x.Members(r, id, 0) {
		return true
	}
	return false
}

// WithMessages lists up to n sessions that have messages, in order from a key.
func (x Index) WithMessages(r store.Reader, from []byte, n int) []string {
	return x.list(r, membersKind, from, n)
}

// WithState is like WithMessages, for the sessions that have state.
func (x Index) WithState(r store.Reader, from []byte, n int) []string {
	return x.list(r, stateKind, from, n)
}

// A scan steps over this many records of one session before it seeks past the rest.
const maxSteps = 16

func (x Index) list(r store.Reader, kind byte, from []byte, n int) (ids []string) {
	space := slices.Concat(x.Prefix, []byte{kind})
	for seek := true; seek; {
		seek = false
		steps := 0
		for key := range r.Scan(slices.Concat(space, from), slices.Concat(x.Prefix, []byte{kind + 1})) {
			key = key[len(space)+2:]
			id := key[2:][:binary.BigEndian.Uint16(key)]
			if len(ids) == 0 || ids[len(ids)-1] != string(id) {
				if ids, steps = append(ids, string(id)), 0; len(ids) == n {
					break
				}
			} else if steps++; steps == maxSteps {
				from, seek = After(string(id)), true
				break
			}
		}
	}
	return ids
}

// State returns a session's state record, or nil.
func (x Index) State(r store.Reader, id string) *pb.State {
	if state := (&pb.State{}); r.Get(x.key(stateKind, id), state) {
		return state
	}
	return nil
}

// SetState replaces a session's state record, and returns the old one. Either may be nil.
func (x Index) SetState(tx *store.Tx, id string, state *pb.State) (old *pb.State) {
	if old = x.State(tx.Reader, id); state != nil {
		tx.Put(x.key(stateKind, id), state)
	} else if old != nil {
		tx.Delete(x.key(stateKind, id))
	}
	return old
}

// StateAt decodes the record under a key of the index, and returns nil unless it is a state.
func (x Index) StateAt(r store.Reader, key, value []byte) *pb.State {
	if key[len(x.Prefix)] != stateKind {
		return nil
	}
	state := &pb.State{}
	r.Decode(value, state)
	return state
}
