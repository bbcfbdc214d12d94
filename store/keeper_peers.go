package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
)

// What a keeper does for the rest of its replica's group.

// Accept returns what serves a call to a replica, or says why it cannot be taken.
// That closes the connection in the end, and may wait until then.
func (k *Keeper[R]) Accept(to ReplicaID, purpose Call) (serve func(net.Conn), _ error) {
	m := k.Status().Member
	switch {
	case m == nil || m.id != to || m.peers == nil:
		return nil, errors.New("that replica is not open")
	case purpose == CallCopy:
		return func(conn net.Conn) { k.takeCopy(m, conn) }, nil
	default:
		return m.peers.serve, nil
	}
}

func (k *Keeper[R]) takeCopy(m *Member, conn net.Conn) {
	defer conn.Close()
	offered, err := readOffer(conn)
	if err != nil || !k.switching.TryLock() { // the leader will try again
		return
	}
	defer k.switching.Unlock()
	if k.Status().Member != m {
		return
	}
	k.opts.Logger.Info("taking a copy of the leader's store")
	k.halt(Copying)
	defer k.enable()
	if err = k.checkReleased(); err == nil {
		err = offered.install(k.opts)
	}
	if err != nil {
		k.opts.Logger.Warn("could not take the copy", "cause", err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.cramped = errors.Is(err, ErrFull)
}

var errStillInUse = errors.New("a call to the disk has still not returned")

// checkReleased must be called while the keeper is halted.
func (k *Keeper[R]) checkReleased() error {
	ctx, cancel := context.WithTimeout(context.Background(), k.opts.StallTimeout)
	defer cancel()
	if !k.awaitRelease(ctx) {
		return errStillInUse
	}
	return nil
}

// alter closes the replica, and changes its files. The keeper is then disabled.
func (k *Keeper[R]) alter(change func(Options) error) error {
	k.switching.Lock()
	defer k.switching.Unlock()
	k.halt(Disabled)
	if err := k.checkReleased(); err != nil {
		return err
	}
	k.mu.Lock()
	k.status.Replica, k.cramped = "", false
	k.mu.Unlock()
	return change(k.opts)
}

// Found replaces the replica with the first of a new, empty group.
func (k *Keeper[R]) Found() error { return k.alter(Create) }

// Blank replaces the replica with an empty one under a new id, for a leader to add.
func (k *Keeper[R]) Blank() error {
	return k.alter(func(opts Options) error {
		if err := erase(opts); err != nil {
			return err
		}
		return createBlank(opts)
	})
}

// Erase removes the replica's files.
func (k *Keeper[R]) Erase() error { return k.alter(erase) }

// Secede salvages the replica, and makes it the only member of its group.
func (k *Keeper[R]) Secede(m Mending) error {
	return k.alter(func(opts Options) error {
		outcome, err := Secede(opts, k.machine).Salvage(m)
		if err == nil {
			opts.Logger.Warn("the store was recovered from this replica alone", "old files", outcome.Kept, "gaps", outcome.Gaps)
		}
		return err
	})
}

// erase leaves the directory, which may be a mount point, and what repairs have kept in it.
// It refuses another store's files.
func erase(opts Options) (err error) {
	if !exists(opts.FS, opts.Dir) {
		return nil
	}
	if w := (&witnessFS{FS: opts.FS, dir: opts.Dir}); w.read() == nil {
		if err := w.checkIdentity(opts.Identity); err != nil {
			return err
		}
	}
	for _, name := range []string{copyBuildingName, copyWholeName, copyMovingName, movingName, buildingName} {
		err = errors.Join(err, opts.FS.RemoveAll(opts.FS.PathJoin(opts.Dir, name)))
	}
	if err = errors.Join(err, removeFiles(opts.FS, opts.Dir), syncDir(opts.FS, opts.Dir)); err != nil {
		return fmt.Errorf("erasing %s: %w", opts.Dir, err)
	}
	return nil
}

// Cramped gives, for a replica that is stuck for lack of room, the size of its files and what else its disk has free.
func (k *Keeper[R]) Cramped() (size, free uint64) {
	k.mu.Lock()
	stuck := k.cramped || errors.Is(k.status.Fault, ErrFull)
	k.mu.Unlock()
	if !stuck {
		return 0, 0
	}
	fs, dir := k.opts.FS, k.opts.Dir
	names, _ := listFiles(fs, dir) // what cannot be measured counts as nothing
	for _, name := range names {
		if info, err := fs.Stat(fs.PathJoin(dir, name)); err == nil {
			size += uint64(info.Size())
		}
	}
	usage, _ := fs.GetDiskUsage(dir)
	return size, usage.AvailBytes
}

// HasFiles reports whether there is anything of a replica in the directory.
func (k *Keeper[R]) HasFiles() bool {
	fs, dir := k.opts.FS, k.opts.Dir
	names, _ := listFiles(fs, dir) // a directory that is missing has none
	return len(names) > 0 || slices.ContainsFunc([]string{copyWholeName, copyMovingName, movingName, buildingName}, func(name string) bool {
		return exists(fs, fs.PathJoin(dir, name))
	})
}
