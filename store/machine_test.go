package store

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/store/storepb"
)

// The machine of these tests is a ring. Step n stores item n, with a blob, and
// removes the items before a given one. So the state shows how many steps were
// applied, and whether any was skipped or torn.
func ring(tx *Tx) uint64 {
	n, oldest := binary.BigEndian.Uint64(tx.Command), binary.BigEndian.Uint64(tx.Command[8:])
	for key, value := range tx.Scan(itemKey(0), itemKey(oldest)) {
		tx.Free(decodeItem(tx.Reader, value))
		tx.Delete(key)
	}
	for _, value := range tx.Scan(itemKey(n), itemKey(n+1)) { // a step whose outcome was unknown is proposed again
		tx.Free(decodeItem(tx.Reader, value))
	}
	blob := tx.Blobs[0]
	tx.Put(itemKey(n), &storepb.SyncedFile{Length: int64(blob.ID), Checksum: blob.Size}) // any record of two numbers will do
	return n
}

func newRing() Machine[uint64] { return ring }

func itemKey(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func decodeItem(r Reader, value []byte) Blob {
	var item storepb.SyncedFile
	r.Decode(value, &item)
	return Blob{BlobID(item.Length), item.Checksum}
}

func body(n uint64, size int) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], n)
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(data)
	return data
}

func step(n, oldest uint64, size int) *Proposal {
	p := &Proposal{Command: append(itemKey(n), itemKey(oldest)...)}
	p.AddBlob(body(n, size))
	return p
}

// fill stores the items from one number to another, and removes none.
func fill(t *testing.T, s *Store[uint64], from, to uint64, size int) {
	t.Helper()
	for n := from; n <= to; n++ {
		result, err := s.Propose(step(n, 0, size))
		require.NoError(t, err)
		require.Equal(t, n, result)
	}
}

type viewer interface{ View(func(Reader)) error }

// items lists the items, and requires that each has its own bytes.
func items(t *testing.T, s viewer) []uint64 {
	t.Helper()
	var found, wrong []uint64
	require.NoError(t, s.View(func(r Reader) {
		for key, value := range r.Scan(itemKey(0), []byte{0xff}) {
			n, blob, right := binary.BigEndian.Uint64(key), decodeItem(r, value), false
			r.Blob(blob.ID, func(data []byte) { right = bytes.Equal(data, body(n, int(blob.Size))) })
			if found = append(found, n); !right {
				wrong = append(wrong, n)
			}
		}
	}))
	require.Empty(t, wrong, "items without their bytes")
	return found
}

func span(from, to uint64) (numbers []uint64) {
	for n := from; n <= to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// stored counts what lies in the database beside the state.
func stored(t *testing.T, s viewer) (entries, blobs, orphans int) {
	t.Helper()
	require.NoError(t, s.View(func(r Reader) {
		for key := range r.scan([]byte{logSpace}, []byte{placeSpace + 1}) {
			switch key[0] {
			case orphanSpace:
				orphans++
			case logSpace:
				entries++
			case blobSpace, placeSpace:
				blobs++
			}
		}
	}))
	return entries, blobs, orphans
}

// patience is how long a test waits for something that must happen, a call to the disk included.
const patience = time.Minute

func testOptions(fs vfs.FS) Options {
	return Options{Dir: "/data/store", Identity: "store 0", FS: fs, MemTableBytes: 64 << 10, StallTimeout: patience}
}

func mustOpen(t *testing.T, opts Options) *Store[uint64] {
	t.Helper()
	s, err := Open(opts, ring)
	require.NoError(t, err)
	return s
}

func mustCreate(t *testing.T, opts Options) *Store[uint64] {
	t.Helper()
	require.NoError(t, Create(opts))
	return mustOpen(t, opts)
}

func eventually(t *testing.T, condition func() bool, what string) {
	t.Helper()
	require.Eventually(t, condition, patience, 2*time.Millisecond, what)
}
