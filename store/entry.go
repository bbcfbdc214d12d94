package store

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/busd/busd/store/storepb"
)

// MaxBlobs bounds the blobs of one entry, with those that applying it adds.
const MaxBlobs = 1<<ordinalBits - 1

// A Proposal is a command on its way to the log.
type Proposal struct {
	Command []byte

	pieces    [][]byte
	blobSizes []uint32
	blobBytes int
}

// AddBlob attaches the concatenation of pieces, which must not change until the
// proposal is answered.
func (p *Proposal) AddBlob(pieces ...[]byte) {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	p.pieces = append(p.pieces, pieces...)
	p.blobSizes = append(p.blobSizes, uint32(size))
	p.blobBytes += size
}

// BlobBytes is the size of the blobs so far.
func (p *Proposal) BlobBytes() int { return p.blobBytes }

// An entry's data, as raft sees it:
//
//	+-----------------+--------------+--------+--------+--
//	| head length (4) | storepb.Head | blob 1 | blob 2 | ...
//	+-----------------+--------------+--------+--------+--
//
// The log stores the part before the blobs as one record, and each blob by itself.
func (p *Proposal) encode(data []byte, head *storepb.Head) []byte {
	head.Command, head.BlobSizes = p.Command, p.blobSizes
	size := head.SizeVT()
	data = binary.LittleEndian.AppendUint32(slices.Grow(data, 4+size+p.blobBytes), uint32(size))[:4+size]
	_, _ = head.MarshalToSizedBufferVT(data[4:]) // generated code that cannot fail
	for _, piece := range p.pieces {
		data = append(data, piece...)
	}
	return data
}

var errMalformedEntry = errors.New("malformed log entry")

// decodeHead returns the head of an entry, and how many bytes precede the blobs.
func decodeHead(data []byte) (*storepb.Head, int, error) {
	if len(data) < 4 || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-4) {
		return nil, 0, errMalformedEntry
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	head := &storepb.Head{}
	return head, end, head.UnmarshalVTUnsafe(data[4:end])
}

func blobBytes(head *storepb.Head) (total uint64) {
	for _, size := range head.BlobSizes {
		total += uint64(size)
	}
	return total
}

// splitBlobs cuts what follows the head into blobs.
func splitBlobs(data []byte, sizes []uint32) ([][]byte, error) {
	blobs := make([][]byte, len(sizes))
	for i, size := range sizes {
		if int64(size) > int64(len(data)) {
			return nil, errMalformedEntry
		}
		blobs[i], data = data[:size], data[size:]
	}
	if len(data) > 0 {
		return nil, errMalformedEntry
	}
	return blobs, nil
}
