package fragment

import (
	"maps"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/session"
	"github.com/busd/busd/session/sessionpb"
	"github.com/busd/busd/store"
)

type listID struct {
	fragment ID
	list     List
}

// A census is what a store holds, counted from its keys.
type census struct {
	*rig
	directories map[ID]*directory
	records     map[ID]map[byte]int // by kind
	lists       map[listID]tally
	blobs       map[store.BlobID]uint32 // the sizes of those that a record names
	// stored has the Sharing, session index and run timer records by key, and
	// derived has what the runs say that they should be.
	stored, derived map[string]uint64
	lastRun         map[listID]uint64
}

func (r *rig) census() *census {
	c := &census{
		rig: r, records: map[ID]map[byte]int{}, lists: map[listID]tally{}, blobs: map[store.BlobID]uint32{},
		stored: map[string]uint64{}, derived: map[string]uint64{}, lastRun: map[listID]uint64{},
	}
	require.NoError(r.t, r.store.View(func(reader store.Reader) {
		c.directories = readDirectories(reader, []byte{directorySpace}, []byte{directorySpace + 1}, definitions{})
		for _, d := range c.directories {
			c.own(d.header.Staged...)
		}
		for key, value := range reader.Scan([]byte{dataSpace}, []byte{dataSpace + 1}) {
			c.countRecord(reader, key, value)
		}
	}))
	return c
}

func (c *census) own(blobs ...*pb.Blob) {
	for _, blob := range blobs {
		_, owned := c.blobs[store.BlobID(blob.Id)]
		assert.False(c.t, owned, "blob %d has two owners", blob.Id)
		c.blobs[store.BlobID(blob.Id)] = blob.Size
	}
}

func (c *census) countRecord(reader store.Reader, key, value []byte) {
	id, consumer, kind := parseKey(key)
	d := c.directories[id]
	if !assert.True(c.t, d != nil && (consumer == lastConsumer || d.definitions[consumer] != nil), "a drop has left the key %q", key) {
		return
	}
	if c.records[id] == nil {
		c.records[id] = map[byte]int{}
	}
	switch c.records[id][kind]++; kind {
	case runKind:
		run := &pb.Run{}
		reader.Decode(value, run)
		c.countRun(listID{id, parseList(key)}, key, run)
	case dedupKind:
		assert.NotNil(c.t, d.header.DedupPass, "a dedup record would be kept for ever")
	case sharingKind:
		var sharing pb.Sharing
		reader.Decode(value, &sharing)
		c.stored[string(key)] = sharing.Runs
	case timerKind:
		due, _ := parseTimerKey(key)
		assert.True(c.t, d.header.NextDue != 0 && d.header.NextDue <= due, "a timer would be missed")
		if len(value) == 0 {
			c.stored[string(key)] = 1
		}
	case sessionKind:
		if state := id.sessions(consumer).StateAt(reader, key, value); state != nil {
			c.own(&pb.Blob{Id: state.Blob, Size: state.Size})
			states := listID{id, List{Consumer: consumer, Kind: sessionStates}}
			c.lists[states] = tally{bytes: c.lists[states].bytes + int64(state.Size)}
			return
		}
		var members sessionpb.Members
		reader.Decode(value, &members)
		c.stored[string(key)] = members.Mask
	}
}

func (c *census) countRun(at listID, key []byte, run *pb.Run) {
	id, d := at.fragment, c.directories[at.fragment]
	assert.NotZero(c.t, run.Live, "an empty run is kept")
	assert.Zero(c.t, (run.Deferred|run.Retrying)&^run.Live|run.Deferred&run.Retrying, "a message has two states")
	assert.Greater(c.t, run.First, c.lastRun[at], "runs overlap")
	c.lastRun[at] = lastCounter(run)
	sharing := string(id.sharingKey(run.Blobs[0].Id))
	if !run.Shared || c.derived[sharing] == 0 {
		c.own(run.Blobs...)
	}
	if run.Shared {
		c.derived[sharing]++
	}
	if ready(run) != 0 {
		first := run.First + count(ready(run)&-ready(run)-1)
		assert.LessOrEqual(c.t, d.tallies[at.list].GetReadyFrom(), first, "a ready message would be missed")
	}

	sum, timed := c.lists[at], false
	sum.messages, sum.deferred, sum.retrying = sum.messages+int(count(run.Live)), sum.deferred+int(count(run.Deferred)), sum.retrying+int(count(run.Retrying))
	for m := range each(run, run.Live) {
		sum.bytes += int64(m.size())
		timed = timed || m.expires() != 0 || m.in(run.Retrying) || at.list.Kind.timed()
		if len(m.edit().GetFields().GetBody()) > 0 {
			c.t.Errorf("the edit of message %d holds its body", m.counter())
		}
		if (len(run.Sessions) > 0 || run.Ordered && m.hash() != 0) && !m.in(run.Deferred) {
			name, _ := m.indexName()
			member := append(append(id.sessions(at.list.Consumer).Prefix, 'm'), session.Key(name)...)
			c.derived[string(bigEndian.AppendUint64(member, lastCounter(run)))] |= m.bit()
		}
	}
	c.lists[at] = sum
	if assert.Equal(c.t, timed, run.Timer != 0, "whether run %d has a timer", run.First); timed {
		c.derived[string(id.runTimerKey(run.Timer, key))] = 1
	}
}

// checkInvariants holds the records, the blobs and the leader's view against each other.
func (r *rig) checkInvariants() {
	r.commit(&request{cmd: command(ID{})}) // the log holds on to the blobs of its last entry
	c := r.census()
	require.Equal(r.t, c.derived, c.stored)
	c.checkTallies()
	c.checkView()
	c.checkBlobs()
}

func (c *census) checkTallies() {
	tallies, bytes := map[listID]tally{}, uint64(0)
	for id, d := range c.directories {
		for list, stored := range d.tallies {
			sum := tallyOf(stored)
			sum.readyFrom = 0
			tallies[listID{id, list}], bytes = sum, bytes+stored.Bytes
		}
	}
	empty := func(_ listID, sum tally) bool { return sum == tally{} }
	maps.DeleteFunc(tallies, empty)
	maps.DeleteFunc(c.lists, empty)
	require.Equal(c.t, c.lists, tallies)
	require.Equal(c.t, bytes, c.Bytes())
}

func (c *census) checkView() {
	entities := 0
	for id, d := range c.directories {
		entities += len(d.definitions)
		for consumer, entity := range d.definitions {
			if !d.alive(0) || !d.alive(consumer) || entity.Kind == api.Kind_KIND_TOPIC {
				continue
			}
			counts, main := c.Counts(id, consumer), c.lists[listID{id, List{Consumer: consumer}}]
			require.EqualValues(c.t, main.messages, counts.Active+counts.Locked+counts.Deferred+counts.Retrying)
			require.EqualValues(c.t, c.lists[listID{id, List{Consumer: consumer, Kind: DeadLetters}}].messages, counts.DeadLetter)
		}
	}
	require.Len(c.t, c.Entities(), entities)
}

// checkBlobs requires that the blobs that exist are those that a record names.
func (c *census) checkBlobs() {
	known := c.rig.blobs
	for id := range c.blobs {
		known[id] = true
	}
	stored := map[store.BlobID]uint32{}
	require.NoError(c.t, c.store.View(func(reader store.Reader) {
		for id := range known {
			if !reader.Blob(id, func(blob []byte) { stored[id] = uint32(len(blob)) }) {
				delete(known, id)
			}
		}
	}))
	require.Equal(c.t, c.blobs, stored)
}
