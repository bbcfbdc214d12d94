package fragment

import (
	"cmp"
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// A leader that steps down by plan passes its locks to the next, whose tokens and
// nonces then go on from its own, as if there had been no change.

// maxHandedOver keeps the note to one log entry of about 12 MiB. With more locks than that, all are lost.
const maxHandedOver = 500_000

// freeze keeps the locks as they are from now on. A settlement or transaction
// either reaches the log, or has touched no lock.
func (l *Leader) freeze() {
	l.settling.Lock()
	defer l.settling.Unlock()
	l.committing.Lock()
	defer l.committing.Unlock()
	l.frozen.Store(true)
	l.queue.close()
}

// Handover returns the note for the next leader, once Run has returned.
func (l *Leader) Handover() []byte {
	note, count := &pb.Handover{Term: l.term}, 0
	for _, f := range l.all() {
		f.mu.Lock()
		lists, n := f.describeLocks()
		note.Lists, count = append(note.Lists, lists...), count+n
		f.mu.Unlock()
	}
	if count > maxHandedOver {
		return nil
	}
	l.locks.mu.Lock()
	defer l.locks.mu.Unlock()
	note.LastNonce, note.Forgotten, note.Lapsed = l.locks.last.Load(), l.locks.forgotten, l.locks.order
	encoded, _ := note.MarshalVT() // generated code that cannot fail
	return encoded
}

func (f *fragment) describeLocks() (lists []*pb.LockedList, count int) {
	for s := range f.locking {
		if s.name.Kind != Outbox { // its pump starts afresh
			locked := s.describeLocks()
			lists, count = append(lists, locked), count+len(locked.Locks)+len(locked.Holds)
		}
	}
	return lists, count
}

func (s *list) describeLocks() *pb.LockedList {
	locked := &pb.LockedList{Entity: s.fragment.id.Entity, Fragment: s.fragment.id.Index, List: s.name.record(), Terms: s.fragment.terms}
	if s.hasSessions() {
		for h := range s.sessions.Holds() {
			locked.Holds = append(locked.Holds, &pb.SessionHold{Id: h.ID, Holder: h.Holder, Nonce: h.Nonce, Until: h.Until, OneByOne: h.OneByOne})
		}
	}
	holders := map[string]uint32{}
	for k := range s.locks.all() {
		if _, known := holders[k.holder]; !known {
			holders[k.holder], locked.Holders = uint32(len(holders)), append(locked.Holders, k.holder)
		}
		if !k.settling() { // then it has no receiver: it was seized, or has lapsed
			locked.Locks = append(locked.Locks, &pb.MessageLock{Counter: k.counter(), Nonce: k.nonce, Until: k.until, Holder: holders[k.holder]})
		}
	}
	slices.SortFunc(locked.Locks, func(a, b *pb.MessageLock) int { return cmp.Compare(a.Counter, b.Counter) })
	return locked
}

// inherit takes over the locks in a note.
func (l *Leader) inherit(encoded []byte) error {
	var note pb.Handover
	if err := note.UnmarshalVT(encoded); err != nil {
		return err
	}
	l.term, l.locks.forgotten = note.Term, note.Forgotten
	l.locks.last.Store(note.LastNonce)
	for _, nonce := range note.Lapsed {
		l.locks.lapse(nonce)
	}
	for _, locked := range note.Lists {
		c, err := l.inspect(ID{locked.Entity, locked.Fragment}, 0)
		if err != nil {
			continue // it has been deleted
		}
		err = l.takeOver(c.fragment, locked)
		if c.release(); err != nil {
			return err
		}
	}
	return nil
}

// takeOver takes one list's locks, with the fragment's mutex held.
func (l *Leader) takeOver(f *fragment, locked *pb.LockedList) *api.Error {
	id, name := f.id, listOf(locked.List)
	messages, err := view(l, func(r store.Reader) []message { return findLocked(r, id, name, locked.Locks) })
	if c := f.consumers[name.Consumer]; err == nil && c.alive() {
		f.terms = locked.Terms
		l.relock(c.list(name), locked, messages)
	}
	return err
}

// findLocked gives the message of each lock, or the zero message for one that is gone.
func findLocked(r store.Reader, id ID, name List, locks []*pb.MessageLock) []message {
	messages := make([]message, len(locks))
	var run *pb.Run
	for i, k := range locks {
		if run == nil || k.Counter > lastCounter(run) {
			first, _ := findMessage(r, id, name, k.Counter)
			run = first.run
		}
		if run != nil && k.Counter >= run.First {
			if m := (message{run, int(k.Counter - run.First)}); m.in(run.Live) {
				messages[i] = m
			}
		}
	}
	return messages
}

func (l *Leader) relock(s *list, locked *pb.LockedList, messages []message) {
	for _, h := range locked.Holds {
		l.hold(s, h.Id, h.Holder, h.Nonce, h.Until).OneByOne = h.OneByOne
	}
	for i, m := range messages {
		k := lock{message: m, nonce: locked.Locks[i].Nonce, until: locked.Locks[i].Until, holder: locked.Holders[locked.Locks[i].Holder]}
		if k.exists() && s.hasSessions() {
			k.hold = s.sessions.Holder(m.session())
		}
		if k.exists() && (k.hold != nil || !s.hasSessions()) {
			l.putLock(s, k)
		}
	}
}
