package fragment

import (
	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// behaviour is the version of the rules in this package. A log entry replays by
// the rules that it was proposed under, or not at all.
const behaviour = 1

// A Store is a store of fragments.
type Store = store.Store[[]Result]

// A Result is what one command did.
type Result struct {
	err *api.Error
	// outcomes has one item for each message of an append.
	outcomes []Outcome
	// entity is the fragment's definition; nil if it does not exist.
	entity *catalogpb.Entity
	// tallies are those that changed.
	tallies []listTally
	// arrivals are messages that became ready.
	arrivals []arrival
	nextDue  int64
}

type listTally struct {
	list            List
	messages, bytes uint64
}

type arrival struct {
	list List
	run  *pb.Run
	mask uint64
}

// directory is a fragment's small records. The machine keeps them decoded.
type directory struct {
	entity  *catalogpb.Entity
	header  *pb.Header
	tallies map[List]*pb.Tally
}

// readDirectories decodes the directories between two keys.
func readDirectories(r store.Reader, from, to []byte) map[ID]*directory {
	found := map[ID]*directory{}
	for key, value := range r.Scan(from, to) {
		id, kind := parseKey(key)
		if found[id] == nil {
			found[id] = &directory{entity: &catalogpb.Entity{}, header: &pb.Header{}, tallies: map[List]*pb.Tally{}}
		}
		switch d := found[id]; kind {
		case definitionKind:
			r.Decode(value, d.entity)
		case headerKind:
			r.Decode(value, d.header)
		case tallyKind:
			tally := &pb.Tally{}
			r.Decode(value, tally)
			d.tallies[List(firstNumber(key))] = tally
		}
	}
	return found
}

// NewMachine returns the state machine of one store's fragments.
func NewMachine() store.Machine[[]Result] {
	directories := map[ID]*directory{}
	return func(tx *store.Tx) []Result {
		var entry pb.Entry
		if err := entry.UnmarshalVTUnsafe(tx.Command); err != nil || entry.Behaviour != behaviour {
			tx.Failf("a log entry is unreadable, or needs a newer busd (behaviour %d)", entry.Behaviour)
		}
		results := make([]Result, len(entry.Commands))
		blobs := tx.Blobs
		for i, cmd := range entry.Commands {
			id := ID{cmd.Entity, cmd.Fragment}
			if directories[id] == nil {
				directories[id] = readDirectories(tx.Reader, id.key(directorySpace, 0), id.key(directorySpace, 0xff))[id]
			}
			a := applier{Tx: tx, id: id, directory: directories[id], result: &results[i]}
			a.apply(cmd, blobRecords(blobs[:cmd.Blobs]...))
			blobs = blobs[cmd.Blobs:]
			if directories[id] = a.directory; a.directory == nil {
				delete(directories, id)
			}
		}
		return results
	}
}

// An applier applies one command to one fragment.
type applier struct {
	*store.Tx
	id ID
	*directory
	headerChanged bool
	result        *Result
}

func (a *applier) apply(cmd *pb.Command, blobs []*pb.Blob) {
	switch {
	case cmd.GetConfigure() != nil:
		a.configure(cmd.GetConfigure())
	case a.directory != nil && cmd.GetSweep() != nil:
		a.sweep()
	case a.directory == nil || a.entity.Deleted:
		a.free(blobs)
		a.result.err = errDeleted
	case cmd.GetStage() != nil:
		a.stage(cmd.GetStage(), blobs)
	case cmd.GetAppend() != nil:
		a.append(cmd.GetAppend(), blobs)
	case cmd.GetSettle() != nil:
		a.settle(cmd.GetSettle())
	}
	a.save()
}

var errDeleted = api.ErrNotFound.Withf("the entity has been deleted")

// save writes the directory's changes and reports them.
func (a *applier) save() {
	if a.directory == nil {
		return
	}
	if a.headerChanged {
		a.Put(a.id.headerKey(), a.header)
	}
	for i := range a.result.tallies {
		changed := &a.result.tallies[i]
		tally := a.tallies[changed.list]
		changed.messages, changed.bytes = tally.Messages, tally.Bytes
		a.Put(a.id.tallyKey(changed.list), tally)
	}
	a.result.entity, a.result.nextDue = a.entity, a.header.NextDue
}

// tally returns a list's tally, for the caller to change.
func (a *applier) tally(list List) *pb.Tally {
	if a.tallies[list] == nil {
		a.tallies[list] = &pb.Tally{}
	}
	for _, changed := range a.result.tallies {
		if changed.list == list {
			return a.tallies[list]
		}
	}
	a.result.tallies = append(a.result.tallies, listTally{list: list})
	return a.tallies[list]
}

// insert adds a new run to a list.
func (a *applier) insert(list List, run *pb.Run) {
	run.Live = allOf(len(run.Sizes))
	a.Put(a.id.runKey(list, lastCounter(run)), run)
	tally := a.tally(list)
	tally.Messages += uint64(len(run.Sizes))
	tally.Bytes += uint64(total(run.Sizes))
	a.result.arrivals = append(a.result.arrivals, arrival{list, run, run.Live})
}

// copyOut writes some messages of a run, end to end, to a blob of their own.
func (a *applier) copyOut(run *pb.Run, mask uint64) []*pb.Blob {
	var data []byte
	found := a.Blob(store.BlobID(run.Blobs[0].Id), func(blob []byte) {
		for position := range members(mask) {
			m := message{run, position}
			data = append(data, blob[m.offset():][:m.size()]...)
		}
	})
	if !found {
		a.Failf("blob %d is missing", run.Blobs[0].Id)
	}
	return blobRecords(a.NewBlob(data))
}

func (a *applier) free(blobs []*pb.Blob) {
	for _, blob := range blobs {
		a.Free(store.Blob{ID: store.BlobID(blob.Id), Size: blob.Size})
	}
}
