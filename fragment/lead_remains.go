package fragment

import (
	"iter"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/routing"
	"github.com/busd/busd/session"
	"github.com/busd/busd/store"
)

const (
	// maxRemains bounds the keys that one consumer of one fragment lists.
	maxRemains = 1 << 18
	// sessionsPerRead is how many sessions a survey reads at a time.
	sessionsPerRead = 1024
)

// A survey finds what a fragment has left of the keys that have moved. That only
// shrinks, so it needs no one moment's view, and keeps nothing waiting.
type survey struct {
	*Leader
	id     ID
	entity *catalogpb.Entity
	change routing.Change
	marks  marks
}

func (l *Leader) survey(id ID, generation uint32) (_ *survey, consumers map[uint64]*catalogpb.Entity, _ *api.Error) {
	c, err := l.acquire(id, 0)
	if err != nil {
		return nil, nil, err
	}
	defer c.release()
	if c.entity.Routing.GetGeneration() != generation || c.entity.Undrained == 0 {
		return nil, nil, errRerouted
	}
	consumers = map[uint64]*catalogpb.Entity{}
	for number, c := range c.fragment.consumers {
		if c.alive() {
			consumers[number] = c.entity
		}
	}
	return &survey{l, id, c.entity, changeOf(c.entity), c.fragment.marks}, consumers, nil
}

// Remains lists what holds up the keys that have moved, for each consumer that has any.
func (l *Leader) Remains(id ID, generation uint32) (all []*pb.Remains, _ *api.Error) {
	s, consumers, err := l.survey(id, generation)
	for number, consumer := range consumers {
		remains := &pb.Remains{Consumer: number, Ages: map[uint32]uint32{}}
		switch settings := consumer.Settings; {
		case settings.GetSessions():
			err = s.sessions(remains)
		case settings.GetOrderedByKey():
			err = s.messages(remains, func(run *pb.Run) uint64 { return run.Live &^ run.Deferred })
		default:
			err = s.messages(remains, ready)
		}
		if err == nil { // last, since those may have led to these
			err = s.outboxes(remains, consumer)
		}
		if err != nil {
			break
		}
		if len(remains.Ages) > 0 || remains.Everything > 0 {
			all = append(all, remains)
		}
	}
	return all, err
}

// note reports whether there is room for more. Keys must come oldest first.
func note(remains *pb.Remains, hash, age uint32) bool {
	if remains.Everything == 0 {
		remains.Ages[hash] = max(remains.Ages[hash], age)
	}
	if len(remains.Ages) > maxRemains {
		for _, age := range remains.Ages {
			remains.Everything = max(remains.Everything, age)
		}
		clear(remains.Ages)
	}
	return remains.Everything == 0
}

// read fills in remains of its own, since a read that has failed may still be running.
func (s *survey) read(remains *pb.Remains, fill func(store.Reader, *pb.Remains)) *api.Error {
	found, err := view(s.Leader, func(r store.Reader) *pb.Remains {
		found := &pb.Remains{Ages: map[uint32]uint32{}}
		fill(r, found)
		return found
	})
	if err == nil {
		Merge(remains, found)
	}
	return err
}

// Merge adds what remains of a consumer's keys in one place to what does in others.
func Merge(into, more *pb.Remains) {
	for hash, age := range more.Ages {
		into.Ages[hash] = max(into.Ages[hash], age)
	}
	into.Everything, into.IdleStates = max(into.Everything, more.Everything), into.IdleStates || more.IdleStates
	into.Messages, into.Sessions = into.Messages+more.Messages, into.Sessions+more.Sessions
	into.Unheard = append(into.Unheard, more.Unheard...)
	if into.Session == "" {
		into.Session, into.Holder = more.Session, more.Holder
	}
}

func (s *survey) messages(remains *pb.Remains, holdsUp func(*pb.Run) uint64) *api.Error {
	list := List{Consumer: remains.Consumer}
	return s.read(remains, func(r store.Reader, found *pb.Remains) {
		for m := range scanMessages(r, s.id, list, 0, holdsUp) {
			age := s.marks.age(m.counter())
			if age == 0 {
				return
			}
			if hash := m.hash(); s.mayHaveLost(hash) {
				found.Messages++
				note(found, hash, age)
			}
		}
	})
}

