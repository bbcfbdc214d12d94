package store

import (
	"cmp"
	"sync"
	"time"
)

// Pebble gives space back only as later writes drive it to compact. The
// reclaimer does so when the writes have stopped, or the disk is short of room.
const (
	reclaimEvery    = time.Second
	reclaimMinBytes = 1 << 20
)

// garbage sums the blobs deleted since space was last reclaimed.
type garbage struct {
	mu          sync.Mutex
	bytes       uint64
	first, last BlobID
}

func (g *garbage) add(id BlobID, size uint32) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.bytes += uint64(size)
	g.first, g.last = min(cmp.Or(g.first, id), id), max(g.last, id)
}

func (g *garbage) span() (bytes uint64, from, to []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.bytes, blobKey(g.first), blobKey(g.last + 1)
}

func (g *garbage) reclaimed(bytes uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.bytes -= bytes; g.bytes == 0 {
		g.first, g.last = 0, 0
	}
}

// reclaimer returns the step to run at each tick.
func (d *disk) reclaimer(g *garbage) func() {
	var before uint64
	return func() {
		dead, from, to := g.span()
		room, quiet := d.space.room(), dead == before
		before = dead
		if dead < reclaimMinBytes || (!quiet && room.Free > 2*room.Reserve) {
			return
		}
		used, err := d.db.EstimateDiskUsage(from, to)
		d.check(err)
		// Compacting rewrites what is live in the span, which must be worth it and fit.
		if live := used - min(used, dead); live > dead || live > uint64(room.Free)/2 {
			return
		}
		if used > 0 {
			d.check(d.db.Compact(d.ctx, from, to, false))
		}
		g.reclaimed(dead)
	}
}
