package fragment

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// tickEvery is how late a lock may expire or a timer fire. A tick with nothing
// due costs one comparison.
const tickEvery = 50 * time.Millisecond

// An agenda has the fragments with a timer or a lock, so that idle ones cost a tick nothing.
type agenda struct {
	// due is a time before which none has anything to do; 0 for never.
	due atomic.Int64

	mu        sync.Mutex
	fragments []*fragment
}

// wakeAt has the leader look at a fragment no later than a time, unless that is 0. The fragment's mutex must be held.
func (a *agenda) wakeAt(f *fragment, due int64) {
	if due != 0 && !f.onAgenda {
		a.mu.Lock()
		a.fragments, f.onAgenda = append(a.fragments, f), true
		a.mu.Unlock()
	}
	for {
		old := a.due.Load()
		if earliest(old, due) == old || a.due.CompareAndSwap(old, due) {
			return
		}
	}
}

// takeAll empties the agenda. The caller must clear each fragment's onAgenda, and put it back if need be.
func (a *agenda) takeAll() (fragments []*fragment) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.due.Store(0)
	fragments, a.fragments = a.fragments, nil
	return fragments
}

func (l *Leader) tick() {
	if due := l.agenda.due.Load(); due == 0 || due > l.store.Now() || !l.configured.Load() {
		return
	}
	for _, f := range l.agenda.takeAll() {
		if l.lookup(f.id) != f { // it has been dropped
			continue
		}
		f.mu.Lock()
		f.onAgenda = false
		now := l.store.Now()
		if f.lockDue != 0 && f.lockDue <= now && !f.away {
			l.expireLocks(f, now)
		}
		l.sweepIfDue(f, now)
		l.agenda.wakeAt(f, earliest(f.lockDue, f.timerDue))
		f.mu.Unlock()
	}
}

// sweepIfDue must be called with the fragment's mutex held since now was read.
func (l *Leader) sweepIfDue(f *fragment, now int64) {
	if f.timerDue == 0 || f.timerDue > now || f.sweeping {
		return
	}
	// The time may have jumped when this leader got the fragment, and calls from just before are still being retried.
	sweep := &pb.Sweep{Through: now, RetriesUntil: max(l.began, f.arrived) + api.MaxRetryTime.Microseconds()}
	for s := range f.locking {
		var counters []uint64
		for k := range s.locks.all() {
			if k.expired(now) {
				counters = append(counters, k.counter())
			}
		}
		if len(counters) > 0 { // only a main list's messages expire
			slices.Sort(counters)
			sweep.Spared = append(sweep.Spared, &pb.Spared{Consumer: s.name.Consumer, Counters: counters})
		}
	}
	cmd := command(f.id)
	cmd.Kind = &pb.Command_Sweep{Sweep: sweep}
	f.sweeping = true
	// Counted, or after a long stop one entry would sweep every fragment, and be too large to apply.
	l.queue.push(&request{cmd: cmd, copies: int(min(f.size, sweepBudget*deadLetterBytes))})
}

// expireLocks abandons the messages whose locks have run out, through the log,
// so that their delivery counts survive a restart.
func (l *Leader) expireLocks(f *fragment, now int64) {
	f.lockDue = 0
	for s := range f.locking {
		holds := s.hasSessions() && l.expireHolds(s, now)
		if l.expireOwner(s, now) {
			f.lockDue, holds = earliest(f.lockDue, s.owner.until), true
		}
		var expired []lock
		for k := range s.locks.all() {
			if !k.settling() && k.until <= now {
				expired = append(expired, k)
			} else {
				f.lockDue = earliest(f.lockDue, k.until)
			}
		}
		l.abandonAll(s, expired)
		if s.locks.count == 0 && !holds {
			delete(f.locking, s)
		}
	}
}
