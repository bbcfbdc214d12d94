package store

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/busd/busd/store/storepb"
)

// A reader that is within nearPacks of the tail is following it, and not working through a backlog.
const nearPacks = 8

// A tail keeps the newest loads in memory until their blobs are freed. It stands in for the page
// cache where packs bypass that, since most blobs are read within moments: by a receiver, or for a follower.
type tail struct {
	mu sync.RWMutex
	// loads are in the order of writing, and bytes is the memory that they take.
	loads []*load
	bytes int
	// missed is what readers who follow the tail have had to get from the disk, since it was last empty.
	missed atomic.Int64
}

// keep takes a load that has been written, and lets the oldest go while all of them pass
// a limit. That is least, so that a backlog costs little, and rises to most with what is missed.
func (t *tail) keep(l *load, least, most int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.loads) == 0 {
		t.missed.Store(0)
	}
	t.loads, t.bytes = append(t.loads, l), t.bytes+cap(l.data)
	for t.bytes > least+int(min(t.missed.Load(), int64(most-least))) {
		t.drop(0)
	}
}

// lend lends a part of a blob to use, and reports whether the tail has it.
func (t *tail) lend(place *storepb.Place, from, to uint32, use func([]byte)) bool {
	to = min(to, place.Size)
	l := t.borrow(place, to-from)
	if l == nil {
		return false
	}
	defer l.borrowers.Add(-1)
	use(l.data[place.Offset-l.offset:][from:to:to])
	return true
}

func (t *tail) borrow(place *storepb.Place, bytes uint32) *load {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if at := t.find(place); at >= 0 {
		t.loads[at].borrowers.Add(1)
		return t.loads[at]
	}
	if len(t.loads) > 0 && place.Pack+nearPacks >= t.loads[0].pack {
		t.missed.Add(int64(bytes))
	}
	return nil
}

// free notes that a blob will not be read again.
func (t *tail) free(place *storepb.Place) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if at := t.find(place); at >= 0 {
		if t.loads[at].freed++; t.loads[at].freed == len(t.loads[at].places) {
			t.drop(at)
		}
	}
}

func (t *tail) find(place *storepb.Place) int {
	return slices.IndexFunc(t.loads, func(l *load) bool {
		return l.pack == place.Pack && l.offset <= place.Offset && place.Offset < l.offset+int64(len(l.data))
	})
}

func (t *tail) drop(at int) {
	l := t.loads[at]
	t.loads, t.bytes = slices.Delete(t.loads, at, at+1), t.bytes-cap(l.data)
	if l.borrowers.Load() == 0 { // or else it is left to the collector
		l.recycle()
	}
}
