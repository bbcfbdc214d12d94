package store

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

// A group is the replicas of one ring, joined by pipes.
type group struct {
	t        *testing.T
	replicas []*groupReplica
	next     uint64

	mu    sync.Mutex
	cut   map[string]bool
	pipes map[net.Conn][2]string
}

type groupReplica struct {
	*Keeper[uint64]
	office atomic.Pointer[Store[uint64]]
	copies atomic.Int32
	// handing is held over a handover, so that the replica does not take office again meanwhile.
	handing sync.Mutex
}

func (r *groupReplica) awaitHandover() {
	r.handing.Lock()
	defer r.handing.Unlock()
}

// newGroup founds a group on the first file system, and adds a voter on each of the others.
func newGroup(t *testing.T, logBytes uint64, systems ...vfs.FS) *group {
	g := foundGroup(t, logBytes, systems...)
	for _, r := range g.replicas[1:] {
		g.renew(r)
	}
	return g
}

// foundGroup leaves all but the first file system empty.
func foundGroup(t *testing.T, logBytes uint64, systems ...vfs.FS) *group {
	g := &group{t: t, next: 1, cut: map[string]bool{}, pipes: map[net.Conn][2]string{}}
	for i, fs := range systems {
		opts, r := testOptions(fs), &groupReplica{}
		opts.Node, opts.LogBytes, opts.Dial = strconv.Itoa(i), logBytes, g.dialer(strconv.Itoa(i))
		r.Keeper = NewKeeper(opts, newRing, func(ctx context.Context, replica Replica[uint64]) error {
			for {
				s, err := replica.Lead(ctx)
				if err != nil {
					return err
				}
				r.office.Store(s)
				select {
				case <-s.Done():
				case <-ctx.Done():
				}
				r.awaitHandover()
			}
		})
		t.Cleanup(r.Disable)
		g.replicas = append(g.replicas, r)
	}
	require.NoError(t, g.replicas[0].Found())
	g.replicas[0].Enable()
	return g
}

func threeDisks() []vfs.FS { return []vfs.FS{vfs.NewMem(), vfs.NewMem(), vfs.NewMem()} }

func (g *group) dialer(from string) Dialer {
	return func(_ context.Context, to ReplicaID, purpose Call) (net.Conn, error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.cut[from] || g.cut[to.Node()] {
			return nil, errors.New("cut off")
		}
		index, _ := strconv.Atoi(to.Node())
		serve, err := g.replicas[index].Accept(to, purpose)
		if err != nil {
			return nil, err
		}
		if purpose == CallCopy {
			g.replicas[index].copies.Add(1)
		}
		near, far := net.Pipe()
		g.pipes[near] = [2]string{from, to.Node()}
		go serve(far)
		return near, nil
	}
}

func (g *group) setCut(r *groupReplica, cut bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cut[r.opts.Node] = cut
	for pipe, ends := range g.pipes {
		if cut && slices.Contains(ends[:], r.opts.Node) {
			_ = pipe.Close()
		}
	}
}

// renew gives a node a blank replica, and makes that a voter in place of its last.
func (g *group) renew(r *groupReplica) {
	id := g.enlist(r)
	g.withLeader(func(s *Store[uint64]) bool { return caughtUp(s, id) && s.SetRole(id, Voter) == nil })
}

// enlist gives a node a blank replica, and makes that a learner in place of its last.
func (g *group) enlist(r *groupReplica) ReplicaID {
	old := r.Status().Replica
	require.NoError(g.t, r.Blank())
	r.Enable()
	id := g.open(r).ID()
	if old != "" {
		g.withLeader(func(s *Store[uint64]) bool { return s.SetRole(old, Outsider) == nil })
	}
	g.withLeader(func(s *Store[uint64]) bool { return s.SetRole(id, Learner) == nil })
	return id
}

func caughtUp(s *Store[uint64], id ReplicaID) bool {
	return slices.ContainsFunc(s.Peers(), func(p Peer) bool { return p.ID == id && p.CaughtUp })
}

func (g *group) open(r *groupReplica) (m *Member) {
	eventually(g.t, func() bool { m = r.Status().Member; return m != nil && m.Err() == nil }, "the replica opens")
	return m
}

func (g *group) withLeader(succeeds func(*Store[uint64]) bool) (leader *groupReplica) {
	g.t.Helper()
	eventually(g.t, func() bool {
		for _, leader = range g.replicas {
			if s := leader.office.Load(); s != nil && s.Err() == nil && s.Confirmed() {
				return succeeds(s)
			}
		}
		return false
	}, "a leader does it")
	return leader
}

