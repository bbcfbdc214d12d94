package store

import (
	"hash/crc32"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/busd/busd/store/storepb"
)

// Each write is of whole pages, so none can tear an earlier one, and it can go past the page cache.
var pageBytes = os.Getpagesize()

// checksumBytes is the least that is read of a blob.
const checksumBytes = 8 << 10

// A load is the blobs of one write to a pack.
type load struct {
	data   []byte
	ids    []BlobID
	places []*storepb.Place

	// These are for the tail: where data was written, how many of its blobs have been freed, and who reads it now.
	pack      uint64
	offset    int64
	freed     int
	borrowers atomic.Int32
}

// A load's room is a multiple of loadStep. spareLoads has a pool for each of the usual sizes.
const loadStep = 64 << 10

var spareLoads [64]sync.Pool

// newLoad has room for so many bytes and their padding, from the start of a page.
func newLoad(bytes int) *load {
	steps := (bytes+pageBytes)/loadStep + 1
	if steps < len(spareLoads) {
		if l, ok := spareLoads[steps].Get().(*load); ok {
			return l
		}
	}
	room := make([]byte, steps*loadStep+pageBytes)
	return &load{data: room[-uintptr(unsafe.Pointer(&room[0]))%uintptr(pageBytes):][: 0 : steps*loadStep]}
}

func (l *load) recycle() {
	if steps := cap(l.data) / loadStep; steps < len(spareLoads) {
		*l = load{data: l.data[:0], ids: l.ids[:0], places: l.places[:0]}
		spareLoads[steps].Put(l)
	}
}

func (l *load) add(id BlobID, pieces [][]byte) {
	start := len(l.data)
	for _, piece := range pieces {
		l.data = append(l.data, piece...)
	}
	place := &storepb.Place{Offset: int64(start), Size: uint32(len(l.data) - start)}
	place.Checksums = make([]uint32, 0, place.Size/checksumBytes+1)
	for at := start; at < len(l.data); at += checksumBytes {
		place.Checksums = append(place.Checksums, crc32.Checksum(l.data[at:min(at+checksumBytes, len(l.data))], castagnoli))
	}
	l.ids, l.places = append(l.ids, id), append(l.places, place)
}

// A packWriter appends to the newest pack.
type packWriter struct {
	*pack
	file vfs.File
	// direct is set if the file is the system's own, and bypasses its cache. Others may change the bytes that they write.
	direct bool
}

// write returns once a load is on disk, and adds its places to b. It must be called
// with writing held, and that must be kept until b is committed.
func (p *packs) write(l *load, b *pebble.Batch) {
	d := p.disk
	if p.newest == nil || p.newest.record.Length >= d.space.packBytes() {
		p.begin(l.ids[0])
	}
	w := p.newest
	l.data = append(l.data, make([]byte, -len(l.data)&(pageBytes-1))...)
	_, err := w.file.Write(l.data)
	d.check(err)
	d.check(w.file.SyncData())
	d.space.spend(len(l.data))

	l.pack, l.offset = w.number, w.record.Length
	for i, place := range l.places {
		place.Pack, place.Offset = l.pack, l.offset+place.Offset
		d.put(b, placeKey(l.ids[i]), place)
		w.add(weight(place))
	}
	// Ids go back when a leader overrules the end of the log.
	w.record.First, w.record.Last = min(w.record.First, uint64(l.ids[0])), max(w.record.Last, uint64(l.ids[len(l.ids)-1]))
	w.record.Length += int64(len(l.data))
	d.put(b, packKey(w.number), w.record)
	p.highest.Store(max(p.highest.Load(), w.record.Last))
	if w.direct {
		p.tail.keep(l, int(d.space.memTable), int(d.opts.TailBytes))
	} else {
		l.recycle()
	}
}

// begin starts a pack, if it can in the file of one that has emptied: overwriting costs the disk least.
func (p *packs) begin(first BlobID) {
	p.retire()
	d, w := p.disk, &packWriter{pack: &pack{number: p.next, record: &storepb.Pack{First: uint64(first)}}}
	var err error
	if old := p.dropEmptied(); old != nil {
		w.file, err = d.witness.ReuseForWrite(p.path(old.number), p.path(w.number), vfs.WriteCategoryUnspecified)
	} else if w.file, err = d.witness.Create(p.path(w.number), vfs.WriteCategoryUnspecified); err == nil {
		d.space.measure() // other stores may have just set room aside
		if room := d.space.room(); room.Free >= 2*room.Reserve {
			_ = w.file.Preallocate(0, d.space.packBytes()) // not every file system can
		}
	}
	d.check(err)
	w.direct = bypassCache(w.file)
	d.check(syncDir(d.fs, d.opts.Dir))

	p.mu.Lock()
	defer p.mu.Unlock()
	p.byNumber[w.number], p.newest, p.next = w.pack, w, p.next+1
}

// retire ends the writing of the newest pack.
func (p *packs) retire() {
	if p.newest != nil {
		p.disk.check(p.newest.file.Close())
		p.newest = nil
	}
}
