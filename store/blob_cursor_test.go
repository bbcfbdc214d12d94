package store

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

func TestCursorReadsBlobsWhereverTheyLie(t *testing.T) {
	s := mustCreate(t, testOptions(vfs.NewMem()))
	sizes := []int{100, packedSize, 200, packedSize}
	for i, size := range sizes {
		fill(t, s, uint64(i+1), uint64(i+1), size)
	}
	var read [][]byte
	var packed int
	var foundStray bool
	require.NoError(t, s.View(func(r Reader) {
		cursor := r.Blobs()
		defer cursor.Close()
		for _, value := range r.Scan(itemKey(1), itemKey(5)) {
			id := decodeItem(r, value).ID
			if r.place(id) != nil {
				packed++
			}
			blob, _ := cursor.Read(id)
			read = append(read, append([]byte{}, blob...))
		}
		_, foundStray = cursor.Read(lastBlob)
	}))
	require.Equal(t, 2, packed)
	require.False(t, foundStray)
	require.Len(t, read, len(sizes))
	for i, size := range sizes {
		require.Equal(t, body(uint64(i+1), size), read[i])
	}
	require.NoError(t, s.Close())
}
