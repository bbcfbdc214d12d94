package store

import (
	"bytes"
	"errors"
	"io"
	"net"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/busd/busd/store/storepb"
)

// The state is its own snapshot. raft is told where it stands, and never takes or
// restores one. When it asks to send one, the transport streams a copy, which the
// follower's keeper installs while that replica is closed.

const (
	copyPartBytes = 1 << 20
	// copyTimeout bounds the wait for each part, and for the follower's last word.
	copyTimeout = time.Minute
)

var errNoSnapshots = errors.New("raft neither takes nor restores a store's snapshots")

func (*fsm[R]) Snapshot() (raft.FSMSnapshot, error) { return nil, errNoSnapshots }
func (*fsm[R]) Restore(io.ReadCloser) error         { return errNoSnapshots }

type snapshots struct{ member *Member }

func (snapshots) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return nil, errNoSnapshots
}

func (s snapshots) List() ([]*raft.SnapshotMeta, error) {
	if applied := s.member.disk.readApplied(); applied.Index > 0 {
		return []*raft.SnapshotMeta{describeSnapshot(applied)}, nil
	}
	return nil, nil
}

func describeSnapshot(applied *storepb.Applied) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: "applied", Index: applied.Index, Term: applied.Term,
		Configuration: raft.DecodeConfiguration(applied.Configuration), ConfigurationIndex: applied.ConfigurationIndex,
	}
}

// A frozenState is the state as of one entry. It is not for reading as a stream.
type frozenState struct {
	io.Reader
	*pebble.Snapshot
	pinned  []*pack
	state   Reader
	applied *storepb.Applied
}

func (f *frozenState) Close() error {
	f.state.packs.unpin(f.pinned)
	return f.Snapshot.Close()
}

func (d *disk) freeze() *frozenState {
	frozen := &frozenState{applied: &storepb.Applied{}}
	frozen.Snapshot, frozen.pinned = d.packs.pin()
	frozen.state = d.reader(frozen.Snapshot)
	frozen.state.get(appliedKey, func(value []byte) { frozen.state.Decode(value, frozen.applied) })
	return frozen
}

func (s snapshots) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	frozen := s.member.disk.freeze()
	return describeSnapshot(frozen.applied), frozen, nil
}

// InstallSnapshot returns once the follower has the state on its disk.
func (t *transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	conn, err := t.dial(ReplicaID(id), CallCopy)
	for err != nil && t.pause(id, request.Term) && t.isLive(t.follower(id, request.Term)) {
		conn, err = t.dial(ReplicaID(id), CallCopy)
	}
	if err != nil {
		return err
	}
	defer conn.Close()
	t.note(id, request.Term, func(f *follower) { f.copying = request.LastLogIndex })
	defer t.note(id, request.Term, func(f *follower) { f.copying = 0 })
	if err := data.(*frozenState).send(conn); err != nil {
		t.member.disk.opts.Logger.Warn("could not copy the store to a replica", "cause", err)
		return err
	}
	t.note(id, request.Term, func(f *follower) { f.match = max(f.match, request.LastLogIndex) })
	response.Term, response.Success = request.Term, true
	return nil
}

// send first offers the position. The follower answers that, and then the last part, with a byte.
func (f *frozenState) send(conn net.Conn) (err error) {
	for part := range f.parts {
		var done bool
		if part.Applied != nil || part.Last {
			done, err = exchange(conn, part)
		} else {
			err = writePart(conn, part)
		}
		if done || err != nil {
			break
		}
	}
	return err
}

// parts yields the position, and then the records.
func (f *frozenState) parts(yield func(*storepb.CopyPart) bool) {
	applied := f.applied.CloneVT()
	applied.FirstIndex, applied.Marks, applied.Unmarked = applied.Index, nil, 0
	if !yield(&storepb.CopyPart{Applied: applied}) {
		return
	}
	part, size := &storepb.CopyPart{}, 0
	for key, value := range f.records {
		part.Keys, part.Values = append(part.Keys, bytes.Clone(key)), append(part.Values, bytes.Clone(value))
		if size += len(key) + len(value); size >= copyPartBytes {
			if !yield(part) {
				return
			}
			part, size = &storepb.CopyPart{}, 0
		}
	}
	part.Last = true
	yield(part)
}

// records yields the applied entry, the state, and the blobs of either.
func (f *frozenState) records(yield func(key, value []byte) bool) {
	entry, next := blobID(f.applied.Index, 0), blobID(f.applied.Index+1, 0)
	for _, span := range [][2][]byte{
		{entry.keyIn(logSpace), next.keyIn(logSpace)},
		{{stateSpace}, {stateSpace + 1}},
		{orphanKey(entry), orphanKey(next)},
	} {
		for key, value := range f.state.scan(span[0], span[1]) {
			if !yield(key, value) {
				return
			}
		}
	}
	for id, kept := range f.state.blobsBelow(next) {
		if id < entry && f.state.get(orphanKey(id), func([]byte) {}) {
			continue
		}
		var more bool
		give := func(blob []byte) { more = yield(blobKey(id), blob) }
		if kept.place == nil {
			give(kept.bytes)
		} else if !f.state.packs.lend(kept.place, 0, kept.place.Size, give) {
			f.state.Failf("blob %d was lost while it was being copied", id)
		}
		if !more {
			return
		}
	}
}

// A follower's answers.
const copyWanted, copyDone byte = 0, 1

func exchange(conn net.Conn, part *storepb.CopyPart) (done bool, _ error) {
	if err := writePart(conn, part); err != nil {
		return false, err
	}
	var answer [1]byte
	_, err := io.ReadFull(conn, answer[:])
	return answer[0] == copyDone, err
}

func writePart(conn net.Conn, part *storepb.CopyPart) error {
	if err := conn.SetDeadline(time.Now().Add(copyTimeout)); err != nil {
		return err
	}
	_, err := protodelim.MarshalTo(conn, part)
	return err
}
