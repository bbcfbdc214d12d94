package fragment

import (
	"cmp"
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// A Found message has been taken or peeked. [Load] reads its bytes.
type Found struct {
	message
	leader *Leader
	id     ID
	list   List
	// Token and LockedUntil are zero for a peek.
	Token       Token
	LockedUntil int64
	// asSent leaves out what rules and settlements have changed.
	asSent bool
}

// Size is about what the message takes up in a response.
func (f *Found) Size() int {
	const brokerFields = 64
	return f.size() + f.run.History.SizeVT() + f.edit().SizeVT() + brokerFields
}

// Sequence is the message's sequence number.
func (f *Found) Sequence() uint64 { return api.Sequence(f.id.Index, f.counter()) }

// Enqueued is when it was stored, in Unix microseconds.
func (f *Found) Enqueued() int64 { return f.run.Enqueued }

// A Haul gathers messages up to a count and a size.
type Haul struct {
	Found []Found
	// Bytes is what is left of the size. The message that uses it up may pass it.
	Bytes int
	// LockDuration is how long the locks were granted for.
	LockDuration time.Duration
	// Holder is who the messages are for, as listings show it.
	Holder string
}

// KeyHash is [api.KeyHash] of the key that it was sent with, or 0.
func (f *Found) KeyHash() uint32 { return f.hash() }

// History is what the message brings from other entities. It may be nil.
func (f *Found) History() *pb.History { return f.run.History }

// Take locks up to n ready messages, oldest first or by key, and adds them to h. It
// writes nothing. It reports whether more may be ready; when not, the next are announced.
func (l *Leader) Take(id ID, name List, n int, h *Haul) (more bool) {
	more, _ = l.TakeAs(Right{}, id, name, n, h) // only an owner, or a crowded list, is refused
	return more
}

// TakeAs is [Leader.Take] for a receiver that may own the fragment.
func (l *Leader) TakeAs(right Right, id ID, name List, n int, h *Haul) (more bool, _ *api.Error) {
	share := l.lockShare()
	c, err := l.acquire(id, name.Consumer)
	if err != nil {
		return false, nil
	}
	defer c.release()
	s, now := c.list(name), l.store.Now()
	if admitted, err := l.admits(s, right, now); !admitted {
		return false, err
	}
	if s.locks.bytes >= share && s.ready() > 0 && name.Kind != Outbox {
		return true, ErrCrowded
	}
	s.expect(n)
	h.LockDuration = c.lockDuration()
	until := now + h.LockDuration.Microseconds()
	if name.Kind == Outbox {
		until = forever
	}
	h.Found = slices.Grow(h.Found, s.expected(n, h.Bytes))
	byKey, keys := s.orderedByKey(), keyPicker{Leader: l, list: s, now: now}
	for ; s.ready() > 0; n-- {
		if n == 0 || h.Bytes <= 0 {
			return true, nil
		}
		var m message
		if byKey {
			m, more = keys.next()
		} else {
			m, more = l.next(s, now)
		}
		if !more {
			return keys.passed == maxPassed, nil
		}
		l.hand(s, m, lock{until: until}, h)
	}
	return false, nil
}

// expected is about how many messages a haul will get.
func (s *list) expected(n, bytes int) int {
	mean := max(int(s.bytes)/max(s.messages, 1), 1)
	return max(min(n, s.ready(), bytes/mean+1, maxWindow), 0)
}

// hand locks a message, and adds it to a haul.
func (l *Leader) hand(s *list, m message, k lock, h *Haul) {
	if k.message, k.holder = m, h.Holder; s.name.Kind == Main {
		s.handed++
	}
	nonce := l.lock(s, k)
	found := Found{message: m, leader: l, id: s.fragment.id, list: s.name, LockedUntil: k.expiry()}
	found.Token = newToken(s.entity.Id, s.name.Kind, found.Sequence(), l.term, nonce)
	h.Found, h.Bytes = append(h.Found, found), h.Bytes-found.Size()
}

// TakeDeferred locks deferred messages, all or none. The counters must be distinct,
// and those of a session need its token or, if it is held on another fragment, its id.
func (l *Leader) TakeDeferred(id ID, consumer uint64, counters []uint64, session *Token, sessionID *string, h *Haul) *api.Error {
	c, err := l.acquire(id, consumer)
	if err != nil {
		return err
	}
	defer c.release()
	s, now := c.list(List{Consumer: consumer}), l.store.Now()
	h.LockDuration = c.lockDuration()
	k := lock{until: now + h.LockDuration.Microseconds()}
	if session != nil {
		if k.hold, err = l.holding(c, *session, now); err != nil {
			return err
		}
		k.until, sessionID = forever, &k.hold.ID
	}
	name := s.name
	found, err := view(l, func(r store.Reader) (found []message) {
		for i, counter := range counters {
			var m message
			var ok bool
			if i > 0 { // neighbours then share one lookup, and one read when they are loaded
				m, ok = liveIn(found[i-1].run, counter)
			}
			if !ok {
				m, ok = findMessage(r, id, name, counter)
			}
			if !ok {
				break
			}
			found = append(found, m)
		}
		return found
	})
	if err != nil {
		return err
	}
	for i, counter := range counters {
		if i == len(found) || !found[i].in(found[i].run.Deferred) || found[i].expired(now) || s.locked(found[i]) ||
			sessionID != nil && found[i].session() != *sessionID {
			return api.ErrMessageNotFound.Withf("message %d is not deferred here, or is locked", api.Sequence(id.Index, counter))
		}
	}
	for _, m := range found {
		l.hand(s, m, k, h)
	}
	return nil
}

func liveIn(run *pb.Run, counter uint64) (_ message, ok bool) {
	m := message{run, int(counter - run.First)}
	return m, run.First <= counter && counter <= lastCounter(run) && m.in(run.Live)
}

// Peek returns up to n messages from a counter on, in any state. A queue's or
// topic's own include the scheduled. With a session, it lists only that one's.
func (l *Leader) Peek(id ID, name List, from uint64, n int, session *string) (found []Found, _ *api.Error) {
	lists, mask := []List{name}, live
	if session != nil {
		mask = func(run *pb.Run) (mask uint64) {
			for m := range each(run, run.Live) {
				if m.session() == *session {
					mask |= m.bit()
				}
			}
			return mask
		}
	} else if name == (List{}) {
		lists = append(lists, List{Kind: Scheduled})
	}
	for _, list := range lists {
		read, err := l.read(id, list, from, n, mask)
		if err != nil {
			return nil, err
		}
		for _, m := range read {
			found = append(found, Found{message: m, leader: l, id: id, list: list})
		}
	}
	slices.SortFunc(found, func(a, b Found) int { return cmp.Compare(a.counter(), b.counter()) })
	if err := l.CheckHome(id); err != nil { // last, since it may have been removed meanwhile
		return nil, err
	}
	return found[:min(n, len(found))], nil
}