// mayHaveLost reports whether a key may go on elsewhere. After several changes, even one that is here now may have been away.
func (s *survey) mayHaveLost(hash uint32) bool {
	return hash != 0 && (s.entity.Undrained > 1 || s.change.Loses(s.id.Index, hash))
}

// outboxes looks for what is on its way out, which a key's later messages must not pass.
func (s *survey) outboxes(remains *pb.Remains, consumer *catalogpb.Entity) *api.Error {
	first, last := List{remains.Consumer, Outbox, 0}, List{remains.Consumer, Outbox, Returning}
	return s.read(remains, func(r store.Reader, found *pb.Remains) {
		for key := range r.Scan(s.id.tallyKey(first), s.id.tallyKey(last)) {
			outbox := parseList(key)
			if outbox.Target == s.id.Entity { // it may be waiting for the room that withheld messages take
				continue
			}
			for m := range scanMessages(r, s.id, outbox, 0, live) {
				if age := s.ageInOutbox(m, outbox, consumer); age > 0 {
					found.Messages++
					note(found, m.hash(), age)
				}
			}
		}
	})
}

// ageInOutbox is 0 for a message that holds nothing up.
func (s *survey) ageInOutbox(m message, outbox List, consumer *catalogpb.Entity) uint32 {
	switch origin := cell(m.run.Origins, m.position); {
	case m.hash() == 0 || m.run.History.GetDeadLetterSource() == consumer.Name:
		return 0
	case outbox.Target != Diverted && !consumer.Settings.GetSessions() && !s.mayHaveLost(m.hash()):
		return 0
	case origin != 0: // it was forwarded
		return s.marks.age(api.CounterOf(origin))
	default: // a transaction has sent it
		return s.entity.Undrained
	}
}

// moved yields the sessions of a listing that now belong to another fragment, from a key on.
func (s *survey) moved(r store.Reader, list func(store.Reader, []byte, int) []string, from []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		for names := list(r, from, sessionsPerRead); len(names) > 0; names = list(r, session.After(names[len(names)-1]), sessionsPerRead) {
			for _, name := range names {
				if !owns(s.change.To, s.id, name) && !yield(name) {
					return
				}
			}
		}
	}
}

// sessions looks for messages, then holders, then state: only a session with
// messages can gain a holder, and only one with a holder can gain state.
func (s *survey) sessions(remains *pb.Remains) *api.Error {
	index := s.id.sessions(remains.Consumer)
	err := s.read(remains, func(r store.Reader, found *pb.Remains) {
		for name := range s.moved(r, index.WithMessages, nil) {
			found.Session, found.Sessions = name, found.Sessions+1
			if !note(found, api.KeyHash(name), 1) {
				return
			}
		}
	})
	if err == nil {
		err = s.holders(remains)
	}
	if err != nil {
		return err
	}
	busy := len(remains.Ages)
	err = s.read(remains, func(r store.Reader, found *pb.Remains) {
		for name := range s.moved(r, index.WithState, nil) {
			if !note(found, api.KeyHash(name), 1) {
				return
			}
		}
	})
	remains.IdleStates = len(remains.Ages) > busy || remains.Everything > 0
	return err
}

func (s *survey) holders(remains *pb.Remains) *api.Error {
	c, err := s.acquire(s.id, remains.Consumer)
	if err != nil {
		return err
	}
	defer c.release()
	for h := range c.sessions.Unfreed() {
		if c.fragment.owns(h.ID) {
			continue
		}
		hash := api.KeyHash(h.ID)
		if remains.Session, remains.Holder = h.ID, h.Holder; remains.Ages[hash] == 0 && remains.Everything == 0 {
			remains.Sessions++
			h.Retire(s.Now())
		}
		note(remains, hash, 1)
	}
	return nil
}
