package store

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/busd/busd/internal/bell"
)

const (
	// watchEvery bounds how far the synced witness lags, and how stale Room is.
	watchEvery = 250 * time.Millisecond
	// maxAppendEntries bounds the memory of a follower's catching up, since raft counts no bytes.
	maxAppendEntries = 16
)

// A Member is an open replica of any machine. It takes part in its group until it
// is closed or fenced, and is then done for good.
type Member struct {
	disk  *disk
	id    ReplicaID
	log   *raftLog
	raft  *raft.Raft
	peers *transport // nil without [Options.Dial]

	elected chan struct{}
	office  atomic.Pointer[Office]

	// running ends when closing begins, or at the fence.
	running  context.Context
	stop     context.CancelCauseFunc
	watchers sync.WaitGroup
	inUse    sync.RWMutex // Pebble panics when it is used after Close
}

// A Replica is a member whose commands have results of type R.
type Replica[R any] struct{ *Member }

func newReplica[R any](opts Options) Replica[R] {
	m := &Member{disk: newDisk(opts), elected: make(chan struct{}, 1)}
	m.running, m.stop = context.WithCancelCause(m.disk.ctx)
	return Replica[R]{m}
}

// Open opens a store that has one replica, and returns once that has applied its whole log.
func Open[R any](opts Options, machine Machine[R]) (s *Store[R], _ error) {
	r := newReplica[R](opts)
	err := r.open(machine)
	if err == nil {
		s, err = r.Lead(context.Background())
	}
	if err != nil {
		r.disk.abandon(err)
	}
	return s, err
}

func (r Replica[R]) open(machine Machine[R]) error {
	d := r.disk
	return d.guard(func() {
		d.check(checkFormat(d.fs, d.opts.Dir))
		d.check(finishInstall(d.fs, d.opts.Dir))
		d.check(d.open())
		f, err := openFSM(d, machine)
		d.check(err)
		id, _ := f.log.Get(replicaIDName) // it returns no error
		r.id, r.log = ReplicaID(id), f.log
		d.check(r.join(f))
		r.watchers.Go(func() { _ = d.guard(func() { d.check(d.checkPacks(d.unchecked)) }) }) // the fence has any fault
		r.every(watchEvery, func() {
			d.space.measure()
			d.check(errors.Join(d.witness.checkPresent(), d.witness.sync(), d.space.keepBallast()))
		})
		r.every(reclaimEvery, d.reclaimer(&f.freed))
	})
}

// join starts raft.
func (m *Member) join(f raft.FSM) (err error) {
	timeout, news := m.disk.opts.ElectionTimeout, make(chan bool, 1)
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(m.id)
	config.Logger = hclog.NewNullLogger() // its errors reach us through the fence
	config.NoLegacyTelemetry = true
	config.BatchApplyCh, config.NotifyCh, config.MaxAppendEntries = true, news, maxAppendEntries
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = timeout, timeout, timeout-1
	config.CommitTimeout = timeout / 2
	config.ShutdownOnRemove = false
	// raft trims by count and far behind; the fsm does it instead.
	config.NoSnapshotRestoreOnStart = true
	config.SnapshotThreshold, config.TrailingLogs = math.MaxUint64, math.MaxUint64

	var network raft.Transport
	if m.disk.opts.Dial == nil {
		_, network = raft.NewInmemTransport(raft.ServerAddress(m.id))
	} else {
		m.peers = newTransport(m)
		network = m.peers
	}
	if m.raft, err = raft.NewRaft(config, f, m.log, m.log, snapshots{m}, network); err != nil {
		return err
	}
	m.watchers.Go(m.watchLeader)
	go m.watchElections(news)
	return nil
}

func (m *Member) watchElections(news <-chan bool) {
	for {
		select {
		case <-news:
			if o := m.office.Load(); o != nil && !m.leads(o.term) {
				o.end(ErrDeposed)
			}
			bell.Ring(m.elected)
		case <-m.Done():
			m.raft.Shutdown() // not waited for: a fence strands some of its goroutines
			return
		}
	}
}

func (m *Member) leads(term uint64) bool {
	return m.raft.State() == raft.Leader && m.raft.CurrentTerm() == term
}

