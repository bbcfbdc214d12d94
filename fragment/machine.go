package fragment

import (
	"maps"
	"slices"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/dedup"
	"github.com/busd/busd/filter"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/routing"
	"github.com/busd/busd/store"
)

// behaviour is the version of the rules in this package. A log entry replays by
// the rules that it was proposed under, or not at all.
const behaviour = 1

// CheckCommand refuses a log entry that has a later behaviour.
func CheckCommand(command []byte) error {
	var entry pb.Entry
	if _ = entry.UnmarshalVTUnsafe(command); entry.Behaviour > behaviour { // it comes first, whatever the rest is
		return store.Newer("a log entry has behaviour %d, and this busd knows behaviour %d", entry.Behaviour, behaviour)
	}
	return nil
}

// A Store is a store of fragments.
type Store = store.Store[[]Result]

// A Result is what one command did.
type Result struct {
	err *api.Error
	// outcomes has one item for each message that was sent or canceled.
	outcomes []Outcome
	// undone is set for a transaction whose steps were not applied this time.
	undone bool
	// apart is set for joined transactions that must be proposed again, each by itself.
	apart      bool
	ruleErrors int
	flows      []flow

	exists bool
	// defined are the definitions that changed, and dropped the subscriptions that are gone.
	defined []*catalogpb.Entity
	dropped []uint64
	// tallies are those that changed.
	tallies []listTally
	// arrivals are messages that became ready.
	arrivals []arrival
	nextDue  int64
	// residence is set if it may have changed, and locks are those that a fragment has arrived with.
	residence *pb.Residence
	locks     []byte
	// journal is the whole entry's, for a fragment that is moving. One of its results has it.
	journal *store.Journal
	// marks are set if they changed.
	marks marks
}

type listTally struct {
	list List
	tally
}

type tally struct {
	messages, deferred, retrying int
	bytes                        int64
	readyFrom                    uint64
}

func tallyOf(t *pb.Tally) tally {
	return tally{int(t.Messages), int(t.Deferred), int(t.Retrying), int64(t.Bytes), t.ReadyFrom}
}

type arrival struct {
	list List
	run  *pb.Run
	mask uint64
}

// directory is a fragment's small records. The machine keeps them decoded.
type directory struct {
	// definitions are by consumer.
	definitions map[uint64]*catalogpb.Entity
	header      *pb.Header
	tallies     map[List]*pb.Tally
	// residence is nil unless the fragment has moved to or from this store.
	residence *pb.Residence
	// rules are compiled when a topic first needs them.
	rules   *filter.Index
	stretch dedup.Stretch
	// table is compiled when it is first needed.
	table *routing.Table
}

func newDirectory() *directory {
	return &directory{definitions: map[uint64]*catalogpb.Entity{}, header: &pb.Header{}, tallies: map[List]*pb.Tally{}}
}

// entity is the queue or topic.
func (d *directory) entity() *catalogpb.Entity { return d.definitions[0] }

// definitions lets the fragments of an entity share one copy of its definition.
type definitions map[uint64]*catalogpb.Entity

func (known definitions) share(entity *catalogpb.Entity) *catalogpb.Entity {
	if same := known[entity.Id]; same != nil && same.Version == entity.Version && same.Updated == entity.Updated {
		return same
	}
	entity.ShareSettings()
	if known[entity.Id] = entity; entity.Deleted {
		delete(known, entity.Id)
	}
	return entity
}

// readDirectories decodes the directories between two keys.
func readDirectories(r store.Reader, from, to []byte, known definitions) map[ID]*directory {
	found := map[ID]*directory{}
	for key, value := range r.Scan(from, to) {
		id, consumer, kind := parseKey(key)
		if found[id] == nil {
			found[id] = newDirectory()
		}
		switch d := found[id]; kind {
		case definitionKind:
			entity := &catalogpb.Entity{}
			r.Decode(value, entity)
			d.definitions[consumer] = known.share(entity)
		case headerKind:
			r.Decode(value, d.header)
		case residenceKind:
			d.residence = &pb.Residence{}
			r.Decode(value, d.residence)
		case tallyKind:
			tally := &pb.Tally{}
			r.Decode(value, tally)
			d.tallies[parseList(key)] = tally
		}
	}
	return found
}

// NewMachine returns the state machine of one store's fragments.
func NewMachine() store.Machine[[]Result] {
	directories, known, scratch := map[ID]*directory{}, definitions{}, make([]byte, maxRunBytes)
	return func(tx *store.Tx) []Result {
		var entry pb.Entry
		if err := entry.UnmarshalVTUnsafe(tx.Command); err != nil || entry.Behaviour != behaviour {
			tx.Require(CheckCommand(tx.Command))
			tx.Failf("a log entry is unreadable")
		}
		results := make([]Result, len(entry.Commands))
		blobs := blobRecords(tx.Blobs...)
		// A directory is written once for the whole entry, however many commands change it.
		appliers, copied := map[ID]*applier{}, 0
		for i, cmd := range entry.Commands {
			id := ID{cmd.Entity, cmd.Fragment}
			if directories[id] == nil {
				from, to := id.span(directorySpace, 0)
				directories[id] = readDirectories(tx.Reader, from, to, known)[id]
			}
			if appliers[id] == nil {
				appliers[id] = &applier{Tx: tx, id: id, directory: directories[id], changed: map[List]*Result{}, known: known, scratch: scratch, copied: &copied}
			}
			a := appliers[id]
			a.result = &results[i]
			a.keepJournal()
			a.apply(cmd, blobs[:cmd.Blobs:cmd.Blobs])
			a.report()
			blobs = blobs[cmd.Blobs:]
			if directories[id] = a.directory; a.directory == nil {
				delete(directories, id)
			}
		}
		for _, a := range appliers {
			tx.Journal = a.journal
			a.saveDirectory()
		}
		return results
	}
}

