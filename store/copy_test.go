package store

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/busd/busd/store/storepb"
)

func TestPowerLossDuringACopyLeavesTheOldReplicaOrTheNew(t *testing.T) {
	t.Parallel()
	var copying atomic.Bool
	var mu sync.Mutex
	var crashes []vfs.FS
	systems := threeDisks()
	systems[2] = crashing(vfs.NewCrashableMem(), 0, func(clone func() vfs.FS) {
		if copying.Load() {
			mu.Lock()
			defer mu.Unlock()
			crashes = append(crashes, clone())
		}
	})
	g := newGroup(t, 64<<10, systems...)
	away := g.replicas[2]
	g.steps(10, 8<<10)
	g.requireWhole(away)
	id := away.Status().Replica
	away.Disable()
	g.withLeader(func(s *Store[uint64]) bool { return s.ID() != id && !caughtUp(s, id) })
	g.steps(60, 8<<10)
	copying.Store(true)
	away.Enable()
	g.requireWhole(away)
	copying.Store(false)

	mu.Lock()
	defer mu.Unlock()
	newest := map[uint64]int{}
	for _, fs := range crashes {
		r := newReplica[uint64](testOptions(fs))
		require.NoError(t, r.open(ring))
		require.Equal(t, id, r.ID())
		found := items(t, r)
		require.Contains(t, [][]uint64{span(1, 10), span(51, 70)}, found)
		newest[found[len(found)-1]]++
		require.NoError(t, r.Close())
	}
	require.Len(t, newest, 2, "some crashes came before the copy was whole, and some after")
}

func TestLearnerHasNotCaughtUpUntilItsCopyIsWhole(t *testing.T) {
	t.Parallel()
	g := foundGroup(t, 64<<10, threeDisks()[:2]...)
	g.steps(60, 8<<10)
	leader, learner := g.roles() // a lone voter stays in office
	require.NoError(t, learner.Blank())
	learner.Enable()
	id := g.open(learner).ID()

	learner.switching.Lock() // so that it refuses each copy, and still answers heartbeats
	g.withLeader(func(s *Store[uint64]) bool { return s.SetRole(id, Learner) == nil })
	var seen Peer
	eventually(t, func() bool {
		seen = leader.office.Load().Peers()[1]
		return learner.copies.Load() > 1 && seen.Live
	}, "a copy fails")
	learner.switching.Unlock()
	require.False(t, seen.CaughtUp)
	g.withLeader(func(s *Store[uint64]) bool { return caughtUp(s, id) })
	g.requireWhole(learner)
}

func TestAnotherStoresFilesAreNotErased(t *testing.T) {
	t.Parallel()
	opts := testOptions(vfs.NewMem())
	require.NoError(t, Create(opts))
	opts.Identity = "another"
	k := NewKeeper(opts, newRing, nil)
	require.ErrorIs(t, k.Erase(), ErrForeign)
	require.ErrorIs(t, k.Blank(), ErrForeign)
	require.NoError(t, mustOpen(t, testOptions(opts.FS)).Close())
}

// replayedConn reads from a recording, and takes any answer.
type replayedConn struct {
	net.Conn
	recording io.Reader
}

func (c replayedConn) Read(p []byte) (int, error) { return c.recording.Read(p) }
func (replayedConn) SetDeadline(time.Time) error  { return nil }

func FuzzCopy(f *testing.F) {
	var seed bytes.Buffer
	for _, part := range []*storepb.CopyPart{{Applied: &storepb.Applied{Index: 1}}, {Keys: [][]byte{{stateSpace}}, Values: [][]byte{{2}}, Last: true}} {
		_, err := protodelim.MarshalTo(&seed, part)
		require.NoError(f, err)
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		o, err := readOffer(replayedConn{recording: bytes.NewReader(data)})
		for err == nil {
			require.NotZero(t, o.applied.Index)
			var part *storepb.CopyPart
			if part, err = o.next(); err == nil {
				require.Len(t, part.Values, len(part.Keys))
			}
		}
	})
}
