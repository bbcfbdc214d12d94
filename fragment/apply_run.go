package fragment

import (
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// An openRun is a run that is being changed. Rules only set its masks and columns;
// save then derives the tally, the session index, the timer and the arrivals.
type openRun struct {
	*pb.Run
	list List
	key  []byte
	// The masks as they were stored.
	wasLive, wasDeferred, wasRetrying uint64
	// returned are messages that stay ready but have lost their lock.
	returned uint64
	// quietUntil holds back the timer of a run whose expired message is still locked.
	quietUntil int64
	dying      dying
}

func (a *applier) open(list List, run *pb.Run) *openRun {
	return &openRun{
		Run: run, list: list, key: a.id.runKey(list, lastCounter(run)),
		wasLive: run.Live, wasDeferred: run.Deferred, wasRetrying: run.Retrying,
	}
}

// insert adds a new run to a list.
func (a *applier) insert(list List, run *pb.Run) {
	a.save(&openRun{Run: run, list: list, key: a.id.runKey(list, lastCounter(run))})
}

func (a *applier) save(r *openRun) {
	a.bury(r)
	r.Deferred &= r.Live
	r.Retrying &= r.Live
	arrived := ready(r.Run) & (r.returned | ^(r.wasLive &^ r.wasDeferred &^ r.wasRetrying))
	news := arrived
	if gone := r.wasRetrying &^ r.Live; gone != 0 {
		news |= gone & indexed(r.Run) // those that waited behind it can go on
	}
	if news != 0 && !r.list.Kind.timed() {
		a.result.arrivals = append(a.result.arrivals, arrival{r.list, r.Run, news})
	}
	t := a.tally(r.list)
	if r.recount(t); arrived != 0 {
		t.ReadyFrom = min(t.ReadyFrom, r.First)
	} else if r.list.Kind == Main && t.Messages == t.Deferred+t.Retrying {
		t.ReadyFrom = a.header.Counter + 1
	}
	r.reindex(a, a.id)
	if due := max(r.nextDue(), r.quietUntil); due != r.Timer {
		if r.Timer != 0 {
			a.Delete(a.id.runTimerKey(r.Timer, r.key))
		}
		if r.Timer = due; due != 0 {
			a.putTimer(a.id.runTimerKey(due, r.key), due, &pb.Timer{})
		}
	}
	for position := range r.Edits {
		if r.Live&(1<<position) == 0 {
			delete(r.Edits, position)
		}
	}
	if r.Live == 0 {
		a.Delete(r.key)
		a.release(r.Run)
	} else {
		a.PutHot(r.key, r.Run)
	}
}

func (r *openRun) recount(t *pb.Tally) {
	t.Messages += count(r.Live) - count(r.wasLive)
	t.Deferred += count(r.Deferred) - count(r.wasDeferred)
	t.Retrying += count(r.Retrying) - count(r.wasRetrying)
	for m := range each(r.Run, r.Live^r.wasLive) {
		if m.in(r.Live) {
			t.Bytes += uint64(m.size())
		} else {
			t.Bytes -= uint64(m.size())
		}
	}
}

// reindex updates the session index for the messages that have joined or left it.
func (r *openRun) reindex(w store.Writer, id ID) {
	present := r.Live &^ r.Deferred
	changed := (present ^ r.wasLive&^r.wasDeferred) & indexed(r.Run)
	if changed == 0 {
		return
	}
	index := id.sessions(r.list.Consumer)
	for m := range each(r.Run, changed) {
		if m.in(changed) {
			name, peers := m.indexName()
			changed &^= peers
			index.SetMembers(w, name, lastCounter(r.Run), present&peers)
		}
	}
}

// nextDue is when a message of the run next expires or becomes active; 0 for never.
func (r *openRun) nextDue() (due int64) {
	if len(r.Expires)+len(r.Due) == 0 {
		return 0
	}
	for m := range each(r.Run, r.Live) {
		due = earliest(due, m.expires())
		if r.list.Kind.timed() || m.in(r.Retrying) {
			due = earliest(due, m.due())
		}
	}
	return due
}

// share lets new runs refer to a run's blobs. If the run is going away, the last
// of them takes over its reference.
func (a *applier) share(source *pb.Run, runs []*pb.Run, stays bool) {
	added := uint64(len(runs))
	if added == 0 {
		return
	}
	if !stays {
		added--
	}
	if added > 0 {
		key, sharing := a.id.sharingKey(source.Blobs[0].Id), &pb.Sharing{}
		if !source.Shared || !a.Get(key, sharing) {
			sharing.Runs = 1
		}
		sharing.Runs += added
		a.PutHot(key, sharing)
		source.Shared = true
	}
	for _, run := range runs {
		run.Blobs, run.Shared = source.Blobs, source.Shared
	}
	if !stays {
		source.Blobs = nil
	}
}

// release gives up a run's reference to its blobs, and frees them if it was the last.
func (a *applier) release(run *pb.Run) {
	if run.Shared && len(run.Blobs) > 0 {
		key, sharing := a.id.sharingKey(run.Blobs[0].Id), &pb.Sharing{}
		if a.Get(key, sharing); sharing.Runs > 1 {
			sharing.Runs--
			a.PutHot(key, sharing)
			return
		}
		a.Delete(key)
	}
	a.free(run.Blobs)
}

func (a *applier) free(blobs []*pb.Blob) {
	for _, blob := range blobs {
		a.Free(store.Blob{ID: store.BlobID(blob.Id), Size: blob.Size})
	}
}

// read appends the bytes of a run's messages that are in mask.
func (a *applier) read(run *pb.Run, mask uint64, data []byte) []byte {
	data, ok := readBytes(a.Reader, run, mask, data)
	if !ok {
		a.Failf("blob %d is missing", run.Blobs[0].Id)
	}
	return data
}
