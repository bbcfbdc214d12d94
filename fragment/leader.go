package fragment

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/meter"
	"github.com/busd/busd/store"
)

// Hooks are how a leader reports. They must not block.
type Hooks struct {
	// Announce says that a list has messages ready; or, if it has sessions, that
	// one of those may be waiting for a receiver.
	Announce func(ID, List)
	// Committed reports one log entry.
	Committed func(bytes int, took time.Duration)
	// RuleErrors reports rules that failed on messages.
	RuleErrors func(int)
	// Flowed reports what has happened to a consumer's messages.
	Flowed func(_ ID, consumer uint64, _ meter.Counts)
}

// A Leader serves the fragments of one store for as long as its office lasts.
type Leader struct {
	store *Store
	hooks Hooks
	queue *commitQueue
	locks *lockHistory
	room  lockRoom
	// term is the one that tokens name: the office's own, unless it inherited locks.
	term   uint64
	began  int64
	frozen atomic.Bool
	agenda agenda
	bytes  atomic.Int64
	// Timers wait until configured, since the stored definitions may be out of date or, after a repair, stand-ins.
	configured atomic.Bool

	settling   sync.RWMutex
	committing sync.Mutex
	redriving  redriveTurns

	mu        sync.RWMutex
	fragments map[ID]*fragment
}

// NewLeader reads the store's directory. The leader works once it is Run, and
// its timers fire once Configure has been called.
func NewLeader(s *Store, hooks Hooks) (*Leader, error) {
	var directories map[ID]*directory
	err := s.View(func(r store.Reader) {
		directories = readDirectories(r, []byte{directorySpace}, []byte{directorySpace + 1}, definitions{})
	})
	if err != nil {
		return nil, err
	}
	l := &Leader{store: s, hooks: hooks, queue: newCommitQueue(), locks: newLockHistory(), term: s.Term(), began: s.Now(), fragments: map[ID]*fragment{}}
	for id, d := range directories {
		result := &Result{}
		d.describe(result)
		l.absorb(&request{cmd: command(id)}, result)
	}
	if len(s.Inherited) > 0 {
		return l, l.inherit(s.Inherited)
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
		defer l.freeze()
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

// commit proposes requests, and waits for their results.
func (l *Leader) commit(requests ...*request) []*Result {
	wait := awaitResults(requests...)
	l.queue.push(requests...)
	return wait()
}

// awaitResults returns a function that waits for requests that are about to be queued.
func awaitResults(requests ...*request) func() []*Result {
	results := make([]*Result, len(requests))
	var pending sync.WaitGroup
	pending.Add(len(requests))
	for i, r := range requests {
		r.done = func(result *Result) {
			results[i] = result
			pending.Done()
		}
	}
	return func() []*Result {
		pending.Wait()
		return results
	}
}

// A Placement is one fragment of an entity.
type Placement struct {
	Entity *catalogpb.Entity
	Index  uint32
	// stay is what a move asks of it.
	stay pb.Stay
}

// Configure brings fragments up to the versions of their entities given, creating
// or dropping them as need be.
func (l *Leader) Configure(placements []Placement) error {
	// A topic is older than its subscriptions, and must come first.
	slices.SortFunc(placements, func(a, b Placement) int { return cmp.Compare(a.Entity.Id, b.Entity.Id) })
	var requests []*request
	for _, p := range placements {
		if id, consumer := Locate(p.Entity, p.Index); l.version(id, consumer) < p.Entity.Version {
			requests = append(requests, &request{cmd: l.configuration(p)})
		}
	}
	wait := awaitResults(requests...)
	l.pushDefinitions(requests)
	for _, result := range wait() {
		if result.err != nil {
			return result.err
		}
	}
	l.configured.Store(true)
	return nil
}

// pushDefinitions keeps each transaction wholly before a definition or after it, since its steps must not fail.
func (l *Leader) pushDefinitions(requests []*request) {
	l.committing.Lock()
	defer l.committing.Unlock()
	for _, r := range requests {
		if f := l.lookup(ID{r.cmd.Entity, r.cmd.Fragment}); f != nil && r.cmd.GetConfigure() != nil && r.cmd.GetConfigure().Topic == 0 {
			f.mu.Lock()
			f.proposed = r.cmd.GetConfigure()
			f.mu.Unlock()
		}
	}
	l.queue.push(requests...)
}

func (l *Leader) version(id ID, consumer uint64) uint64 {
	f := l.lookup(id)
	if f == nil {
		return 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.consumers[consumer]; c != nil {
		return c.entity.GetVersion()
	}
	return 0
}

// Entities returns the definitions that the fragments here have, oldest entity first.
func (l *Leader) Entities() (entities []*catalogpb.Entity) {
	for _, f := range l.all() {
		f.mu.Lock()
		for _, c := range f.consumers {
			if c.entity != nil {
				entities = append(entities, c.entity)
			}
		}
		f.mu.Unlock()
	}
	slices.SortFunc(entities, func(a, b *catalogpb.Entity) int { return cmp.Compare(a.Id, b.Id) })
	return entities
}

// Now is the store's time, in Unix microseconds.
func (l *Leader) Now() int64 { return l.store.Now() }

// Confirmed reports whether no other leader can have been elected. Locks may be granted only while it is.
func (l *Leader) Confirmed() bool { return l.store.Confirmed() }

// Frozen reports whether the leader has stopped, and so finds nothing in its fragments.
func (l *Leader) Frozen() bool { return l.frozen.Load() }

// Stopped is closed once the leader takes no more requests.
func (l *Leader) Stopped() <-chan struct{} { return l.queue.stopped }
