package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/busd/busd/store/storepb"
)

// Pebble writes all that outlives a memtable twice, and again as it compacts. So the
// blobs of a large entry go to a pack: a file of nothing but blobs, end to end. It is
// synced before the entry is logged. Pebble keeps each blob's place and checksums,
// so a pack has no format of its own, and nothing in it counts until Pebble says so.
type packs struct {
	disk *disk

	// writing is held from when blobs go into the newest pack until their places are logged.
	writing sync.Mutex
	newest  *packWriter
	next    uint64
	// placing is held from finding where a blob lies until it has been freed or moved.
	placing sync.Mutex
	// highest spares later blobs the search for a place.
	highest atomic.Uint64
	tail    tail

	// mu is shared by those who read packs.
	mu       sync.RWMutex
	byNumber map[uint64]*pack
	readers  map[uint64]vfs.File
}

type pack struct {
	number uint64
	record *storepb.Pack
	// live is the weight of its places, or -1 until they have been counted.
	live atomic.Int64
	// changed is set if live has, since the last sweep.
	changed atomic.Bool
	// pins counts the views of an earlier state that may read it. It is guarded by mu.
	pins int
}

// weight counts an empty blob too, so that a pack without weight has no places.
func weight(place *storepb.Place) int64 { return int64(place.Size) + 1 }

func (k *pack) add(bytes int64) {
	k.live.Add(bytes)
	k.changed.Store(true)
}

const packSuffix = ".pack"

func isPack(name string) bool       { return strings.HasSuffix(name, packSuffix) }
func packName(number uint64) string { return fmt.Sprintf("%06d%s", number, packSuffix) }

func packOfName(name string) uint64 {
	number, _ := strconv.ParseUint(strings.TrimSuffix(name, packSuffix), 10, 64) // no pack is numbered 0
	return number
}

func (p *packs) path(number uint64) string { return p.disk.witness.path(packName(number)) }

func newPacks(d *disk) *packs {
	return &packs{disk: d, next: 1, byNumber: map[uint64]*pack{}, readers: map[uint64]vfs.File{}}
}

// open checks that each pack is as long as its record says.
func (p *packs) open() error {
	r := p.disk.reader(p.disk.db)
	for key, value := range r.scan([]byte{packSpace}, []byte{packSpace + 1}) {
		k := &pack{number: binary.BigEndian.Uint64(key[1:]), record: &storepb.Pack{}}
		r.Decode(value, k.record)
		info, err := p.disk.fs.Stat(p.path(k.number))
		if errors.Is(err, fs.ErrNotExist) {
			return damaged("%s is missing", p.path(k.number))
		}
		if info.Size() < k.record.Length {
			return damaged("%s has %d of the %d bytes that were synced", p.path(k.number), info.Size(), k.record.Length)
		}
		k.live.Store(-1)
		p.byNumber[k.number], p.next = k, k.number+1
		p.highest.Store(max(p.highest.Load(), k.record.Last))
	}
	return nil
}

// removeStrays deletes the packs that a crash left before their first record, or after their last.
func (p *packs) removeStrays() error {
	names, err := p.disk.fs.List(p.disk.opts.Dir)
	for _, name := range names {
		if isPack(name) && p.byNumber[packOfName(name)] == nil {
			err = errors.Join(err, p.disk.witness.Remove(p.disk.witness.path(name)))
		}
	}
	return err
}

func (p *packs) list() []*pack {
	list := p.where(func(*pack) bool { return true })
	slices.SortFunc(list, func(a, b *pack) int { return cmp.Compare(a.number, b.number) })
	return list
}

// oldest lists the first packs that fit in so many bytes, and reports whether those are all.
func (p *packs) oldest(bytes int64) (_ []*pack, all bool) {
	list := p.list()
	for i, k := range list {
		if bytes -= k.record.Length; bytes < 0 {
			return list[:i], false
		}
	}
	return list, true
}

func (p *packs) where(wanted func(*pack) bool) (found []*pack) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, k := range p.byNumber {
		if wanted(k) {
			found = append(found, k)
		}
	}
	return found
}

// free has b delete a blob's place, and reports whether it has one. placing must be held until b is committed.
func (p *packs) free(b *pebble.Batch, id BlobID) bool {
	place := p.disk.reader(p.disk.db).place(id)
	if place == nil {
		return false
	}
	p.disk.check(b.Delete(placeKey(id), nil))
	p.tail.free(place)
	p.mu.RLock()
	defer p.mu.RUnlock()
	if k := p.byNumber[place.Pack]; k != nil && k.live.Load() > 0 {
		k.add(-weight(place))
	}
	return true
}

func (p *packs) close() {
	p.retire()
	p.closeReaders()
}
