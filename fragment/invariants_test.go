package fragment

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

type listID struct {
	fragment ID
	list     List
}

// A census is what a store holds, counted from its keys.
type census struct {
	directories map[ID]*directory
	records     map[ID]map[byte]int // by kind
	lists       map[listID]listTally
	blobs       map[store.BlobID]uint32 // the sizes of those that a record names
}

func (r *rig) census() *census {
	c := &census{records: map[ID]map[byte]int{}, lists: map[listID]listTally{}, blobs: map[store.BlobID]uint32{}}
	own := func(blobs []*pb.Blob) {
		for _, blob := range blobs {
			assert.Zero(r.t, c.blobs[store.BlobID(blob.Id)], "blob %d has two owners", blob.Id)
			c.blobs[store.BlobID(blob.Id)] = blob.Size
		}
	}
	require.NoError(r.t, r.store.View(func(reader store.Reader) {
		c.directories = readDirectories(reader, []byte{directorySpace}, []byte{directorySpace + 1})
		for _, d := range c.directories {
			own(d.header.Staged)
		}
		for key, value := range reader.Scan([]byte{dataSpace}, []byte{dataSpace + 1}) {
			id, kind := parseKey(key)
			if c.records[id] == nil {
				c.records[id] = map[byte]int{}
			}
			if c.records[id][kind]++; kind != runKind {
				continue
			}
			run, list := &pb.Run{}, listID{id, List(firstNumber(key))}
			reader.Decode(value, run)
			assert.NotZero(r.t, run.Live, "an empty run is kept")
			own(run.Blobs)
			sum := c.lists[list]
			for position := range members(run.Live) {
				sum.messages++
				sum.bytes += uint64(run.Sizes[position])
			}
			c.lists[list] = sum
		}
	}))
	return c
}

// checkInvariants holds the records, the blobs and the leader's view against each other.
func (r *rig) checkInvariants() {
	// The log holds on to the blobs of its last entry.
	trimmed := make(chan struct{})
	r.queue.push(&request{cmd: command(ID{}), done: func(*Result) { close(trimmed) }})
	<-trimmed

	c := r.census()
	for id := range c.records {
		require.Contains(r.t, c.directories, id, "a dropped fragment has left keys")
	}
	require.Len(r.t, r.Entities(), len(c.directories))
	r.checkTallies(c)
	r.checkBlobs(c)
}

func (r *rig) checkTallies(c *census) {
	tallies, bytes := map[listID]listTally{}, uint64(0)
	for id, d := range c.directories {
		for list, tally := range d.tallies {
			if bytes += tally.Bytes; tally.Messages+tally.Bytes > 0 {
				tallies[listID{id, list}] = listTally{messages: tally.Messages, bytes: tally.Bytes}
			}
		}
		if counts := r.Counts(id); !d.entity.Deleted {
			require.Equal(r.t, c.lists[listID{id, Main}].messages, counts.Active+counts.Locked)
			require.Equal(r.t, c.lists[listID{id, DeadLetters}].messages, counts.DeadLetter)
		}
	}
	require.Equal(r.t, c.lists, tallies)
	require.Equal(r.t, bytes, r.Bytes())
}

// checkBlobs requires that the blobs that exist are those that a record names.
func (r *rig) checkBlobs(c *census) {
	for id := range c.blobs {
		r.blobs[id] = true
	}
	stored := map[store.BlobID]uint32{}
	require.NoError(r.t, r.store.View(func(reader store.Reader) {
		for id := range r.blobs {
			if !reader.Blob(id, func(blob []byte) { stored[id] = uint32(len(blob)) }) {
				delete(r.blobs, id)
			}
		}
	}))
	require.Equal(r.t, c.blobs, stored)
}
