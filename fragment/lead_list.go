package fragment

import (
	"cmp"
	"slices"

	"github.com/busd/busd/store"
)

// A window follows what receivers ask for, within these bounds.
const minWindow, maxWindow = 32, 1024

// list is the leader's view of one list: its size, its locks, and a window on
// the oldest messages that are ready. The rest stay on disk.
type list struct {
	messages int
	bytes    int64
	locks    map[uint64]lock // by counter

	// window holds, in order, every ready message below the counter `unread`; or
	// every ready message at all, if caughtUp.
	window   []message
	unread   uint64
	caughtUp bool
	limit    int
}

// ready may be too low for a moment, since a load can see a message before it is counted.
func (s *list) ready() int { return s.messages - len(s.locks) }

func (s *list) locked(m message) bool {
	_, locked := s.locks[m.counter()]
	return locked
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

// head returns the oldest ready message, reading from disk if need be.
func (l *Leader) head(id ID, name List, s *list) (m message, ok bool, err error) {
	for len(s.window) == 0 && !s.caughtUp {
		read, err := l.read(id, name, s.unread, s.limit)
		if err != nil {
			return message{}, false, err
		}
		if s.caughtUp = len(read) < s.limit; len(read) > 0 {
			s.unread = read[len(read)-1].counter() + 1
		}
		s.window = slices.DeleteFunc(read, s.locked)
	}
	if len(s.window) == 0 {
		return message{}, false, nil
	}
	return s.window[0], true, nil
}

func (s *list) pop() {
	s.window[0] = message{}
	s.window = s.window[1:]
}

// read returns up to n of a list's messages, from a counter on.
func (l *Leader) read(id ID, name List, from uint64, n int) ([]message, error) {
	var read []message
	err := l.store.View(func(r store.Reader) {
		for m := range scanMessages(r, id, name, from) {
			if read = append(read, m); len(read) == n {
				break
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return read, nil
}
