package store

import (
	"math"
	"slices"
	"time"
)

// The log is measured by marks, which cut [Options.LogBytes] into logParts.
const (
	logParts = 32
	// A follower that answers may be copying or slow, and would never catch up if it were cut off too soon.
	liveLogParts = 8 * logParts
	// minEntryBytes is the least that an entry counts for, which bounds the orphans in memory.
	minEntryBytes = 4 << 10
)

func (f *fsm[R]) mark(index, bytes uint64) {
	marks := f.applied.Marks
	for len(marks) > 0 && marks[0] <= f.applied.FirstIndex {
		marks = marks[1:]
	}
	if f.applied.Unmarked += max(bytes, minEntryBytes); f.applied.Unmarked >= f.opts.LogBytes/logParts {
		marks, f.applied.Unmarked = append(slices.Clip(marks), index), 0
	} else if len(marks) == len(f.applied.Marks) {
		return
	}
	f.applied.Marks = marks
	f.log.marks.Store(new(marks))
}

// floor is the oldest entry that a follower needs, but for one that is too far behind.
func (o *Office) floor() uint64 {
	floor := uint64(math.MaxUint64)
	if o.peers == nil {
		return floor
	}
	marks, room := *o.log.marks.Load(), o.Member.Room()
	for _, server := range o.servers() {
		if ReplicaID(server.ID) == o.id {
			continue
		}
		f, parts := o.peers.follower(server.ID, o.term), logParts
		switch {
		case room.Free < 2*room.Reserve:
			parts = 1
		case f.copying > 0 || o.peers.isLive(f):
			parts = liveLogParts
		}
		needed := max(f.match, f.copying)
		if len(marks) > parts {
			needed = max(needed, marks[len(marks)-1-parts])
		}
		floor = min(floor, needed)
	}
	return floor
}

// trimWhenIdle lets go of the log that the last commands had to keep.
func (o *Office) trimWhenIdle() {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	var seen, own uint64
	for {
		select {
		case <-ticker.C:
		case <-o.Done():
			return
		}
		o.peers.renewLease(o.term)
		applied, kept := o.Applied(), o.log.first.Load()
		if applied == own {
			kept++ // an entry for trimming is not worth another
		}
		if applied == seen && min(o.floor(), applied) > kept {
			o.trim()
			own = o.Applied()
		}
		seen = o.Applied()
	}
}
