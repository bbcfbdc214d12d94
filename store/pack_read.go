package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/busd/busd/store/storepb"
)

// maxReaders bounds the packs that a store has open for reading.
const maxReaders = 16

// place says where a blob lies, or nil if that is in no pack.
func (r Reader) place(id BlobID) (place *storepb.Place) {
	if uint64(id) <= r.packs.highest.Load() {
		r.get(placeKey(id), func(value []byte) { place = r.decodePlace(value) })
	}
	return place
}

// places yields the packed blobs from one id and below another.
func (r Reader) places(from, to BlobID) iter.Seq2[BlobID, *storepb.Place] {
	return func(yield func(BlobID, *storepb.Place) bool) {
		for key, value := range r.scan(placeKey(from), placeKey(to)) {
			if !yield(blobOfKey(key), r.decodePlace(value)) {
				return
			}
		}
	}
}

func (r Reader) decodePlace(value []byte) *storepb.Place {
	place := &storepb.Place{}
	r.fence.check(place.UnmarshalVT(value))
	return place
}

// placesIn yields the blobs of a pack that is no longer written.
func (p *packs) placesIn(k *pack) iter.Seq2[BlobID, *storepb.Place] {
	return func(yield func(BlobID, *storepb.Place) bool) {
		for id, place := range p.disk.reader(p.disk.db).places(BlobID(k.record.First), BlobID(k.record.Last)+1) {
			if place.Pack == k.number && !yield(id, place) {
				return
			}
		}
	}
}

// lend lends a part of a blob to use. It reports false if the pack has been emptied since the place was read.
func (p *packs) lend(place *storepb.Place, from, to uint32, use func([]byte)) bool {
	if p.tail.lend(place, from, to, use) {
		return true
	}
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	part, err := p.readFile(place, from, to, buffer)
	if errors.Is(err, errPackGone) {
		return false
	}
	if err != nil {
		p.disk.check(p.disk.suspect(packName(place.Pack), err))
	}
	use(part)
	return true
}

var errPackGone = errors.New("the pack has been emptied")

func (p *packs) readFile(place *storepb.Place, from, to uint32, buffer *[]byte) (part []byte, err error) {
	for opened := false; !opened && err == nil; {
		if part, opened, err = p.readOpen(place, from, to, buffer); !opened {
			err = p.openReader(place.Pack)
		}
	}
	return part, err
}

func (p *packs) readOpen(place *storepb.Place, from, to uint32, buffer *[]byte) (part []byte, opened bool, err error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	file := p.readers[place.Pack]
	if file != nil {
		part, err = readPlace(file, place, from, to, buffer)
	}
	return part, file != nil, err
}

func (p *packs) openReader(number uint64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byNumber[number] == nil {
		return errPackGone
	}
	if p.readers[number] != nil {
		return nil
	}
	if len(p.readers) == maxReaders {
		p.closeReaders()
	}
	file, err := p.disk.fs.Open(p.path(number))
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("it was removed")
	}
	p.readers[number] = file
	return nil
}

func (p *packs) closeReaders() {
	for number := range p.readers {
		p.closeReader(number)
	}
}

func (p *packs) closeReader(number uint64) {
	if file := p.readers[number]; file != nil {
		delete(p.readers, number)
		p.disk.check(file.Close())
	}
}

// readPlace reads and checks the stretches of a blob that hold a part of it.
func readPlace(file vfs.File, place *storepb.Place, from, to uint32, buffer *[]byte) ([]byte, error) {
	to = min(to, place.Size)
	start, end := from-from%checksumBytes, min(to+(-to)%checksumBytes, place.Size)
	data := slices.Grow((*buffer)[:0], int(end-start))[:end-start]
	*buffer = data
	if n, err := file.ReadAt(data, place.Offset+int64(start)); n < len(data) && errors.Is(err, io.EOF) { // the fence stops any other error
		return nil, errors.New("it is cut short")
	}
	for at := start; at < end; at += checksumBytes {
		if crc32.Checksum(data[at-start:min(at+checksumBytes, end)-start], castagnoli) != place.Checksums[at/checksumBytes] {
			return nil, fmt.Errorf("it does not match its checksum at byte %d", place.Offset+int64(at))
		}
	}
	return data[from-start : to-start], nil
}

// check reads all of a pack's blobs from its file.
func (p *packs) check(k *pack) error {
	var buffer []byte
	for _, place := range p.placesIn(k) {
		if _, err := p.readFile(place, 0, place.Size, &buffer); err != nil && !errors.Is(err, errPackGone) {
			return err
		}
	}
	return nil
}
