package fragment

import (
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/budget"
	"github.com/busd/busd/session"
	"github.com/busd/busd/store"
)

// AcceptSession locks a session by name, whether or not it has messages.
func (l *Leader) AcceptSession(id ID, consumer uint64, name, holder string) (*api.Session, *api.Error) {
	c, err := l.acquire(id, consumer)
	if err != nil {
		return nil, err
	}
	defer c.release()
	if h := c.sessions.Holder(name); h != nil {
		return nil, api.ErrSessionLocked.Withf("session %q is held by %q", name, h.Holder)
	}
	s := c.list(List{Consumer: consumer})
	if err := l.checkKeeps(s, name); err != nil {
		return nil, err
	}
	return l.describeHold(c, l.grant(s, strings.Clone(name), holder)), nil
}

// A SessionHaul gathers sessions for one holder, and the first messages of each while its bytes last.
// A message that is larger than ordinary is left for [Leader.TakeFromSession].
type SessionHaul struct {
	Haul
	// Sessions and Each are how many sessions are wanted, and how many messages of each. Those are worked on one by one.
	Sessions, Each int
	Accepted       []Accepted
}

// Accepted is a session that has been locked, and how many of the haul's next messages are its own.
type Accepted struct {
	Session  *api.Session
	Messages int
}

// Full reports whether it has as many sessions as are wanted.
func (h *SessionHaul) Full() bool { return len(h.Accepted) >= h.Sessions }

// AcceptNextSessions locks the next sessions that have a message to deliver and no
// holder. It reports whether there may be more; when not, the next is announced.
func (l *Leader) AcceptNextSessions(right Right, id ID, consumer uint64, haul *SessionHaul) (more bool, _ *api.Error) {
	share := l.lockShare()
	c, err := l.acquire(id, consumer)
	if err != nil {
		return false, nil
	}
	defer c.release()
	s := c.list(List{Consumer: consumer})
	if admitted, err := l.admits(s, right, l.store.Now()); !admitted {
		return false, err
	}
	for runs := (sharedRuns{}); !haul.Full(); {
		name, ok := c.sessions.Next(l.scanIndex(s))
		if !ok {
			return false, nil
		}
		if len(runs) > maxSharedRuns { // any number of sessions may be passed over
			clear(runs)
		}
		if !s.withholdsSession(name) {
			l.acceptIfReady(s, name, s.sessionRation(haul.Each, share), runs, haul)
		}
	}
	return true, nil
}

func (l *Leader) acceptIfReady(s *list, name string, wanted int, runs sharedRuns, haul *SessionHaul) {
	var h *session.Hold
	first := len(haul.Found)
	if haul.Bytes <= 0 {
		wanted = 0
	}
	drained := l.deliverable(s, name, 0, max(wanted, 1), runs, func(m message) bool {
		if h == nil {
			h = l.grant(s, name, haul.Holder)
			h.From, h.OneByOne = m.counter(), haul.Each > 0
		}
		return wanted > 0 && (&Found{message: m}).Size() <= budget.OrdinaryBytes && l.handToHolder(s, h, m, first+wanted, &haul.Haul)
	})
	if h != nil {
		h.Drained = drained
		haul.Accepted = append(haul.Accepted, Accepted{l.describeHold(s.consumer, h), len(haul.Found) - first})
	}
}

func (l *Leader) scanIndex(s *list) session.Scan {
	return func(from []byte, n int) []string {
		index := s.fragment.id.sessions(s.name.Consumer)
		ids, _ := view(l, func(r store.Reader) []string { return index.WithMessages(r, from, n) }) // a new leader scans again
		return ids
	}
}

func (l *Leader) grant(s *list, name, holder string) *session.Hold {
	return l.hold(s, name, strings.Clone(holder), l.locks.issue()&nonceMask, l.store.Now()+s.lockDuration().Microseconds())
}

func (l *Leader) hold(s *list, name, holder string, nonce uint64, until int64) *session.Hold {
	s.fragment.locking[s] = struct{}{}
	l.expireAt(s.fragment, until)
	return s.sessions.Grant(name, holder, nonce, until)
}

func (l *Leader) describeHold(c *consumer, h *session.Hold) *api.Session {
	token := newToken(c.entity.Id, sessionLock, api.Sequence(c.fragment.id.Index, 0), l.term, h.Nonce)
	return &api.Session{Id: h.ID, Token: token[:], LockedUntilUnixMicros: h.Until, LockDuration: durationpb.New(c.lockDuration())}
}
