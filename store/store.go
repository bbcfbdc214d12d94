package store

import (
	"errors"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/busd/busd/store/storepb"
)

// watchEvery bounds how far the synced witness lags, and how stale Room is.
const watchEvery = 250 * time.Millisecond

// A Store is an open replica that leads its group. It serves until it is closed
// or fenced, and is then done for good. R is the result of a command.
type Store[R any] struct {
	disk  *disk
	raft  *raft.Raft
	clock *storeClock
	term  uint64

	stop     chan struct{}
	watchers sync.WaitGroup
	inUse    sync.RWMutex // Pebble panics when it is used after Close
}

// Open opens a store that [Create] made, and returns once it has applied its whole log.
func Open[R any](opts Options, machine Machine[R]) (*Store[R], error) {
	s := newStore[R](opts)
	if err := s.open(machine); err != nil {
		s.disk.abandon(err)
		return nil, err
	}
	return s, nil
}

func newStore[R any](opts Options) *Store[R] {
	return &Store[R]{disk: newDisk(opts), stop: make(chan struct{})}
}

func (s *Store[R]) open(machine Machine[R]) error {
	d := s.disk
	return d.guard(func() {
		d.check(d.open())
		f, err := openFSM(d, machine)
		d.check(err)
		d.check(s.lead(f))
		s.clock = newStoreClock(d.opts.Clock, f.applied.Time)
		s.every(watchEvery, func() {
			d.space.measure()
			d.check(errors.Join(d.witness.checkPresent(), d.witness.sync(), d.space.keepBallast()))
		})
		s.every(reclaimEvery, d.reclaimer(&f.freed))
	})
}

// lead starts raft and waits until this replica leads with nothing left to apply.
func (s *Store[R]) lead(f *fsm[R]) (err error) {
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(s.disk.opts.Identity)
	config.Logger = hclog.NewNullLogger() // its errors reach us through the fence
	config.NoLegacyTelemetry = true
	config.BatchApplyCh = true
	// raft trims by count and far behind; the fsm does it instead.
	config.NoSnapshotRestoreOnStart = true
	config.SnapshotThreshold, config.TrailingLogs = math.MaxUint64, math.MaxUint64

	_, transport := raft.NewInmemTransport(raft.ServerAddress(config.LocalID))
	if s.raft, err = raft.NewRaft(config, f, f.log, f.log, f.snapshot(), transport); err != nil {
		return err
	}
	go func() {
		<-s.disk.ctx.Done()
		s.raft.Shutdown() // not waited for: a fence strands some of its goroutines
	}()

	// A shorter timeout makes a follower check it now, so a lone voter elects itself at once.
	reload := s.raft.ReloadableConfig()
	reload.HeartbeatTimeout--
	if err := s.raft.ReloadConfig(reload); err != nil {
		return err
	}
	select {
	case <-s.raft.LeaderCh():
	case <-s.disk.ctx.Done():
		return s.Err()
	}
	s.term = s.raft.CurrentTerm()
	return s.raft.Barrier(0).Error()
}

func (s *Store[R]) every(period time.Duration, step func()) {
	s.watchers.Go(func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for {
			select {
			case <-s.stop:
				return
			case <-ticker.C:
				if s.disk.guard(step) != nil {
					return
				}
			}
		}
	})
}

var errDeposed = errors.New("leadership changed")

// raft lets go of an entry once it is applied, and reads it from the log after that.
var entryBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Propose returns the command's result once it is on disk and applied. After an
// error the store is done, and the command may or may not take effect.
func (s *Store[R]) Propose(p *Proposal) (R, error) {
	var result R
	d := s.disk
	// With one replica, no other needs any of the log.
	buffer := entryBuffers.Get().(*[]byte)
	data := p.encode((*buffer)[:0], &storepb.Head{Time: s.Now(), Term: s.term, Floor: math.MaxUint64})
	err := d.guard(func() {
		future := s.raft.Apply(data, 0)
		d.check(future.Error())
		var valid bool
		if result, valid = future.Response().(R); !valid {
			d.check(errDeposed)
		}
		d.space.spend(len(data))
	})
	if err != nil {
		return *new(R), err
	}
	*buffer = data
	entryBuffers.Put(buffer)
	return result, nil
}

// View reads the applied state. After an error, read may still be running, so
// the caller must leave alone all that it touches.
func (s *Store[R]) View(read func(Reader)) error {
	return s.disk.guard(func() {
		s.inUse.RLock()
		defer s.inUse.RUnlock()
		s.disk.check(s.Err())
		read(s.disk.reader(s.disk.db))
	})
}

// Now is the store's time, in Unix microseconds.
func (s *Store[R]) Now() int64 { return s.clock.micros() }

// Term is the raft term in which this replica leads.
func (s *Store[R]) Term() uint64 { return s.term }

// Room is the state of the disk, a moment ago.
func (s *Store[R]) Room() Room { return s.disk.space.room() }

// Done is closed when the store has been fenced or closed.
func (s *Store[R]) Done() <-chan struct{} { return s.disk.ctx.Done() }

// Err says why the store is done; nil while it serves.
func (s *Store[R]) Err() error { return s.disk.err() }

// Close closes the store, once. It returns the fault that fenced it, if one did,
// and waits for as long as a call is stuck in the kernel.
func (s *Store[R]) Close() error {
	err := s.shut()
	s.disk.abandon(ErrClosed)
	return err
}

func (s *Store[R]) shut() error {
	close(s.stop)
	d := s.disk
	err := d.guard(func() {
		s.watchers.Wait()
		d.check(s.raft.Shutdown().Error())
		s.inUse.Lock()
		defer s.inUse.Unlock()
		d.check(d.close())
		d.trip(ErrClosed) // before a waiting View can look
	})
	if errors.Is(err, ErrClosed) {
		return nil
	}
	return err
}
