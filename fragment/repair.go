package fragment

import (
	"cmp"
	"iter"
	"maps"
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
	directories := readDirectories(m.Reader, []byte{directorySpace}, []byte{directorySpace + 1}, definitions{})
	for id, d := range directories {
		if d.discarded() {
			continue
		}
		d.header.Counter, d.header.OutboxCounter = max(d.header.Counter, floor), max(d.header.OutboxCounter, floor)
		m.Put(id.headerKey(), d.header)
	}
	return directories
}

func mend(m *store.Mender, floor uint64, report func(ID, Mended)) {
	directories := renumber(m, floor)
	mendMoves(m, directories)
	for key := range m.Scan([]byte{dataSpace}, []byte{dataSpace + 1}) {
		id, consumer, _ := parseKey(key)
		if directories[id] == nil {
			directories[id] = newDirectory()
			directories[id].header.Counter, directories[id].header.OutboxCounter = floor, floor
		}
		if consumer != lastConsumer {
			directories[id].standIn(m, id, consumer)
		}
	}
	for id, d := range directories {
		if d.discarded() {
			continue
		}
		d.standIn(m, id, 0)
		f := remains{m, id, d}
		mended := f.mendLists()
		if mended.Lost > 0 {
			f.forgetLost()
		}
		f.mendHeader()
		if !d.entity().Deleted && !d.inert() {
			report(id, mended)
		}
	}
}

// standIn gives a consumer that has lost its definition one that keeps its
// messages, until the catalog's replaces it.
func (d *directory) standIn(m *store.Mender, id ID, consumer uint64) {
	if d.definitions[consumer] != nil {
		return
	}
	entity := &catalogpb.Entity{Id: cmp.Or(consumer, id.Entity), Settings: &api.Settings{}}
	if consumer != 0 {
		entity.Topic = id.Entity
	}
	d.definitions[consumer] = entity
	m.Put(id.definitionKey(consumer), entity)
}

// remains are what is left of one fragment.
type remains struct {
	*store.Mender
	id ID
	*directory
}

// mendLists drops the records that have lost their bytes, and derives the rest anew.
func (f remains) mendLists() Mended {
	mended := Mended{Name: f.entity().Name}
	var expected, dropped uint64
	for list, tally := range f.tallies {
		expected += tally.Messages
		f.tallies[list] = &pb.Tally{}
	}
	sharers := map[uint64]uint64{}
	// A consumer's session records come before its runs, which put its index back.
	for key, value := range f.Scan(f.id.span(dataSpace, 0)) {
		switch _, consumer, kind := parseKey(key); kind {
		case sharingKind:
			f.Delete(key)
		case sessionKind:
			state := f.id.sessions(consumer).StateAt(f.Reader, key, value)
			if state != nil && f.Claim(store.Blob{ID: store.BlobID(state.Blob), Size: state.Size}) {
				f.tally(List{Consumer: consumer, Kind: sessionStates}).Bytes += uint64(state.Size)
			} else {
				f.Delete(key)
			}
		case runKind:
			run := &pb.Run{}
			if f.Decode(value, run); f.claim(run, sharers) {
				f.keep(key, run)
				mended.Kept += count(run.Live)
			} else {
				f.Delete(key)
				dropped += count(run.Live)
			}
		}
	}
	for blob, runs := range sharers {
		f.Put(f.id.sharingKey(blob), &pb.Sharing{Runs: runs})
	}
	for list, tally := range f.tallies {
		f.Put(f.id.tallyKey(list), tally)
	}
	mended.Lost = max(dropped, expected-min(expected, mended.Kept))
	return mended
}

func (f remains) tally(list List) *pb.Tally {
	f.tallies[list] = cmp.Or(f.tallies[list], &pb.Tally{})
	return f.tallies[list]
}

// claim reports whether a run's blobs are there, and counts the runs that share them.
func (f remains) claim(run *pb.Run, sharers map[uint64]uint64) bool {
	blobs := make([]store.Blob, len(run.Blobs))
	for i, blob := range run.Blobs {
		blobs[i] = store.Blob{ID: store.BlobID(blob.Id), Size: blob.Size}
	}
	first := run.Blobs[0].Id
	if (!run.Shared || sharers[first] == 0) && !f.Claim(blobs...) {
		return false
	}
	if run.Shared {
		sharers[first]++
	}
	return true
}

func (f remains) keep(key []byte, run *pb.Run) {
	r := &openRun{Run: run, list: parseList(key)}
	r.recount(f.tally(r.list))
	r.reindex(f, f.id)
	if run.Timer != 0 {
		f.Put(f.id.runTimerKey(run.Timer, key), &pb.Timer{})
	}
}

// forgetLost lets the lost messages be sent again, without being taken for duplicates or retries.
func (f remains) forgetLost() {
	for key, value := range f.scanKind(dedupKind) {
		var record deduppb.Record
		if f.Decode(value, &record); api.FragmentOf(record.Sequence) == f.id.Index && !f.holds(api.CounterOf(record.Sequence)) {
			f.Delete(key)
		}
	}
	for key := range f.scanKind(senderKind) {
		f.Delete(key)
	}
}

func (f remains) scanKind(kind byte) iter.Seq2[[]byte, []byte] {
	return f.Scan(f.id.key(dataSpace, 0, kind), f.id.key(dataSpace, 0, kind+1))
}

func (f remains) holds(counter uint64) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(f.tallies)), func(list List) bool {
		_, found := findMessage(f.Reader, f.id, list, counter)
		return found && list.Kind != Outbox && list.Kind != TransferDeadLetters // those have counters of their own
	})
}

func (f remains) mendHeader() {
	header := &pb.Header{Counter: f.header.Counter, OutboxCounter: f.header.OutboxCounter, Timers: f.header.Timers}
	header.Marks, header.StateFence, header.AnyKeyTime = f.header.Marks, f.header.StateFence, f.header.AnyKeyTime
	for key, value := range f.scanKind(timerKind) {
		due, _ := parseTimerKey(key)
		if header.NextDue = earliest(header.NextDue, due); len(value) > 0 {
			header.Timers = max(header.Timers, bigEndian.Uint64(key[len(key)-8:]))
		}
	}
	for range f.scanKind(dedupKind) {
		header.DedupPass = &deduppb.Pass{Due: longAgo}
		break
	}
	// The removals go on, and that of the whole fragment comes first.
	for _, consumer := range slices.Sorted(maps.Keys(f.definitions)) {
		if !f.alive(consumer) {
			header.Dropping = append(header.Dropping, consumer)
		}
	}
	f.Put(f.id.headerKey(), header)
}