// roles returns the leader and a follower.
func (g *group) roles() (leader, follower *groupReplica) {
	leader = g.withLeader(func(*Store[uint64]) bool { return true })
	return leader, g.replicas[(slices.Index(g.replicas, leader)+1)%len(g.replicas)]
}

// ringSize is how many items the steps leave.
const ringSize = 20

func (g *group) steps(count, size int) {
	g.t.Helper()
	for range count {
		g.withLeader(func(s *Store[uint64]) bool {
			_, err := s.Propose(step(g.next, g.next-min(g.next, ringSize-1), size))
			return err == nil
		})
		g.next++
	}
}

// requireWhole waits until a replica has every step, and nothing else.
func (g *group) requireWhole(r *groupReplica) {
	g.t.Helper()
	g.withLeader(func(s *Store[uint64]) bool {
		m := r.Status().Member
		return m != nil && m.Applied() >= s.Applied()
	})
	require.Equal(g.t, span(g.next-min(g.next-1, ringSize), g.next-1), items(g.t, g.open(r)))
}

func TestGroupSurvivesTheLossOfEachReplica(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 0, threeDisks()...)
	for _, r := range g.replicas {
		g.steps(10, 1000)
		r.copies.Store(0)
		r.Disable()
		g.steps(30, 1000)
		r.Enable()
		g.requireWhole(r)
		require.Zero(t, r.copies.Load(), "the log was kept for it")
	}
	for _, r := range g.replicas {
		eventually(t, func() bool {
			entries, blobs, orphans := stored(t, g.open(r))
			return entries <= 2 && blobs == ringSize && orphans == 0
		}, "an idle group lets go of its log")
	}
}

func TestLogIsBoundedAndAnAbsentReplicaGetsACopy(t *testing.T) {
	t.Parallel()
	const logBytes, size = 256 << 10, 8 << 10
	g := newGroup(t, logBytes, threeDisks()...)
	leader, away := g.roles()
	id := away.Status().Replica
	away.Disable()
	away.copies.Store(0)
	g.withLeader(func(s *Store[uint64]) bool { return !caughtUp(s, id) })
	g.steps(200, size)
	_, blobs, _ := stored(t, g.open(leader))
	require.Less(t, blobs, logBytes/size+ringSize)

	away.Enable()
	g.steps(20, size)
	g.requireWhole(away)
	require.NotZero(t, away.copies.Load())
	require.Equal(t, id, away.Status().Replica)
	eventually(t, func() bool { _, blobs, _ := stored(t, g.open(away)); return blobs == ringSize }, "the copy has no stray blobs")

	leader.Disable()
	g.steps(5, size)
	g.requireWhole(away)
}

func TestBlankReplicaIsNotItsFormerSelf(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 0, threeDisks()...)
	g.steps(30, 1000)
	_, wiped := g.roles()
	old := wiped.Status().Replica
	g.renew(wiped)
	g.requireWhole(wiped)
	_, err := wiped.Accept(old, CallRaft)
	require.Error(t, err)
}

func TestCutOffLeaderLosesItsLeaseAndItsEntry(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 0, threeDisks()...)
	g.steps(5, 100)
	old, _ := g.roles()
	office := old.office.Load()
	g.setCut(old, true)
	_, err := office.Propose(step(1000, 0, 100))
	require.ErrorIs(t, err, ErrDeposed)
	require.False(t, office.Confirmed())

	g.steps(5, 100)
	g.setCut(old, false)
	g.requireWhole(old)
}

func TestNoteReachesOnlyTheNextLeader(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 0, threeDisks()...)
	// On a slow machine an election can come just before the handover, or just after it.
	var next *groupReplica
	var inherited []byte
	for tries := 0; len(inherited) == 0 && tries < 5; tries++ {
		leader, heir := g.roles()
		leader.handing.Lock()
		_ = leader.office.Load().HandOver(heir.Status().Replica, []byte("note")) // another may win
		leader.handing.Unlock()
		next = g.withLeader(func(s *Store[uint64]) bool { inherited = s.Inherited; return true })
	}
	require.Equal(t, "note", string(inherited))

	next.Disable()
	last, _ := g.roles()
	require.Empty(t, last.office.Load().Inherited)
}

func TestSecededReplicaServesAlone(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 0, threeDisks()...)
	g.steps(10, 100)
	survivor, _ := g.roles()
	for _, r := range g.replicas {
		r.Disable()
	}
	require.NoError(t, survivor.Secede(Mending{Finish: func(m *Mender) {
		for _, value := range m.Scan(itemKey(0), []byte{0xff}) {
			m.Claim(decodeItem(m.Reader, value))
		}
	}}))
	survivor.Enable()
	g.steps(5, 100)
	g.requireWhole(survivor)
}
