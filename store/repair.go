package store

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A repair moves the damaged files into a subdirectory, and builds a new store in
// their place. The subdirectory's name says how far it has come. Under the first
// two names the store does not open, and the next repair starts over from them.
const (
	movingName   = "repair-moving"
	buildingName = "repair-building"
	keptPattern  = "damaged-%d"
)

// ErrWhole refuses the repair of a store that needs none.
var ErrWhole = errors.New("it is whole, and needs no repair")

// A Wreck is a store that has been found damaged. Nothing else may have it open.
type Wreck[R any] struct {
	// Damage is the first that was found.
	Damage error

	opts    Options
	machine func() Machine[R]
}

// Inspect reads all of a store, and returns an error unless it is damaged.
func Inspect[R any](opts Options, machine func() Machine[R]) (*Wreck[R], error) {
	s, err := Open(opts, machine())
	if err == nil {
		_ = s.disk.guard(func() { s.disk.check(s.disk.checkFiles(s.disk.packs.list(), math.MaxUint64)) }) // Close returns the fault
		err = s.Close()
	}
	switch {
	case err == nil:
		return nil, ErrWhole
	case errors.Is(err, ErrDamaged):
		return &Wreck[R]{Damage: err, opts: opts, machine: machine}, nil
	case errors.Is(err, ErrFormat):
		return nil, err
	default:
		return nil, fmt.Errorf("its files may be whole, but it cannot be checked until this is put right: %w", err)
	}
}

// Secede returns a closed replica as a wreck, damaged or not. Repairing it makes
// it the only member of its group, for when the majority is lost for good.
func Secede[R any](opts Options, machine func() Machine[R]) *Wreck[R] {
	return &Wreck[R]{opts: opts, machine: machine}
}

// An Outcome says what a repair did.
type Outcome struct {
	// Kept is the directory that now holds the damaged files.
	Kept string
	// Gaps describe, for people, the writes that could not be read or replayed.
	Gaps []string
}

// Mending is a machine's part in a repair. Either step may be nil.
type Mending struct {
	// BeforeReplay is called if the state is known to have gaps, before the rest of the log is applied to it.
	BeforeReplay func(*Mender)
	// Finish puts the state in order. It may be any mix of old and new records.
	Finish func(*Mender)
}

// Discard replaces the store with one that holds only what the mending writes.
func (w *Wreck[R]) Discard(m Mending) (Outcome, error) {
	return w.replace(m.Finish, func(*disk, string) []string { return nil })
}

// Salvage replaces the store with one that holds all that can still be read of it.
func (w *Wreck[R]) Salvage(m Mending) (Outcome, error) {
	if errors.Is(w.Damage, ErrForeign) {
		return Outcome{}, fmt.Errorf("%w; put each store's files in its own directory", w.Damage)
	}
	return w.replace(m.Finish, func(d *disk, from string) []string {
		gaps := d.gather(from)
		if errors.Is(w.Damage, errMissingTable) {
			gaps = append(gaps, "at least one table is missing, with all that was in it")
		}
		if len(gaps) > 0 {
			d.lend(m.BeforeReplay)
		}
		return append(gaps, replay(d, w.machine())...)
	})
}

func (w *Wreck[R]) replace(mend func(*Mender), fill func(d *disk, from string) (gaps []string)) (Outcome, error) {
	d := newDisk(w.opts)
	dir := d.opts.Dir
	building := d.fs.PathJoin(dir, buildingName)
	var outcome Outcome
	err := d.guard(func() {
		if !exists(d.fs, building) {
			d.check(finishInstall(d.fs, dir))
			d.setAside(building)
		}
		d.check(d.fs.RemoveAll(d.fs.PathJoin(dir, unfinishedName)))
		d.check(d.create())
		outcome.Gaps = fill(d, building)
		d.mend(mend)
		d.check(d.close())
		for n := 1; outcome.Kept == "" || exists(d.fs, outcome.Kept); n++ {
			outcome.Kept = d.fs.PathJoin(dir, fmt.Sprintf(keptPattern, n))
		}
		d.check(d.fs.Rename(building, outcome.Kept))
		d.check(syncDir(d.fs, dir))
	})
	d.abandon(ErrClosed)
	if err == nil {
		return outcome, nil
	}
	if base := d.opts.FS; exists(base, building) { // a half-built store may be what filled the disk
		err = errors.Join(err, removeFiles(base, dir), base.RemoveAll(base.PathJoin(dir, scratchName)))
	}
	return Outcome{}, fmt.Errorf("the damaged files are still under %s, and the repair can be run again: %w", dir, err)
}

func (d *disk) setAside(to string) {
	dir := d.opts.Dir
	moving := d.fs.PathJoin(dir, movingName)
	d.check(MakeDir(d.fs, moving))
	d.check(moveFiles(d.fs, dir, moving))
	d.check(d.fs.Rename(moving, to))
	d.check(syncDir(d.fs, dir))
}

func checkNoRepair(fs vfs.FS, dir string) error {
	if Unfinished(Options{FS: fs, Dir: dir}) {
		return damaged("the making or erasing of %s was not finished", dir)
	}
	if slices.ContainsFunc([]string{movingName, buildingName}, func(name string) bool { return exists(fs, fs.PathJoin(dir, name)) }) {
		return damaged("a repair of %s was not finished", dir)
	}
	return nil
}
