package fragment

import (
	"cmp"
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// A window follows what receivers ask for, within these bounds.
const minWindow, maxWindow = 32, 1024

// list is the leader's view of one list: its size, its locks, and a window on
// the oldest messages that are ready. The rest stay on disk.
type list struct {
	name List
	*consumer
	tally
	locks lockTable
	// lockedAside counts the locks on messages that are deferred or retrying.
	lockedAside int
	head        head

	// window holds, in order, every ready message below the counter `unread`; or
	// every ready message at all, if caughtUp.
	window   []message
	unread   uint64
	caughtUp bool
	limit    int
	// withheldFrom is the first message that was passed over because its key is awaited, or 0.
	withheldFrom uint64
	// begun is set once an outbox has begun to deliver.
	begun bool
	// keys is nil unless the list is ordered by key.
	keys *keyOrder
	// owner is nil until it has been read.
	owner *ownership
}

// ready may be too low for a moment, since a load can see a message before it is counted.
func (s *list) ready() int {
	return s.messages - s.deferred - s.retrying - (s.locks.count - s.lockedAside)
}

func (s *list) locked(m message) bool {
	return s.locks.get(m.counter()).exists()
}

// offer tells the window of a ready message, which a load may have seen already.
func (s *list) offer(m message) {
	if !s.caughtUp && m.counter() >= s.unread || s.locked(m) {
		return
	}
	if n := len(s.window); n == 0 || s.window[n-1].counter() < m.counter() {
		s.window = append(s.window, m)
	} else if at, found := slices.BinarySearchFunc(s.window, m.counter(), compareCounter); !found {
		s.window = slices.Insert(s.window, at, m)
	}
	if n := len(s.window) - 1; n >= s.limit {
		s.unread, s.caughtUp = s.window[n].counter(), false
		s.window = s.window[:n]
	}
}

func compareCounter(m message, counter uint64) int { return cmp.Compare(m.counter(), counter) }

// expect sizes the window for a receiver that wants n messages.
func (s *list) expect(n int) {
	s.limit = min(max(4*n, s.limit-s.limit/8, minWindow), maxWindow)
}

// next takes the oldest ready message out of the window, reading from disk if need
// be. It drops those that have expired, which a sweep may have removed already, and those that are withheld.
func (l *Leader) next(s *list, now int64) (_ message, ok bool) {
	for {
		if len(s.window) == 0 && !l.fill(s) {
			return message{}, false
		}
		m := s.window[0]
		s.window[0], s.window = message{}, s.window[1:]
		if !m.expired(now) && !s.withholds(m.hash(), m.counter()) {
			return m, true
		}
	}
}

func (l *Leader) fill(s *list) bool {
	for len(s.window) == 0 && !s.caughtUp {
		read, err := l.read(s.fragment.id, s.name, max(s.unread, s.readyFrom), s.limit, ready)
		if err != nil {
			return false
		}
		if s.caughtUp = len(read) < s.limit; len(read) > 0 {
			s.unread = read[len(read)-1].counter() + 1
		}
		s.window = slices.DeleteFunc(read, s.locked)
	}
	return len(s.window) > 0
}

// forget empties the window, for when messages are taken from the list behind its back.
func (s *list) forget() {
	if len(s.window) > 0 {
		s.window, s.unread, s.caughtUp = nil, s.window[0].counter(), false
	}
}

// read returns up to n of a list's messages that are in a mask of their run, from a counter on.
func (l *Leader) read(id ID, name List, from uint64, n int, mask func(*pb.Run) uint64) ([]message, *api.Error) {
	return view(l, func(r store.Reader) (read []message) {
		for m := range scanMessages(r, id, name, from, mask) {
			if read = append(read, m); len(read) == n {
				break
			}
		}
		return read
	})
}

// view reads from the store. read must touch nothing that a mutex guards, since
// after an error it may still be running.
func view[T any](l *Leader, read func(store.Reader) T) (T, *api.Error) {
	var value T
	if l.store.View(func(r store.Reader) { value = read(r) }) != nil {
		return *new(T), errStopped
	}
	return value, nil
}