// watchLeader has a follower notice its leader's silence on time, where raft could
// take three timeouts; and so a lone voter elects itself at once. Each waits a
// little longer than the one before it, so that they do not split the vote.
func (m *Member) watchLeader() {
	timeout := m.disk.opts.ElectionTimeout
	for {
		rank := slices.IndexFunc(m.servers(), func(s raft.Server) bool { return ReplicaID(s.ID) == m.id })
		heard := m.raft.LastContact()
		if heard.IsZero() && m.peers != nil && len(m.Voters()) > 1 { // as in outwaitLease
			heard = m.peers.opened
		}
		wait := time.Until(heard.Add(timeout + time.Duration(rank)*timeout/10))
		if wait <= 0 {
			if wait = timeout; m.raft.State() == raft.Follower {
				m.checkLeader()
			}
		}
		select {
		case <-time.After(wait):
		case <-m.running.Done():
			return
		}
	}
}

// checkLeader relies on raft's looking at its timer whenever the timeout is shortened.
func (m *Member) checkLeader() {
	usual := m.raft.ReloadableConfig()
	shorter := usual
	shorter.HeartbeatTimeout--
	m.disk.check(errors.Join(m.raft.ReloadConfig(shorter), m.raft.ReloadConfig(usual)))
}

func (m *Member) servers() []raft.Server { return m.raft.GetConfiguration().Configuration().Servers }

func (m *Member) every(period time.Duration, step func()) {
	m.watchers.Go(func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for {
			select {
			case <-m.running.Done():
				return
			case <-ticker.C:
				if m.disk.guard(step) != nil {
					return
				}
			}
		}
	})
}

// View reads the applied state. After an error, read may still be running, so
// the caller must leave alone all that it touches.
func (m *Member) View(read func(Reader)) error {
	return m.use(func() { read(m.disk.reader(m.disk.db)) })
}

// use keeps the database open while fn runs.
func (m *Member) use(fn func()) error {
	return m.disk.guard(func() {
		m.inUse.RLock()
		defer m.inUse.RUnlock()
		m.disk.check(m.Err())
		fn()
	})
}

// ID is the replica's id.
func (m *Member) ID() ReplicaID { return m.id }

// A Position says how far a replica's log reaches. Of two, the one with the later
// term, or else the higher index, has all that the other has committed.
type Position struct{ Term, Index uint64 }

// Last is the position of the last entry.
func (m *Member) Last() (Position, error) {
	var last Position
	if err := m.use(func() {
		last.Index = m.log.last.Load()
		last.Term = m.log.term(last.Index)
	}); err != nil {
		return Position{}, err
	}
	return last, nil
}

// Applied is the index of the last command that was applied.
func (m *Member) Applied() uint64 { return m.log.applied.Load() }

// First is the index of the oldest entry that has not been trimmed.
func (m *Member) First() uint64 { return m.log.first.Load() }

// Voters lists the group's voters, as this replica last heard of them.
func (m *Member) Voters() (voters []ReplicaID) {
	for _, server := range m.servers() {
		if server.Suffrage == raft.Voter {
			voters = append(voters, ReplicaID(server.ID))
		}
	}
	return voters
}

// Room is the state of the disk, a moment ago.
func (m *Member) Room() Room { return m.disk.space.room() }

// Done is closed when the replica has been fenced or closed.
func (m *Member) Done() <-chan struct{} { return m.disk.ctx.Done() }

// Err says why the replica is done; nil while it is open.
func (m *Member) Err() error { return m.disk.err() }

// Close closes the replica, once. It returns the fault that fenced it, if one did,
// and waits for as long as a call is stuck in the kernel.
func (m *Member) Close() error {
	err := m.shut()
	m.disk.abandon(ErrClosed)
	return err
}

func (m *Member) shut() error {
	m.stop(ErrClosed)
	d := m.disk
	err := d.guard(func() {
		m.watchers.Wait()
		d.check(m.raft.Shutdown().Error())
		m.log.retire()
		m.inUse.Lock()
		defer m.inUse.Unlock()
		d.check(d.close())
		d.trip(ErrClosed) // before a waiting View can look
	})
	if errors.Is(err, ErrClosed) {
		return nil
	}
	return err
}