// An applier applies one entry's commands to one fragment.
type applier struct {
	*store.Tx
	id ID
	*directory
	headerChanged bool
	// changed has the lists whose tallies have changed, with the last result to say so.
	changed map[List]*Result
	result  *Result
	journal *store.Journal

	known   definitions
	scratch []byte
	// copied is about how much memory the new runs of the whole entry take.
	copied *int
}

var errDeleted = api.ErrNotFound.Withf("the entity has been deleted")

func (a *applier) apply(cmd *pb.Command, blobs []*pb.Blob) {
	switch {
	case cmd.GetRelocate() != nil:
		a.relocate(cmd.GetRelocate())
	case cmd.GetParcel() != nil:
		a.takeParcel(cmd.GetParcel(), blobs)
	case cmd.GetConfigure() != nil:
		a.configure(cmd.GetConfigure())
	case a.directory != nil && cmd.GetForget() != nil:
		a.forget(cmd.GetForget())
	case cmd.GetSweep() != nil && a.owesClearing():
		if a.clearStep(); !a.away() && len(a.header.Dropping) == 0 {
			a.sweep(cmd.GetSweep())
		}
	case a.away():
		a.free(blobs)
		a.result.err, a.result.undone = ErrMoved, true
	case a.directory != nil && cmd.GetSweep() != nil:
		a.sweep(cmd.GetSweep())
	case !a.stands(cmd):
		a.free(blobs)
		a.result.err = errDeleted
	case cmd.GetStage() != nil:
		a.stage(cmd.GetStage(), blobs)
	case cmd.GetAppend() != nil:
		a.append(cmd.GetAppend(), blobs)
	case cmd.GetSettle() != nil:
		a.settle(cmd.GetSettle())
	case cmd.GetCancel() != nil:
		a.cancel(cmd.GetCancel())
	case cmd.GetRevive().GetStep() != nil:
		a.redriveStep(cmd.GetRevive())
	case cmd.GetRevive() != nil:
		a.revive(cmd.GetRevive(), blobs)
	case cmd.GetSetRedrive() != nil:
		a.setRedrive(cmd.GetSetRedrive())
	case cmd.GetSetState() != nil:
		a.setState(cmd.GetSetState(), blobs)
	case cmd.GetAdoptRecords() != nil:
		a.adoptRecords(cmd.GetAdoptRecords())
	case cmd.GetSetOwner() != nil:
		a.Put(a.id.ownerKey(cmd.GetSetOwner().Consumer), cmd.GetSetOwner().Owner)
	case cmd.GetTransact() != nil:
		a.transact(cmd.GetTransact(), blobs)
	}
}

// stands reports whether the fragment, and any subscription that a command names, are still there.
func (a *applier) stands(cmd *pb.Command) bool {
	for _, step := range cmd.GetTransact().GetSteps() {
		if !a.stands(step) {
			return false
		}
	}
	consumer := cmd.GetSettle().GetList().GetConsumer() | cmd.GetSetState().GetConsumer() | cmd.GetAppend().GetOutbox().GetConsumer()
	consumer |= cmd.GetRevive().GetMessages().GetList().GetConsumer() | cmd.GetSetRedrive().GetConsumer()
	return a.directory != nil && a.alive(0) && a.alive(consumer|cmd.GetSetOwner().GetConsumer())
}

func (d *directory) alive(consumer uint64) bool {
	return d.definitions[consumer] != nil && !d.definitions[consumer].Deleted
}

func (a *applier) settings(consumer uint64) *api.Settings {
	return a.definitions[consumer].GetSettings()
}

// tally returns a list's tally, for the caller to change.
func (a *applier) tally(list List) *pb.Tally {
	if a.tallies[list] == nil {
		a.tallies[list] = &pb.Tally{}
	}
	if a.changed[list] != a.result {
		a.changed[list] = a.result
		a.result.tallies = append(a.result.tallies, listTally{list: list})
	}
	return a.tallies[list]
}

// describe has a result tell of the whole directory, for a leader that knows nothing of it.
func (d *directory) describe(result *Result) {
	if result.exists, result.residence, result.nextDue = true, d.residence, d.nextDue(); d.inert() {
		return
	}
	result.defined, result.marks = slices.Collect(maps.Values(d.definitions)), d.header.Marks
	for list, tally := range d.tallies {
		result.tallies = append(result.tallies, listTally{list, tallyOf(tally)})
	}
}

// report completes a command's result.
func (a *applier) report() {
	if a.directory == nil {
		return
	}
	for i := range a.result.tallies {
		changed := &a.result.tallies[i]
		changed.tally = tallyOf(a.tallies[changed.list])
	}
	a.result.exists, a.result.nextDue = true, a.nextDue()
}

func (a *applier) saveDirectory() {
	if a.directory == nil {
		return
	}
	if a.headerChanged {
		a.Put(a.id.headerKey(), a.header)
	}
	for list := range a.changed {
		if tally := a.tallies[list]; tally != nil {
			a.Put(a.id.tallyKey(list), tally)
		}
	}
}
