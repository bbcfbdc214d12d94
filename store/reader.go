package store

import (
	"bytes"
	"errors"
	"iter"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/busd/busd/store/storepb"
)

// A Record is a generated protobuf message.
type Record interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVTUnsafe([]byte) error
}

// A Reader reads the state. Its methods return no errors: a failure fences the
// store and ends the goroutine. Bytes that it lends are valid only during the call.
type Reader struct {
	fence *fence
	from  pebble.Reader
	packs *packs
}

func (d *disk) reader(from pebble.Reader) Reader { return Reader{d.fence, from, d.packs} }

// Get decodes the record at key, and reports whether there is one.
func (r Reader) Get(key []byte, into Record) bool {
	return r.get(stateKey(key), func(value []byte) { r.Decode(value, into) })
}

// Blob lends a blob to use, and reports whether there is one.
func (r Reader) Blob(id BlobID, use func([]byte)) bool { return r.BlobPart(id, 0, math.MaxUint32, use) }

// BlobPart is [Reader.Blob] for the bytes from one offset and below another.
func (r Reader) BlobPart(id BlobID, from, to uint32, use func([]byte)) bool {
	// In this order, since a blob moves only from a pack into Pebble.
	if place := r.place(id); place != nil && r.packs.lend(place, from, to, use) {
		return true
	}
	return r.get(blobKey(id), func(blob []byte) { use(blob[from:min(to, uint32(len(blob)))]) })
}

// A keptBlob is a blob's place in a pack, or else its bytes in Pebble.
type keptBlob struct {
	place *storepb.Place
	bytes []byte
}

// blobsBelow yields the blobs below an id in order, wherever they lie.
func (r Reader) blobsBelow(below BlobID) iter.Seq2[BlobID, keptBlob] {
	return func(yield func(BlobID, keptBlob) bool) {
		nextPacked, stop := iter.Pull2(r.places(0, below))
		defer stop()
		packed, place, more := nextPacked()
		yieldPacked := func(before BlobID) bool {
			for ; more && packed < before; packed, place, more = nextPacked() {
				if !yield(packed, keptBlob{place: place}) {
					return false
				}
			}
			return true
		}
		for key, blob := range r.scan(blobKey(0), blobKey(below)) {
			if id := blobOfKey(key); !yieldPacked(id) || !yield(id, keptBlob{bytes: blob}) {
				return
			}
		}
		yieldPacked(below)
	}
}

// Scan yields the keys from `from` and below `to` in order, with their values.
func (r Reader) Scan(from, to []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for key, value := range r.scan(stateKey(from), stateKey(to)) {
			if !yield(key[1:], value) {
				return
			}
		}
	}
}

// Decode decodes a value that Scan yielded.
func (r Reader) Decode(value []byte, into Record) {
	r.fence.check(into.UnmarshalVTUnsafe(bytes.Clone(value))) // one copy for all of its strings
}

// Failf fences the store over a broken invariant. It does not return.
func (r Reader) Failf(format string, args ...any) { r.fence.check(damaged(format, args...)) }

func (r Reader) get(key []byte, use func([]byte)) bool {
	value, closer, err := r.from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return false
	}
	r.fence.check(err)
	defer func() { r.fence.check(closer.Close()) }()
	use(value)
	return true
}

func (r Reader) scan(from, to []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		it, err := r.from.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
		r.fence.check(err)
		defer func() { r.fence.check(it.Close()) }()
		for ok := it.First(); ok; ok = it.Next() {
			value, err := it.ValueAndErr()
			r.fence.check(err)
			if !yield(it.Key(), value) {
				break
			}
		}
	}
}
