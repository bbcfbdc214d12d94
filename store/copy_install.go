package store

import (
	"bufio"
	"bytes"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/busd/busd/store/storepb"
)

// A copy is built as a whole store in a subdirectory, whose name says how far it
// has come. Under the first name it is thrown away after a crash. Under the others
// the next opening goes on: it removes the old files, and then moves the new ones up.
const (
	copyBuildingName = "copy-building"
	copyWholeName    = "copy-whole"
	copyMovingName   = "copy-moving"
)

// MaxPartBytes bounds an encoded part of a copy, and leaves room for the largest record.
const MaxPartBytes = 64 << 20

// An offer is a copy that a leader is ready to send.
type offer struct {
	conn    net.Conn
	parts   *bufio.Reader
	applied *storepb.Applied
}

var errMalformedCopy = errors.New("malformed copy")

func readOffer(conn net.Conn) (*offer, error) {
	o := &offer{conn: conn, parts: bufio.NewReader(conn)}
	first, err := o.next()
	if err == nil && first.GetApplied().GetIndex() == 0 {
		err = errMalformedCopy
	}
	o.applied = first.GetApplied()
	return o, err
}

func (o *offer) next() (*storepb.CopyPart, error) {
	if err := o.conn.SetDeadline(time.Now().Add(copyTimeout)); err != nil {
		return nil, err
	}
	part := &storepb.CopyPart{}
	if err := (protodelim.UnmarshalOptions{MaxSize: MaxPartBytes}).UnmarshalFrom(o.parts, part); err != nil {
		return nil, err
	}
	return part, checkPart(part)
}

func checkPart(part *storepb.CopyPart) error {
	if len(part.Keys) != len(part.Values) || slices.ContainsFunc(part.Keys, func(key []byte) bool { return !isCopied(key) }) {
		return errMalformedCopy
	}
	return nil
}

// isCopied reports whether a key is one that a copy can have.
func isCopied(key []byte) bool {
	return len(key) > 0 && key[0] == stateSpace || len(key) == len(blobKey(0)) && logSpace <= key[0] && key[0] <= blobSpace
}

func (o *offer) answer(answer byte) error {
	_, err := o.conn.Write([]byte{answer})
	return err
}

// install replaces a closed replica's state and log with the copy, and keeps its id
// and vote. A log that has the copy's entry may hold more that was promised to a
// leader, and stays; any other has nothing committed that the copy lacks.
func (o *offer) install(opts Options) error {
	var local []write
	var current bool
	old := newDisk(opts)
	err := old.guard(func() {
		old.check(old.open())
		current = old.readApplied().Index >= o.applied.Index || (&raftLog{disk: old}).term(o.applied.Index) == o.applied.Term
		for key, value := range old.reader(old.db).scan([]byte{voteSpace}, []byte{voteSpace + 1}) {
			local = append(local, write{key: bytes.Clone(key), value: bytes.Clone(value)})
		}
		old.check(old.close())
	})
	if old.abandon(ErrClosed); err == nil && !current {
		err = o.build(opts, local)
	}
	if err != nil {
		return err
	}
	return o.answer(copyDone)
}

func (o *offer) build(opts Options, local []write) error {
	fs, dir := opts.FS, opts.Dir
	opts.Dir = fs.PathJoin(dir, copyBuildingName)
	var broken error // not a fault of the disk, which would strand the database
	err := build(opts, func(d *disk, last *pebble.Batch) {
		broken = o.receive(d)
		for _, w := range local {
			d.check(last.Set(w.key, w.value, nil))
		}
		d.put(last, appliedKey, o.applied)
	})
	if err == nil {
		err = broken
	}
	if err != nil {
		return errors.Join(err, fs.RemoveAll(opts.Dir))
	}
	return renameDurably(fs, dir, copyBuildingName, copyWholeName)
}

func (o *offer) receive(d *disk) error {
	if err := o.answer(copyWanted); err != nil {
		return err
	}
	return d.takeParts(o.next)
}

// takeParts writes the records of a copy, up to its last part.
func (d *disk) takeParts(next func() (*storepb.CopyPart, error)) error {
	for {
		part, err := next()
		if err != nil {
			return err
		}
		if room := d.space.room(); room.Free < room.Reserve/2 {
			return ErrFull
		}
		b := d.db.NewBatch()
		for i, key := range part.Keys {
			if key[0] == blobSpace {
				d.segments.add(blobOfKey(key), len(part.Values[i]))
			}
			d.check(b.Set(key, part.Values[i], nil))
		}
		d.space.spend(b.Len())
		if d.commit(b, pebble.NoSync); part.Last {
			return nil
		}
	}
}

// finishInstall puts a whole copy in the place of the replica's files, if there is one.
func finishInstall(fs vfs.FS, dir string) error {
	if building := fs.PathJoin(dir, copyBuildingName); exists(fs, building) {
		if err := fs.RemoveAll(building); err != nil {
			return err
		}
	}
	if exists(fs, fs.PathJoin(dir, copyWholeName)) {
		if err := errors.Join(removeFiles(fs, dir), syncDir(fs, dir)); err != nil {
			return err
		}
		if err := renameDurably(fs, dir, copyWholeName, copyMovingName); err != nil {
			return err
		}
	}
	moving := fs.PathJoin(dir, copyMovingName)
	if !exists(fs, moving) {
		return nil
	}
	if err := moveFiles(fs, moving, dir); err != nil {
		return err
	}
	return errors.Join(fs.RemoveAll(moving), syncDir(fs, dir))
}
