package fragment

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/busd/busd/api"
)

// A lock hides a message from other receivers. It lives only in the leader's memory.
type lock struct {
	message
	nonce uint64
	// until is 0 once a command that ends the lock is on its way to the log. From
	// then on it neither expires nor settles again.
	until int64
}

func (k lock) settling() bool { return k.until == 0 }

// lock must be called with the fragment's mutex held.
func (l *Leader) lock(f *fragment, s *list, m message, until int64) (nonce uint64) {
	if s.locks == nil {
		s.locks = map[uint64]lock{}
	}
	nonce = l.locks.issue()
	s.locks[m.counter()] = lock{m, nonce, until}
	if due := earliest(f.lockDue, until); due != f.lockDue {
		f.lockDue = due
		l.wakeAt(due)
	}
	return nonce
}

var (
	errLockExpired = api.ErrLockLost.Withf("the lock has expired, and another receiver may have the message")
	errLockUnknown = api.ErrLockLost.Withf("the lock has expired or was already settled, and another receiver may have the message")
	errLockVoid    = api.ErrLockLost.Withf("the lock ended when its store restarted, or is another entity's")
	errForgotten   = api.ErrOutcomeUnknown.Withf("the first attempt may have settled the message; its result is no longer known")
)

// held returns the lock that a token names, if that is still good.
func (l *Leader) held(f *fragment, token Token, now int64) (lock, *api.Error) {
	if !token.inTerm(l.store.Term()) {
		return lock{}, errLockVoid
	}
	var k lock
	if s := f.lists[token.list()]; s != nil {
		k = s.locks[token.counter()]
	}
	switch {
	case k.settling() || k.nonce&nonceMask != token.nonce(f.id.Entity):
		return lock{}, errLockUnknown
	case k.until <= now:
		return lock{}, errLockExpired
	}
	return k, nil
}

// Renew extends a lock by its entity's lock duration.
func (l *Leader) Renew(entity uint64, token Token) (until int64, duration time.Duration, _ *api.Error) {
	f, err := l.acquire(ID{entity, token.Fragment()})
	if err != nil {
		return 0, 0, err
	}
	defer f.mu.Unlock()
	now := l.store.Now()
	k, err := l.held(f, token, now)
	if err != nil {
		return 0, 0, err
	}
	duration = f.entity.Settings.LockDuration.AsDuration()
	k.until = max(k.until, now+duration.Microseconds())
	f.lists[token.list()].locks[token.counter()] = k
	return k.until, duration, nil
}

// maxLapsed bounds how many expired locks a store remembers.
const maxLapsed = 1 << 16

// lockHistory answers a settlement that is sent again. A lock ends only by being
// settled or by lapsing, so it is enough to remember the few that lapsed.
type lockHistory struct {
	// Nonces count up from a random start, so that no token fits another store's lock.
	last atomic.Uint64

	mu     sync.Mutex
	lapsed map[uint64]struct{}
	order  []uint64
	// Nothing is known of the nonces up to forgotten.
	forgotten uint64
}

func newLockHistory() *lockHistory {
	h := &lockHistory{lapsed: map[uint64]struct{}{}, forgotten: nonceMask + rand.Uint64N(nonceMask)}
	h.last.Store(h.forgotten)
	return h
}

func (h *lockHistory) issue() uint64 { return h.last.Add(1) }

func (h *lockHistory) lapse(nonce uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lapsed[nonce] = struct{}{}
	if h.order = append(h.order, nonce); len(h.order) > maxLapsed {
		delete(h.lapsed, h.order[0])
		h.forgotten, h.order = max(h.forgotten, h.order[0]), h.order[1:]
	}
}

// firstResult is the result of settling a lock that has ended, given the low bits
// of its nonce, which are all that a token has.
func (h *lockHistory) firstResult(lowBits uint64) *api.Error {
	last := h.last.Load()
	nonce := last - (last-lowBits)&nonceMask
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, lapsed := h.lapsed[nonce]; lapsed {
		return errLockExpired
	}
	if nonce <= h.forgotten {
		return errForgotten
	}
	return nil
}
