package fragment

import (
	"iter"
	"math/bits"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

const (
	maxRunMessages = 64
	// maxRunBytes bounds what one straggler can pin on disk, and what is read to
	// deliver it. A larger message is a run by itself.
	maxRunBytes = 32 << 10
	// A message larger than maxBlobBytes is cut into several blobs.
	maxBlobBytes = 1<<20 + api.MaxHeaderBytes
)

func lastCounter(run *pb.Run) uint64 { return run.First + uint64(len(run.Sizes)) - 1 }

// allOf is the mask of a whole run of n messages.
func allOf(n int) uint64 { return 1<<n - 1 }

// members yields the positions that are set in mask, rising.
func members(mask uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for mask != 0 && yield(bits.TrailingZeros64(mask)) {
			mask &= mask - 1
		}
	}
}

func total(sizes []uint32) (bytes int) {
	for _, size := range sizes {
		bytes += int(size)
	}
	return bytes
}

func blobRecords(blobs ...store.Blob) []*pb.Blob {
	records := make([]*pb.Blob, len(blobs))
	for i, blob := range blobs {
		records[i] = &pb.Blob{Id: uint64(blob.ID), Size: blob.Size}
	}
	return records
}

// A message is one member of a run. The run is never changed once it has left the machine.
type message struct {
	run      *pb.Run
	position int
}

func (m message) counter() uint64 { return m.run.First + uint64(m.position) }
func (m message) size() int       { return int(m.run.Sizes[m.position]) }
func (m message) offset() int     { return total(m.run.Sizes[:m.position]) }
func (m message) bit() uint64     { return 1 << m.position }

func (m message) deliveries() uint32 {
	if len(m.run.Deliveries) == 0 {
		return 0
	}
	return m.run.Deliveries[m.position]
}

// scanMessages yields a list's messages from a counter on.
func scanMessages(r store.Reader, id ID, list List, from uint64) iter.Seq[message] {
	return func(yield func(message) bool) {
		for _, value := range r.Scan(id.runKey(list, from), id.runKey(list+1, 0)) {
			run := &pb.Run{}
			r.Decode(value, run)
			for position := range members(run.Live) {
				if m := (message{run, position}); m.counter() >= from && !yield(m) {
					return
				}
			}
		}
	}
}
