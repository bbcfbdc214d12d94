package store

import "encoding/binary"

// The keys of a store. Numbers are big-endian.
//
//	a                        storepb.Applied
//	c <machine's key>        the replicated state
//	d <blob id>              size of a blob that only the log still needs
//	e <index:44> <0:20>      storepb.LogRecord
//	e <index:44> <n:20>      the entry's n-th blob
//	v <raft's key>           term and vote, which never leave this replica
//
// One span, from "a" to the blobs of some entry, is all that a replica needs to
// continue from that entry.
const (
	appliedSpace = 'a'
	stateSpace   = 'c'
	orphanSpace  = 'd'
	entrySpace   = 'e'
	voteSpace    = 'v'
)

var appliedKey = []byte{appliedSpace}

// A BlobID names a blob for as long as it lives.
type BlobID uint64

const ordinalBits = 20

func blobID(index uint64, ordinal int) BlobID { return BlobID(index<<ordinalBits | uint64(ordinal)) }

func (id BlobID) index() uint64 { return uint64(id) >> ordinalBits }

func (id BlobID) keyIn(space byte) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), space), uint64(id))
}

func blobOfKey(key []byte) BlobID { return BlobID(binary.BigEndian.Uint64(key[1:])) }

func blobKey(id BlobID) []byte   { return id.keyIn(entrySpace) }
func orphanKey(id BlobID) []byte { return id.keyIn(orphanSpace) }
func logKey(index uint64) []byte { return blobKey(blobID(index, 0)) }
func voteKey(name []byte) []byte { return append([]byte{voteSpace}, name...) }

func stateKey(key []byte) []byte {
	return append(append(make([]byte, 0, 1+len(key)), stateSpace), key...)
}
