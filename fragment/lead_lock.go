package fragment

import (
	"math"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/session"
)

// A lock hides a message from other receivers. It lives only in the leader's memory.
type lock struct {
	message
	nonce  uint64
	holder string
	// until is 0 once a command that ends the lock is on its way to the log. From
	// then on it neither expires nor settles again.
	until int64
	// hold is the lock on the message's session, which this one lasts as long as.
	hold *session.Hold
	// returning is set while the message is on its way back, and so holds up its session.
	returning bool
}

const forever = math.MaxInt64

func (k lock) exists() bool   { return k.run != nil }
func (k lock) settling() bool { return k.until == 0 }

func (k lock) expiry() int64 {
	if k.hold != nil {
		return k.hold.Until
	}
	return k.until
}

// lock, putLock and unlock must be called with the fragment's mutex held.
func (l *Leader) lock(s *list, k lock) (nonce uint64) {
	k.nonce = l.locks.issue()
	l.putLock(s, k)
	return k.nonce
}

func (l *Leader) putLock(s *list, k lock) {
	if s.locks.count == 0 {
		s.fragment.locking[s] = struct{}{}
	}
	s.locks.put(k)
	if !k.in(ready(k.run)) {
		s.lockedAside++
	}
	if k.hold != nil {
		k.hold.Locked[k.counter()] = struct{}{}
	}
	if k.inLine() {
		s.keyOrder().locked(k.hash())
	}
	l.expireAt(s.fragment, k.until)
}

// unlock reports whether it lets another message be delivered.
func (s *list) unlock(k lock) (frees bool) {
	s.locks.remove(k.counter())
	if !k.in(ready(k.run)) {
		s.lockedAside--
	}
	if k.hold != nil {
		delete(k.hold.Locked, k.counter())
	}
	return k.inLine() && s.keys.unlocked(k.hash()) || s.owner.taken() && s.owner.draining && !s.inUse()
}

// release ends a lock as if it had never been taken.
func (l *Leader) release(s *list, k lock) {
	s.unlock(k)
	l.arrive(s, k.run, k.bit()&ready(k.run))
}

func (l *Leader) expireAt(f *fragment, until int64) {
	if due := earliest(f.lockDue, until); due != f.lockDue {
		f.lockDue = due
		l.agenda.wakeAt(f, due)
	}
}

var (
	errLockExpired = api.ErrLockLost.Withf("the lock has expired, and another receiver may have the message")
	errLockUnknown = api.ErrLockLost.Withf("the lock has expired or was already settled, and another receiver may have the message")
	errLockVoid    = api.ErrLockLost.Withf("the lock ended when its store restarted or lost its leader, or is another entity's")
	errForgotten   = api.ErrOutcomeUnknown.Withf("the first attempt may have settled the message; its result is no longer known")
)

// held returns the lock that a token names, if that is still good.
func (l *Leader) held(s *list, token Token, now int64) (lock, *api.Error) {
	if !l.honours(s.fragment, token) {
		return lock{}, errLockVoid
	}
	k := s.locks.get(token.counter())
	switch {
	case k.settling() || k.nonce&nonceMask != token.nonce(s.entity.Id):
		return lock{}, errLockUnknown
	case k.expiry() <= now:
		return lock{}, errLockExpired
	}
	return k, nil
}

// explain says so when a message's lock went with its session's.
func (l *Leader) explain(s *list, token Token, err *api.Error) *api.Error {
	if s.hasSessions() && (err == errLockExpired || err == errLockVoid || err == errLockUnknown && l.locks.firstResult(token.nonce(s.entity.Id)) != nil) {
		return errSessionLost
	}
	return err
}

// subqueue returns the list that a receiver's token is for.
func (c *consumer) subqueue(number uint64, token Token) (*list, *api.Error) {
	if token.kind() > TransferDeadLetters {
		return nil, api.ErrLockLost.Withf("the token is not that of a message's lock")
	}
	return c.list(List{Consumer: number, Kind: token.kind()}), nil
}

// withLock runs use on the lock that a token names, with the fragment's mutex held.
func (l *Leader) withLock(entity, consumer uint64, token Token, use func(s *list, k lock, now int64)) *api.Error {
	c, err := l.acquire(ID{entity, token.Fragment()}, consumer)
	if err != nil {
		return err
	}
	defer c.release()
	s, err := c.subqueue(consumer, token)
	if err != nil {
		return err
	}
	now := l.store.Now()
	k, err := l.held(s, token, now)
	if err != nil {
		return l.explain(s, token, err)
	}
	use(s, k, now)
	return nil
}

// Renew extends a lock, or that of its session, by its entity's lock duration.
func (l *Leader) Renew(entity, consumer uint64, token Token) (until int64, duration time.Duration, err *api.Error) {
	err = l.withLock(entity, consumer, token, func(s *list, k lock, now int64) {
		duration = s.lockDuration()
		until = max(k.expiry(), now+duration.Microseconds())
		if k.hold != nil {
			k.hold.Until = until
		} else {
			k.until = until
			s.locks.put(k)
		}
	})
	return until, duration, err
}

// Locked finds the message that a token locks, as it was sent: with the key that routed it.
func (l *Leader) Locked(entity, consumer uint64, token Token) (found Found, err *api.Error) {
	err = l.withLock(entity, consumer, token, func(s *list, k lock, _ int64) {
		found = Found{message: k.message, leader: l, id: s.fragment.id, list: s.name, asSent: true}
	})
	return found, err
}
