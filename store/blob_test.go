package store

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/store/storepb"
)

func TestBlobIsWrittenOnce(t *testing.T) {
	fs := vfs.NewMem()
	opts := testOptions(fs)
	s := mustCreate(t, opts)
	fill(t, s, 1, 3, 200)
	require.NoError(t, s.Close())
	var all []byte
	for _, data := range contents(t, opts) {
		all = append(all, data...)
	}
	require.Equal(t, 1, bytes.Count(all, body(2, 200)))
}

func TestFreedBlobStaysWhileTheLogNeedsIt(t *testing.T) {
	opts := testOptions(vfs.NewMem())
	require.NoError(t, Create(opts))
	freeAll := func(tx *Tx) bool {
		for _, blob := range tx.Blobs {
			tx.Free(blob)
		}
		return true
	}
	first, err := Open(opts, freeAll)
	require.NoError(t, err)
	_, err = first.Propose(step(1, 0, 100))
	require.NoError(t, err)
	_, blobs, orphans := stored(t, first)
	require.Equal(t, []int{1, 1}, []int{blobs, orphans})
	require.NoError(t, first.Close())

	s := mustOpen(t, opts)
	fill(t, s, 2, 2, 100)
	entries, blobs, orphans := stored(t, s)
	require.Equal(t, []int{1, 1, 0}, []int{entries, blobs, orphans}, "only the last entry and its blob are left")
	require.NoError(t, s.Close())
}

func TestNothingLeaks(t *testing.T) {
	s := mustCreate(t, testOptions(vfs.NewMem()))
	for _, n := range span(1, 300) {
		_, err := s.Propose(step(n, n-min(n, 4), 2000))
		require.NoError(t, err)
	}
	require.Equal(t, span(296, 300), items(t, s))
	entries, blobs, orphans := stored(t, s)
	require.Equal(t, []int{1, 5, 0}, []int{entries, blobs, orphans})
	require.NoError(t, s.Close())
}

// encode gives an entry's data as a follower gets it.
func (p *Proposal) encode(head *storepb.Head) []byte {
	return slices.Concat(append([][]byte{p.encodeHead(head)}, slices.Concat(p.blobs...)...)...)
}

func TestEntryWhoseBlobsWereWithdrawnIsNotStored(t *testing.T) {
	t.Parallel()
	s := mustCreate(t, testOptions(vfs.NewMem()))
	p, last := step(1, 0, 100), s.log.last.Load()
	head := p.encodeHead(&storepb.Head{Term: s.Term()})
	s.log.lent.lend(head, p.blobs)()
	require.ErrorIs(t, s.raft.Apply(head, 0).Error(), errMalformedEntry)
	<-s.Done()

	next, err := Replica[uint64]{s.Member}.Lead(t.Context())
	require.NoError(t, err)
	require.Equal(t, last+2, s.log.last.Load(), "only the two entries that begin an office")
	require.Empty(t, items(t, next))
	require.NoError(t, s.Close())
}

func TestCommandOfAnotherTermIsVoid(t *testing.T) {
	s := mustCreate(t, testOptions(vfs.NewMem()))
	data := step(1, 0, 100).encode(&storepb.Head{Term: s.Term() - 1, Floor: math.MaxUint64})
	require.NoError(t, s.raft.Apply(data, 0).Error())
	fill(t, s, 2, 2, 100)
	require.Equal(t, span(2, 2), items(t, s))
	_, blobs, _ := stored(t, s)
	require.Equal(t, 1, blobs)
	require.NoError(t, s.Close())
}

func TestLogReassemblesAnEntry(t *testing.T) {
	s := mustCreate(t, testOptions(vfs.NewMem()))
	p := step(1, 0, 100)
	p.AddBlob()
	p.AddBlob([]byte("in "), []byte("pieces"))
	data := p.encode(&storepb.Head{Term: s.Term(), Floor: math.MaxUint64})
	future := s.raft.Apply(slices.Clone(data), 0)
	require.NoError(t, future.Error())

	log := &raftLog{disk: s.disk}
	var entry raft.Log
	require.NoError(t, log.GetLog(future.Index(), &entry))
	var whole bool
	entry.Data, whole = log.appendBlobs(entry.Data, &entry)
	require.True(t, whole)
	require.Equal(t, raft.Log{Index: future.Index(), Term: s.Term(), Type: raft.LogCommand, Data: data}, entry)
	require.Equal(t, raft.ErrLogNotFound, log.GetLog(future.Index()-1, &entry), "raft compares it with ==")
	require.NoError(t, s.Close())
}
