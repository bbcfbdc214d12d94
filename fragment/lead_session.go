package fragment

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/session"
	"github.com/busd/busd/store"
)

var errSessionLost = api.ErrSessionLockLost.Withf("the session's lock has expired or been closed, and another receiver may have it")

var errSessionMoved = api.ErrSessionLockLost.Withf("the session has moved to another fragment, with its state; accept it again")

// sharedRuns are those that have been read since a fragment's mutex was taken, by their last counter.
type sharedRuns map[uint64]*pb.Run

const maxSharedRuns = 256

// sessionRation is how many of n messages a session's holder may take. It gets one even
// while the list has its share of locks, so that the other sessions cannot stop it.
func (s *list) sessionRation(n int, share int64) int {
	if s.locks.bytes >= share {
		return min(n, 1)
	}
	return n
}

// deliverable yields a session's messages in order, from a counter on, until one
// that the rest must wait for: it is on its way back, or waiting to be retried.
// It reads them n at a time, and reports whether yield took all.
func (l *Leader) deliverable(s *list, name string, from uint64, n int, runs sharedRuns, yield func(message) bool) (drained bool) {
	id, list, now := s.fragment.id, s.name, l.store.Now()
	for from = max(from, 1); ; n *= 2 {
		start, want := from, n
		read, _ := view(l, func(r store.Reader) []message { return runs.readSession(r, id, list, name, start, want) })
		for _, m := range read {
			k := s.locks.get(m.counter())
			switch from = m.counter() + 1; {
			case k.returning:
				return true
			case k.exists() || m.expired(now):
			case m.in(m.run.Retrying):
				return true
			case !yield(m):
				return false
			}
		}
		if len(read) < n {
			return true
		}
	}
}

func (runs sharedRuns) readSession(r store.Reader, id ID, list List, name string, from uint64, n int) (read []message) {
	for last, mask := range id.sessions(list.Consumer).Members(r, name, from) {
		run := runs[last]
		if run == nil {
			run = &pb.Run{}
			r.Get(id.runKey(list, last), run)
			runs[last] = run
		}
		// The run may have changed before or after the scan began.
		for m := range each(run, mask&run.Live&^run.Deferred) {
			if m.counter() >= from {
				read = append(read, m)
			}
		}
		if len(read) >= n {
			break
		}
	}
	return read
}

// handToHolder reports whether the haul has room for another, of n in all.
func (l *Leader) handToHolder(s *list, h *session.Hold, m message, n int, haul *Haul) bool {
	l.hand(s, m, lock{until: forever, hold: h}, haul)
	h.From = m.counter() + 1
	return len(haul.Found) < n && haul.Bytes > 0
}

// holding returns the hold that a token names, if that is still good.
func (l *Leader) holding(c *consumer, token Token, now int64) (*session.Hold, *api.Error) {
	if c.sessions != nil && token.kind() == sessionLock && l.honours(c.fragment, token) {
		if h := c.sessions.Find(token.nonce(c.entity.Id)); h != nil && h.Active(now) {
			return h, nil
		}
	}
	return nil, errSessionLost
}

// withHold runs use on the hold that a token names, with the fragment's mutex held.
func (l *Leader) withHold(entity, consumer uint64, token Token, use func(*list, *session.Hold)) *api.Error {
	c, err := l.acquire(ID{entity, token.Fragment()}, consumer)
	if err != nil {
		return err
	}
	defer c.release()
	h, err := l.holding(c, token, l.store.Now())
	if err == nil {
		use(c.list(List{Consumer: consumer}), h)
	}
	return err
}

// TakeFromSession is like Take, for a session's holder. When it takes nothing, the caller calls AwaitSession.
func (l *Leader) TakeFromSession(entity, consumer uint64, token Token, n int, oneByOne bool, haul *Haul) (err *api.Error) {
	share := l.lockShare()
	lost := l.withHold(entity, consumer, token, func(s *list, h *session.Hold) {
		if h.Retired(l.store.Now()) {
			l.endHold(s, h, 0)
			err = errSessionMoved
			return
		}
		if s.locks.bytes >= share && len(h.Locked) > 0 {
			err = ErrCrowded
			return
		}
		n, h.OneByOne, haul.LockDuration = s.sessionRation(n, share), oneByOne, s.lockDuration()
		h.Drained = l.deliverable(s, h.ID, h.From, n, sharedRuns{}, func(m message) bool { return l.handToHolder(s, h, m, n, haul) })
	})
	return cmp.Or(lost, err)
}

// AwaitSession waits until a session may have a message or has lost its lock, or ctx ends.
func (l *Leader) AwaitSession(ctx context.Context, entity, consumer uint64, token Token) *api.Error {
	var hold *session.Hold
	if err := l.withHold(entity, consumer, token, func(_ *list, h *session.Hold) { hold = h }); err != nil {
		return err
	}
	select {
	case <-hold.News:
	case <-hold.Ended:
	case <-ctx.Done():
	case <-l.Stopped():
		return errStopped
	}
	return nil
}

// RenewSession extends a session's lock by its entity's lock duration.
func (l *Leader) RenewSession(entity, consumer uint64, token Token) (renewed *api.Session, err *api.Error) {
	err = l.withHold(entity, consumer, token, func(s *list, h *session.Hold) {
		h.Until = max(h.Until, l.store.Now()+s.lockDuration().Microseconds())
		renewed = l.describeHold(s.consumer, h)
	})
	return renewed, err
}

// HasHolder reports whether any session of a consumer is locked.
func (l *Leader) HasHolder(id ID, consumer uint64) bool {
	c, err := l.inspect(id, consumer)
	if err != nil {
		return false
	}
	defer c.release()
	return c.sessions != nil && c.sessions.Held() > 0
}

// SessionID gives the session that a token locks.
func (l *Leader) SessionID(entity, consumer uint64, token Token) (name string, err *api.Error) {
	err = l.withHold(entity, consumer, token, func(_ *list, h *session.Hold) { name = h.ID })
	return name, err
}

// CloseSession releases a session and its messages, and returns once another receiver can have it.
func (l *Leader) CloseSession(entity, consumer uint64, token Token) *api.Error {
	var free <-chan struct{}
	err := l.withHold(entity, consumer, token, func(s *list, h *session.Hold) {
		l.endHold(s, h, 0)
		free = h.Free
	})
	if err == nil {
		select {
		case <-free:
		case <-l.Stopped():
		}
	}
	return err
}

// endHold counts a delivery for up to so many of the session's locked messages,
// oldest first, and releases the rest.
func (l *Leader) endHold(s *list, h *session.Hold, blamed int) {
	var abandoned []lock
	for _, counter := range slices.Sorted(maps.Keys(h.Locked)) {
		switch k := s.locks.get(counter); {
		case k.settling():
		case len(abandoned) < blamed:
			abandoned = append(abandoned, k)
		default:
			l.locks.lapse(k.nonce)
			s.unlock(k)
			h.Drained = false
		}
	}
	l.abandonAll(s, abandoned)
	if s.sessions.End(h) {
		l.hooks.Announce(s.fragment.id, s.name)
	}
}

// expireHolds ends the holds whose holders have died, and reports whether any are left.
func (l *Leader) expireHolds(s *list, now int64) (left bool) {
	for _, h := range slices.Collect(s.sessions.Holds()) {
		switch {
		case h.Active(now):
			s.fragment.lockDue, left = earliest(s.fragment.lockDue, h.Until), true
		case h.OneByOne:
			l.endHold(s, h, 1)
		default:
			l.endHold(s, h, len(h.Locked))
		}
	}
	return left
}
