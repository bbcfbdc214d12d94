package fragment

import (
	"slices"

	"github.com/busd/busd/session"
)

// A list that is ordered by key gives out only the first message of each key. The
// session index has every keyed message, under its key's hash. But most messages
// have none of their key before them, and come from the window, without a lookup.
// Those that the window has to pass over are found through the index, when their
// key has its turn in the rotation.
//
// So a key with a ready message behind the window is always busy and marked as
// having more, or known to the rotation, or waiting for a retry.
type keyOrder struct {
	lines map[uint32]line
	turns session.Rotation
	// reached is the highest counter that has left the window.
	reached uint64
	// windowsTurn alternates, so that neither the window nor the rotation starves the other.
	windowsTurn bool
}

// A line is a key that has a locked message, or is queued for its turn.
type line struct {
	locks int
	// more is set if the key needs a turn once it is free.
	more bool
	// from is a counter below which the key has nothing, which spares a scan of what was deleted.
	from uint64
}

const (
	// maxPassed bounds the messages that one take passes over with the fragment's mutex held.
	maxPassed = 4096
	// A key that comes again within lookAhead messages joins the rotation, so that its backlog is passed over.
	lookAhead = 16
)

// lineName is a key's name in the session index.
func lineName(hash uint32) string { return string(bigEndian.AppendUint32(make([]byte, 0, 4), hash)) }

// inLine reports whether a message waits for those before it with its key.
func (m message) inLine() bool { return m.run.Ordered && m.hash() != 0 && !m.in(m.run.Deferred) }

func (s *list) keyOrder() *keyOrder {
	if s.keys == nil {
		s.keys = &keyOrder{lines: map[uint32]line{}}
	}
	return s.keys
}

func (s *list) orderedByKey() bool {
	return s.name.Kind == Main && s.entity.Settings.GetOrderedByKey()
}

func (o *keyOrder) locked(hash uint32) {
	at := o.lines[hash]
	at.locks++
	o.lines[hash] = at
}

// unlocked reports whether that gives the key a turn.
func (o *keyOrder) unlocked(hash uint32) bool {
	at := o.lines[hash]
	if at.locks--; at.locks == 0 && !at.more {
		delete(o.lines, hash)
		return false
	}
	o.lines[hash] = at
	return at.locks == 0 && o.wake(hash)
}

// wake gives a key a turn, or has it get one when it is free, and reports which.
func (o *keyOrder) wake(hash uint32) (now bool) {
	at := o.lines[hash]
	if at.more = at.locks > 0; at.more || o.turns.Offer(lineName(hash)) {
		o.lines[hash] = at
	} else {
		delete(o.lines, hash)
	}
	return !at.more
}

// arriveInLine takes a message that is ready, or has ceased to hold up its key.
func (s *list) arriveInLine(m message) {
	if o := s.keyOrder(); m.counter() <= o.reached {
		o.wake(m.hash())
	} else if m.in(m.run.Live) {
		s.offer(m)
	}
}

// A keyPicker finds the messages of one take.
type keyPicker struct {
	*Leader
	list *list
	now  int64
	// passed counts the window's messages that had to wait, and stalled has the keys found to have nothing to give.
	passed  int
	stalled map[uint32]struct{}
}

// next returns a message that may be delivered, which the caller must lock.
func (p *keyPicker) next() (message, bool) {
	o := p.list.keyOrder()
	for range 2 {
		from := p.fromRotation
		if o.windowsTurn = !o.windowsTurn; o.windowsTurn {
			from = p.fromWindow
		}
		if m, ok := from(o); ok {
			return m, true
		}
	}
	return message{}, false
}

func (p *keyPicker) fromRotation(o *keyOrder) (message, bool) {
	for {
		name, ok := o.turns.Next(p.scanIndex(p.list))
		if !ok {
			return message{}, false
		}
		if m, ok := p.firstOfKey(o, bigEndian.Uint32([]byte(name)), message{}); ok {
			return m, true
		}
	}
}

func (p *keyPicker) fromWindow(o *keyOrder) (message, bool) {
	for ; p.passed < maxPassed; p.passed++ {
		m, ok := p.Leader.next(p.list, p.now)
		if !ok {
			break
		}
		if o.reached = max(o.reached, m.counter()); !m.inLine() {
			return m, true
		}
		hash := m.hash()
		if _, stalled := p.stalled[hash]; stalled || o.turns.Queued(lineName(hash)) {
			continue
		}
		if o.turns.Scanning() || p.list.retrying > 0 { // then memory does not know every key that has an earlier message
			m = message{}
		}
		if m, ok = p.firstOfKey(o, hash, m); ok {
			return m, true
		}
	}
	return message{}, false
}

// firstOfKey decides which message of a key is delivered now, if any. known, if it
// is set, is the first unless the key is busy.
func (p *keyPicker) firstOfKey(o *keyOrder, hash uint32, known message) (first message, ok bool) {
	s, at := p.list, o.lines[hash]
	if at.locks > 0 {
		o.wake(hash)
		return message{}, false
	}
	if first = known; first.run != nil {
		at.more = slices.ContainsFunc(s.window[:min(len(s.window), lookAhead)], func(m message) bool { return m.hash() == hash })
	} else {
		p.deliverable(s, lineName(hash), at.from, 2, sharedRuns{}, func(m message) bool {
			if at.more = first.run != nil; !at.more {
				first = m
			}
			return !at.more
		})
	}
	if first.run == nil || s.withholds(hash, first.counter()) {
		if p.stalled == nil {
			p.stalled = map[uint32]struct{}{}
		}
		p.stalled[hash] = struct{}{}
		delete(o.lines, hash)
		return message{}, false
	}
	s.withdraw(first)
	at.from = first.counter()
	o.lines[hash] = at
	return first, true
}

// withdraw takes a message out of the window, if it is there.
func (s *list) withdraw(m message) {
	if len(s.window) == 0 || m.counter() < s.window[0].counter() {
		return
	}
	if at, found := slices.BinarySearchFunc(s.window, m.counter(), compareCounter); found {
		s.window = slices.Delete(s.window, at, at+1)
	}
}
