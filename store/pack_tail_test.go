package store

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/store/storepb"
)

const tailBlobBytes = loadStep / 4

// A testTail holds 4 to 6 loads of two blobs each, with three loads to a pack.
type testTail struct {
	tail
	places []*storepb.Place
}

func (tt *testTail) write(loads int) {
	for range loads {
		n, l := uint64(len(tt.places)/2), newLoad(2*tailBlobBytes)
		l.pack, l.offset = 1+n/3, int64(n%3*2*tailBlobBytes)
		for i := range uint64(2) {
			l.add(0, [][]byte{body(2*n+i, tailBlobBytes)})
			l.places[i].Pack, l.places[i].Offset = l.pack, l.offset+l.places[i].Offset
		}
		tt.places = append(tt.places, l.places...)
		tt.keep(l, 4*loadStep, 6*loadStep)
	}
}

// read tries the blobs from one number and below another, and lists those that the tail has.
func (tt *testTail) read(t *testing.T, from, to uint64) (blobs []uint64) {
	for n := from; n < to; n++ {
		tt.lend(tt.places[n], 5, math.MaxUint32, func(part []byte) {
			require.Equal(t, body(n, tailBlobBytes)[5:], part)
			blobs = append(blobs, n)
		})
	}
	return blobs
}

func (tt *testTail) freeBelow(n int) {
	for _, place := range tt.places[:n] {
		tt.free(place)
	}
}

func TestOnlyTheNewestLiveBlobsStayInMemory(t *testing.T) {
	var tt testTail
	tt.write(6)
	require.Equal(t, span(4, 11), tt.read(t, 0, 12))
	tt.freeBelow(9)
	require.Equal(t, span(8, 11), tt.read(t, 0, 12), "a load stays until its last blob is freed")
}

func TestTheTailGrowsOnlyForAReaderCloseBehind(t *testing.T) {
	var tt testTail
	tt.write(50)
	require.Empty(t, tt.read(t, 0, 30))
	tt.write(10)
	require.Equal(t, span(112, 119), tt.read(t, 90, 120), "the reader was deep in a backlog")
	tt.write(10)
	require.Equal(t, span(128, 139), tt.read(t, 120, 140), "the reader missed more than the tail may grow")

	tt.freeBelow(140)
	tt.write(10)
	require.Equal(t, span(152, 159), tt.read(t, 140, 160), "the reader had caught up")
}

func TestALentBlobOutlivesItsPlaceInTheTail(t *testing.T) {
	var tt testTail
	tt.write(1)
	require.True(t, tt.lend(tt.places[0], 0, math.MaxUint32, func(blob []byte) {
		tt.freeBelow(2)
		tt.write(8)
		require.Equal(t, body(0, tailBlobBytes), blob)
	}))
}
