package fragment

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/dedup/deduppb"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// Each repair of a node starts a new range of counters, above any that the lost
// messages can have had.
const (
	repairShift = 40
	// MaxRepairs is how many ranges there are.
	MaxRepairs = 255
)

// Mended says what a repair left of one fragment.
type Mended struct {
	// Name is that of its entity; empty if the fragment has lost it.
	Name string
	// Lost counts only the messages that left a trace.
	Kept, Lost uint64
}

// Mending makes a valid state of whatever records a repaired store has, and reports
// each fragment that is not deleted. repair counts the node's repairs from 1.
func Mending(repair uint64, report func(ID, Mended)) store.Mending {
	floor := repair << repairShift
	return store.Mending{
		// A header may be stale, and would give replayed sends numbers that have been used.
		BeforeReplay: func(m *store.Mender) { renumber(m, floor) },
		Finish:       func(m *store.Mender) { mend(m, floor, report) },
	}
}

func renumber(m *store.Mender, floor uint64) map[ID]*directory {
	m.Put(numberingKey, &pb.Numbering{Floor: floor})
	directories := readDirectories(m.Reader, []byte{directorySpace}, []byte{directorySpace + 1})
	for id, d := range directories {
		d.header.Counter = max(d.header.Counter, floor)
		m.Put(id.headerKey(), d.header)
	}
	return directories
}

func mend(m *store.Mender, floor uint64, report func(ID, Mended)) {
	directories := renumber(m, floor)
	for key := range m.Scan([]byte{dataSpace}, []byte{dataSpace + 1}) {
		if id, _ := parseKey(key); directories[id] == nil {
			directories[id] = &directory{entity: &catalogpb.Entity{}, header: &pb.Header{Counter: floor}}
		}
	}
	for id, d := range directories {
		f := remains{m, id, d}
		mended := f.mendLists()
		if mended.Lost > 0 {
			f.forgetLost()
		}
		f.mendHeader()
		if d.entity.Version == 0 {
			// It keeps the messages until the catalog's definition replaces it.
			m.Put(id.definitionKey(), &catalogpb.Entity{Id: id.Entity, Settings: &api.QueueSettings{}})
		}
		if !d.entity.Deleted {
			report(id, mended)
		}
	}
}

// remains are what is left of one fragment.
type remains struct {
	*store.Mender
	id ID
	*directory
}

// mendLists drops the runs that have lost their bytes, and counts the rest anew.
func (f remains) mendLists() Mended {
	mended := Mended{Name: f.entity.Name}
	var expected, dropped uint64
	tallies := map[List]*pb.Tally{}
	for list, tally := range f.tallies {
		expected += tally.Messages
		tallies[list] = &pb.Tally{}
	}
	for key, value := range f.Scan(f.id.key(dataSpace, runKind), f.id.key(dataSpace, runKind+1)) {
		list, run := List(firstNumber(key)), &pb.Run{}
		f.Decode(value, run)
		blobs := make([]store.Blob, len(run.Blobs))
		for i, blob := range run.Blobs {
			blobs[i] = store.Blob{ID: store.BlobID(blob.Id), Size: blob.Size}
		}
		if !f.Claim(blobs...) {
			dropped += uint64(bits.OnesCount64(run.Live))
			f.Delete(key)
			continue
		}
		tallies[list] = cmp.Or(tallies[list], &pb.Tally{})
		for position := range members(run.Live) {
			tallies[list].Messages++
			tallies[list].Bytes += uint64(run.Sizes[position])
			mended.Kept++
		}
	}
	for list, tally := range tallies {
		f.Put(f.id.tallyKey(list), tally)
	}
	mended.Lost = max(dropped, expected-min(expected, mended.Kept))
	return mended
}

// forgetLost lets the lost messages be sent again, without being taken for duplicates or retries.
func (f remains) forgetLost() {
	for key, value := range f.Scan(f.id.key(dataSpace, dedupKind), f.id.key(dataSpace, dedupKind+1)) {
		var record deduppb.Record
		if f.Decode(value, &record); !f.holds(api.CounterOf(record.Sequence)) {
			f.Delete(key)
		}
	}
	for key := range f.Scan(f.id.key(dataSpace, senderKind), f.id.key(dataSpace, senderKind+1)) {
		f.Delete(key)
	}
}

func (f remains) holds(counter uint64) bool {
	return slices.ContainsFunc([]List{Main, DeadLetters}, func(list List) bool {
		for m := range scanMessages(f.Reader, f.id, list, counter) {
			return m.counter() == counter
		}
		return false
	})
}

func (f remains) mendHeader() {
	header := &pb.Header{Counter: f.header.Counter, Timers: f.header.Timers}
	for key := range f.Scan(f.id.key(dataSpace, timerKind), f.id.key(dataSpace, timerKind+1)) {
		header.NextDue = earliest(header.NextDue, int64(firstNumber(key)))
		header.Timers = max(header.Timers, binary.BigEndian.Uint64(key[len(key)-8:]))
	}
	if f.entity.Deleted {
		header.NextDue = 1 // long due, so that the removal goes on
	}
	f.Put(f.id.headerKey(), header)
}
