package store

import (
	"slices"
	"sync"

	"github.com/busd/busd/store/storepb"
)

// A tail keeps the newest loads in memory until their blobs are freed. It stands in for the page
// cache where packs bypass that, since most blobs are read within moments: by a receiver, or for a follower.
type tail struct {
	mu sync.RWMutex
	// loads are in the order of writing, and bytes is the memory that they take.
	loads []*load
	bytes int
}

// keep takes a load that has been written, and lets the oldest go while all of them pass a limit.
func (t *tail) keep(l *load, limit int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.loads, t.bytes = append(t.loads, l), t.bytes+cap(l.data)
	for t.bytes > limit {
		t.drop(0)
	}
}

// read copies a part of a blob into buffer, and reports whether the tail has it.
func (t *tail) read(place *storepb.Place, from, to uint32, buffer *[]byte) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	at := t.find(place)
	if at >= 0 {
		l := t.loads[at]
		*buffer = append((*buffer)[:0], l.data[place.Offset-l.offset:][from:min(to, place.Size)]...)
	}
	return at >= 0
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
	l.recycle()
}
