package store

import (
	"crypto/rand"
	"encoding/binary"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/busd/busd/store/storepb"
)

// A ReplicaID names one replica from its making to its loss. One that is made
// anew has another, and so can never vote as its former self.
type ReplicaID string

// Node is the [Options.Node] of the replica.
func (id ReplicaID) Node() string {
	node, _, _ := strings.Cut(string(id), "/")
	return node
}

// Names in the keyspace that is local to a replica. The first is raft's.
var currentTermName, replicaIDName = []byte("CurrentTerm"), []byte("ReplicaID")

// Create makes an empty store with one replica, in place of any that is in the directory.
func Create(opts Options) error {
	return build(opts, func(d *disk, b *pebble.Batch) { d.bootstrap(b, 1, 1, 0) })
}

// createBlank makes a replica that belongs to no group until a leader adds it.
func createBlank(opts Options) error {
	return build(opts, func(d *disk, b *pebble.Batch) {
		d.name(b)
		d.put(b, appliedKey, &storepb.Applied{FirstIndex: 1})
	})
}

// build makes a database, whose last write is the batch that fill is given.
func build(opts Options, fill func(*disk, *pebble.Batch)) error {
	d := newDisk(opts)
	defer d.abandon(ErrClosed)
	return d.guard(func() {
		d.check(d.create())
		b := d.db.NewBatch()
		fill(d, b)
		d.commit(b, pebble.Sync)
		d.check(d.close())
	})
}

func (d *disk) name(b *pebble.Batch) string {
	id := d.opts.Node + "/" + rand.Text()[:12]
	d.check(b.Set(voteKey(replicaIDName), []byte(id), nil))
	return id
}

// bootstrap makes this replica the only member of a new raft group, whose log
// begins with an applied entry at index.
func (d *disk) bootstrap(b *pebble.Batch, index, term uint64, time int64) {
	id := d.name(b)
	members := raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(id), Address: raft.ServerAddress(id)}}})
	d.put(b, logKey(index), &storepb.LogRecord{Type: uint32(raft.LogConfiguration), Term: term, Data: members})
	d.put(b, appliedKey, &storepb.Applied{
		Index: index, Term: term, Time: time, FirstIndex: index, Configuration: members, ConfigurationIndex: index,
	})
	d.check(b.Set(voteKey(currentTermName), binary.BigEndian.AppendUint64(nil, term), nil))
}
