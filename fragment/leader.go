package fragment

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// Hooks are how a leader reports. They must not block.
type Hooks struct {
	// Announce says that a list has messages ready.
	Announce func(ID, List)
	// Committed reports one log entry.
	Committed func(bytes int, took time.Duration)
}

// A Leader serves the fragments of one store for as long as that stays open.
type Leader struct {
	store *Store
	hooks Hooks
	queue *commitQueue
	locks *lockHistory
	// due is a time before which no fragment has anything to do; 0 for never.
	due   atomic.Int64
	bytes atomic.Int64

	settling sync.RWMutex

	mu        sync.RWMutex
	fragments map[ID]*fragment
}

// fragment is the leader's view of one fragment.
type fragment struct {
	id ID

	mu     sync.Mutex
	entity *catalogpb.Entity
	lists  map[List]*list
	bytes  int64
	// timerDue and lockDue are the earliest that a timer fires and a lock expires.
	timerDue, lockDue int64
	sweeping          bool
}

// NewLeader reads the store's directory. The leader works once it is Run.
func NewLeader(s *Store, hooks Hooks) (*Leader, error) {
	var directories map[ID]*directory
	err := s.View(func(r store.Reader) {
		directories = readDirectories(r, []byte{directorySpace}, []byte{directorySpace + 1})
	})
	if err != nil {
		return nil, err
	}
	l := &Leader{store: s, hooks: hooks, queue: newCommitQueue(), locks: newLockHistory(), fragments: map[ID]*fragment{}}
	for id, d := range directories {
		result := &Result{entity: d.entity, nextDue: d.header.NextDue}
		for list, tally := range d.tallies {
			result.tallies = append(result.tallies, listTally{list, tally.Messages, tally.Bytes})
		}
		l.absorb(&request{cmd: command(id)}, result)
	}
	return l, nil
}

// Run commits requests until the store is done, or ctx has ended and the
// requests already taken have been answered.
func (l *Leader) Run(ctx context.Context, clock clockwork.Clock) error {
	ctx, stop := context.WithCancel(ctx)
	var timers sync.WaitGroup
	ticker := clock.NewTicker(tickEvery)
	timers.Go(func() {
		defer l.queue.close()
		defer ticker.Stop()
		for {
			select {
			case <-ticker.Chan():
				l.tick()
			case <-ctx.Done():
				return
			case <-l.store.Done():
				return
			}
		}
	})
	l.commitLoop()
	stop()
	timers.Wait()
	return l.store.Err()
}

func command(id ID) *pb.Command { return &pb.Command{Entity: id.Entity, Fragment: id.Index} }

var errStopped = api.ErrStoreUnavailable.Withf("its store has stopped")

func (l *Leader) lookup(id ID) *fragment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.fragments[id]
}

// acquire returns a fragment with its mutex held.
func (l *Leader) acquire(id ID) (*fragment, *api.Error) {
	f := l.lookup(id)
	if f == nil {
		return nil, errDeleted
	}
	f.mu.Lock()
	if f.entity.Deleted {
		f.mu.Unlock()
		return nil, errDeleted
	}
	return f, nil
}

func (l *Leader) all() []*fragment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	all := make([]*fragment, 0, len(l.fragments))
	for _, f := range l.fragments {
		all = append(all, f)
	}
	return all
}

// absorb brings the leader's view up to an applied command.
func (l *Leader) absorb(r *request, result *Result) {
	id := ID{r.cmd.Entity, r.cmd.Fragment}
	f := l.lookup(id)
	switch {
	case result.entity == nil && f == nil:
		return
	case result.entity == nil:
		l.mu.Lock()
		delete(l.fragments, id)
		l.mu.Unlock()
		l.bytes.Add(-f.bytes)
		return
	case f == nil:
		f = &fragment{id: id, entity: result.entity, lists: map[List]*list{}}
		l.mu.Lock()
		l.fragments[id] = f
		l.mu.Unlock()
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.entity, f.timerDue = result.entity, result.nextDue
	if f.entity.Deleted {
		clear(f.lists)
	}
	for _, counter := range r.unlock {
		delete(f.list(r.list).locks, counter)
	}
	for _, tally := range result.tallies {
		list := f.list(tally.list)
		grown := int64(tally.bytes) - list.bytes
		list.messages, list.bytes = int(tally.messages), int64(tally.bytes)
		f.bytes += grown
		l.bytes.Add(grown)
	}
	for _, arrived := range result.arrivals {
		list := f.list(arrived.list)
		for position := range members(arrived.mask) {
			list.offer(message{arrived.run, position})
		}
		l.hooks.Announce(id, arrived.list)
	}
	if r.cmd.GetSweep() != nil {
		f.sweeping = false
		l.sweepIfDue(f, l.store.Now())
	}
	l.wakeAt(f.timerDue)
}

func (f *fragment) list(name List) *list {
	if f.lists[name] == nil {
		f.lists[name] = &list{}
	}
	return f.lists[name]
}

// Configure brings fragments up to the versions of their entities given, creating
// or dropping them as need be.
func (l *Leader) Configure(entities map[ID]*catalogpb.Entity) error {
	var requests []*request
	var pending sync.WaitGroup
	var failure atomic.Pointer[api.Error]
	for id, entity := range entities {
		if l.version(id) >= entity.Version {
			continue
		}
		cmd := command(id)
		cmd.Kind = &pb.Command_Configure{Configure: entity}
		pending.Add(1)
		requests = append(requests, &request{cmd: cmd, done: func(result *Result) {
			failure.CompareAndSwap(nil, result.err)
			pending.Done()
		}})
	}
	l.queue.push(requests...)
	pending.Wait()
	if err := failure.Load(); err != nil {
		return err
	}
	return nil
}

func (l *Leader) version(id ID) uint64 {
	f := l.lookup(id)
	if f == nil {
		return 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.entity.Version
}

// Entities returns the definition that each fragment here has of its entity.
func (l *Leader) Entities() map[ID]*catalogpb.Entity {
	entities := map[ID]*catalogpb.Entity{}
	for _, f := range l.all() {
		f.mu.Lock()
		entities[f.id] = f.entity
		f.mu.Unlock()
	}
	return entities
}

// Counts sums a fragment's messages.
func (l *Leader) Counts(id ID) *api.Counts {
	f, err := l.acquire(id)
	if err != nil {
		return &api.Counts{}
	}
	defer f.mu.Unlock()
	main := f.list(Main)
	return &api.Counts{
		Active:     uint64(max(main.ready(), 0)),
		Locked:     uint64(len(main.locks)),
		DeadLetter: uint64(f.list(DeadLetters).messages),
		Bytes:      uint64(f.bytes),
	}
}

// Bytes is the size of all the messages in the store.
func (l *Leader) Bytes() uint64 { return uint64(l.bytes.Load()) }
