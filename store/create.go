package store

import (
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/busd/busd/store/storepb"
)

// Create makes an empty store, in place of any that is in the directory.
func Create(opts Options) error {
	d := newDisk(opts)
	defer d.abandon(ErrClosed)
	return d.guard(func() {
		d.check(d.create())
		b := d.db.NewBatch()
		d.bootstrap(b, 1, 1, 0)
		d.commit(b, pebble.Sync)
		d.check(d.close())
	})
}

// currentTermName is raft's key for its term.
var currentTermName = []byte("CurrentTerm")

// bootstrap makes this replica the only member of a new raft group, whose log
// begins with an applied entry at index.
func (d *disk) bootstrap(b *pebble.Batch, index, term uint64, time int64) {
	members := raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{
		{ID: raft.ServerID(d.opts.Identity), Address: raft.ServerAddress(d.opts.Identity)},
	}})
	d.put(b, logKey(index), &storepb.LogRecord{Type: uint32(raft.LogConfiguration), Term: term, Data: members})
	d.put(b, appliedKey, &storepb.Applied{
		Index: index, Term: term, Time: time, FirstIndex: index, Configuration: members, ConfigurationIndex: index,
	})
	d.check(b.Set(voteKey(currentTermName), binary.BigEndian.AppendUint64(nil, term), nil))
}
