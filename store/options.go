package store

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
)

// Defaults of replication.
const (
	DefaultElectionTimeout = 500 * time.Millisecond
	DefaultLogBytes        = 1 << 30
)

// Options describe one replica of a store.
type Options struct {
	Dir string
	// Identity is kept in the store, so that another store's files are never taken for it.
	Identity string
	// Node begins the id of each replica that is made here.
	Node string
	// Dial reaches the other replicas. Without it the store can have none.
	Dial Dialer
	// ElectionTimeout is how long a leader may be silent. Default [DefaultElectionTimeout].
	ElectionTimeout time.Duration
	// LogBytes is how much of the log is kept for a replica that is away. Default [DefaultLogBytes].
	LogBytes uint64
	// MemTableBytes sizes each memtable, and the cache with them. Default 4 MiB.
	MemTableBytes uint64
	// TailBytes is the most that is kept in memory of the newest blobs in packs. It is at least a memtable's worth.
	TailBytes uint64
	// GroupBytes, if set, says that keys which share so many leading bytes are used together.
	GroupBytes int
	// CheckCommand, if set, returns [ErrFormat] for a command that the machine could not apply.
	CheckCommand func([]byte) error
	// StallTimeout is how long a disk call may take before the store is fenced. Default 5 s.
	StallTimeout time.Duration
	// FS defaults to the real file system.
	FS vfs.FS
	// Clock gives the time that commands carry. The watch on the disk keeps real time.
	Clock clockwork.Clock
	// Logger defaults to one that discards.
	Logger *slog.Logger
	// Changed, if set, is called after each change of a keeper's status.
	Changed func()
}

func (o Options) withDefaults() Options {
	o.ElectionTimeout = cmp.Or(o.ElectionTimeout, DefaultElectionTimeout)
	o.LogBytes = cmp.Or(o.LogBytes, DefaultLogBytes)
	o.MemTableBytes = cmp.Or(o.MemTableBytes, 4<<20)
	o.TailBytes = max(o.TailBytes, o.MemTableBytes)
	o.StallTimeout = cmp.Or(o.StallTimeout, 5*time.Second)
	o.FS = cmp.Or(o.FS, vfs.Default)
	o.Clock = cmp.Or(o.Clock, clockwork.NewRealClock())
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Changed == nil {
		o.Changed = func() {}
	}
	return o
}
