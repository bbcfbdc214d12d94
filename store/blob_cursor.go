package store

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// A BlobCursor reads many blobs, and is quicker than [Reader.Blob] while their ids
// mostly rise.
type BlobCursor struct {
	reader        Reader
	places, blobs *pebble.Iterator
	buffer        []byte
}

// Blobs returns a cursor, which must be closed.
func (r Reader) Blobs() *BlobCursor { return &BlobCursor{reader: r} }

// Read lends a blob until the next call, and reports whether there is one.
func (c *BlobCursor) Read(id BlobID) (blob []byte, ok bool) {
	if c.places == nil {
		c.places, c.blobs = c.open(placeSpace), c.open(blobSpace)
	}
	if value, packed := c.seek(c.places, placeKey(id)); packed {
		place := c.reader.decodePlace(value)
		if c.reader.packs.tail.lend(place, 0, place.Size, c.keep) {
			return c.buffer, true
		}
		if blob, err := c.reader.packs.readFile(place, 0, place.Size, &c.buffer); err == nil {
			return blob, true
		}
	} else if blob, ok = c.seek(c.blobs, blobKey(id)); ok {
		return blob, true
	}
	// It has come, moved or gone since the cursor's view, or its pack is at fault.
	ok = c.reader.Blob(id, c.keep)
	return c.buffer, ok
}

func (c *BlobCursor) keep(blob []byte) { c.buffer = append(c.buffer[:0], blob...) }

func (c *BlobCursor) open(space byte) *pebble.Iterator {
	it, err := c.reader.from.NewIter(&pebble.IterOptions{LowerBound: []byte{space}, UpperBound: []byte{space + 1}})
	c.reader.fence.check(err)
	return it
}

func (c *BlobCursor) seek(it *pebble.Iterator, key []byte) (value []byte, ok bool) {
	if !it.SeekGE(key) || !bytes.Equal(it.Key(), key) {
		c.reader.fence.check(it.Error())
		return nil, false
	}
	value, err := it.ValueAndErr()
	c.reader.fence.check(err)
	return value, true
}

// Close gives up the cursor's view.
func (c *BlobCursor) Close() {
	if c.places != nil {
		c.reader.fence.check(errors.Join(c.places.Close(), c.blobs.Close()))
	}
}
