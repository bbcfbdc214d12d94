package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
)

// disk is a Pebble database behind a fence and a witness. Its methods, but for
// newDisk and abandon, may never return: call them under guard.
type disk struct {
	*fence
	opts     Options
	fs       *fencedFS
	witness  *witnessFS
	space    *space
	segments *segments
	packs    *packs
	db       *pebble.DB
	// unchecked are the packs that opening has left to be checked while the store serves.
	unchecked []*pack
	// cache is set while Pebble runs. A fence strands its goroutines and memtables.
	cache atomic.Pointer[pebble.Cache]
}

func newDisk(opts Options) *disk {
	d := &disk{fence: newFence(), opts: opts.withDefaults()}
	d.fs = newFencedFS(d.opts.FS, d.fence, d.opts.StallTimeout)
	d.packs = newPacks(d)
	return d
}

// open refuses files that fail any check, and never makes a store anew.
func (d *disk) open() (err error) {
	if err := checkNoRepair(d.fs, d.opts.Dir); err != nil {
		return err
	}
	if d.witness, err = openWitness(d.fs, d.opts.Dir, d.opts.Identity); err != nil {
		return err
	}
	suspect, _ := readFile(d.fs, d.witness.path(suspectName)) // there is seldom one
	if err := d.checkSuspectTable(string(suspect)); err != nil {
		return err
	}
	if err := d.openPebble(false); err != nil {
		return err
	}
	if err := d.checkOpened(string(suspect)); err != nil {
		return errors.Join(err, d.close()) // or Pebble would be stranded at each try
	}
	return d.packs.removeStrays()
}

// create replaces whatever store is in the directory with an empty database.
func (d *disk) create() (err error) {
	if err := MakeDir(d.fs, d.opts.Dir); err != nil {
		return err
	}
	if err := removeFiles(d.fs, d.opts.Dir); err != nil {
		return err
	}
	if d.witness, err = createWitness(d.fs, d.opts.Dir, d.opts.Identity); err != nil {
		return err
	}
	return d.openPebble(true)
}

func (d *disk) openPebble(create bool) (err error) {
	d.space = newSpace(d.fs, d.opts.Dir, d.opts.MemTableBytes)
	if !create && d.space.nearlyFull() {
		if err := d.removeStrayTables(); err != nil {
			return err
		}
	}
	if err := d.space.prepare(); err != nil {
		return err
	}
	// Memtables are charged to the cache: two in use and one spare.
	d.cache.Store(pebble.NewCache(int64(3*d.space.memTable) + 2<<20))
	defer func() {
		if err != nil {
			d.cache.Swap(nil).Unref()
		}
	}()
	var levels [][]pebble.SSTableInfo
	if !create { // opening flushes the WAL, which must keep to the segments already
		if levels, err = d.peekTables(); err != nil {
			return err
		}
	}
	table := d.space.tableBytes()
	d.segments = newSegments(2*uint64(table), stacksOf(levels))
	d.segments.state.groupBytes = d.opts.GroupBytes
	d.segments.state.survey(levels)

	o := pebbleOptions()
	o.ErrorIfNotExists = !create
	o.Experimental.SpanPolicyFunc = d.segments.spanPolicy
	o.LBaseMaxBytes = 8 * table
	for level := range o.TargetFileSizes {
		o.TargetFileSizes[level] = table
	}
	d.db, err = d.start(o)
	return err
}

func (d *disk) start(o *pebble.Options) (*pebble.DB, error) {
	o.FS = sharedFS{d.witness}
	o.Cache = d.cache.Load()
	o.MemTableSize = d.space.memTable
	o.Logger = pebbleLogger{d.opts.Logger, d.fence}
	o.EventListener = &pebble.EventListener{
		BackgroundError: d.trip,
		DataCorruption:  d.foundCorruption,
	}
	db, err := pebble.Open(d.opts.Dir, o)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damaged("%w from %s: %w", errMissingTable, d.opts.Dir, err)
	}
	if err != nil {
		return nil, damaged("%w", err) // the fence stops every I/O error, so the files are at fault
	}
	return db, nil
}

// pebbleOptions holds the choices that shape the files.
func pebbleOptions() *pebble.Options {
	o := &pebble.Options{
		FormatMajorVersion:    pebbleFormat,
		L0CompactionThreshold: 8,
		L0StopWritesThreshold: 64,
		MaxManifestFileSize:   8 << 20,
	}
	o.Levels[0] = pebble.LevelOptions{
		BlockSize:      8 << 10,
		IndexBlockSize: 8 << 10,
		FilterPolicy:   bloom.FilterPolicy(10),
		Compression:    func() *sstable.CompressionProfile { return sstable.NoCompression },
	}
	return o
}

func (d *disk) close() error {
	d.packs.close()
	if err := errors.Join(d.db.Close(), d.witness.sync()); err != nil {
		return err
	}
	d.cache.Swap(nil).Unref()
	return nil
}

// abandon trips the fence, unless it has tripped, and frees what can be freed.
// It waits for as long as a call is stuck in the kernel.
func (d *disk) abandon(cause error) {
	d.trip(cause)
	d.fs.release()
	if cache := d.cache.Load(); cache != nil {
		cache.Reserve(int(cache.MaxSize())) // evicts everything
	}
}

// stranded reports whether the fence has left Pebble running.
func (d *disk) stranded() bool { return d.cache.Load() != nil }

type pebbleLogger struct {
	log   *slog.Logger
	fence *fence
}

func (l pebbleLogger) Infof(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLogger) Errorf(format string, args ...any) {
	l.log.Error(fmt.Sprintf(format, args...))
}

// Fatalf must not return: a failed commit would read as a success.
func (l pebbleLogger) Fatalf(format string, args ...any) { l.fence.strand(fmt.Errorf(format, args...)) }
