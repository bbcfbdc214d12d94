package fragment

import (
	"maps"
	"slices"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/routing"
	"github.com/busd/busd/session"
)

// A crossroads is what a fragment's leader knows of its entity's changes of routing.
type crossroads struct {
	// proposed is the last definition that has set out for the log.
	proposed *catalogpb.Entity
	marks    marks
	table    *routing.Table // compiled when it is first needed
	// awaited is nil unless the fragment may have gained keys that are still draining elsewhere.
	awaited *awaited
	// copying is set while its dedup records are being copied.
	copying *recordCopy
}

// awaited are the keys that have older messages. It is in memory only, so a new leader has heard from no fragment.
type awaited struct {
	entity *catalogpb.Entity
	change routing.Change
	// unheard are the old fragments that may still have any key that they have lost.
	unheard    []uint32
	byConsumer map[uint64]*pb.Remains
}

func (a *awaited) generation() uint32 { return a.entity.Routing.Generation }

func changeOf(entity *catalogpb.Entity) routing.Change {
	return routing.Change{From: routing.New(entity.Previous), To: routing.New(entity.Routing)}
}

// reroute brings the view up to a definition of the queue or topic.
func (l *Leader) reroute(f *fragment, entity *catalogpb.Entity) {
	if f.table = nil; entity.Version >= f.proposed.GetVersion() {
		f.proposed = entity
	}
	if entity.Handover == nil {
		f.copying = nil
	}
	if entity.Undrained > 0 && f.awaited != nil && f.awaited.generation() == entity.Routing.Generation {
		return
	}
	var next *awaited
	if entity.Undrained > 0 {
		if change := changeOf(entity); entity.Undrained > 1 || change.Gains(f.id.Index) {
			next = &awaited{entity: entity, change: change}
			for index := range routing.Width(entity.Previous) {
				next.unheard = append(next.unheard, index)
			}
		}
	}
	l.setAwaited(f, next)
}

// Await tells a fragment what the old ones have left, so that it withholds those keys and no more.
func (l *Leader) Await(id ID, generation uint32, remains []*pb.Remains) {
	c, err := l.acquire(id, 0)
	if err != nil {
		return
	}
	defer c.release()
	if last := c.fragment.awaited; last != nil && last.generation() == generation {
		next := &awaited{entity: last.entity, change: last.change, byConsumer: map[uint64]*pb.Remains{}}
		for _, r := range remains {
			next.byConsumer[r.Consumer] = r
		}
		next.unheard = next.byConsumer[0].GetUnheard()
		l.setAwaited(c.fragment, next)
	}
}

// setAwaited has each consumer look again at what it has passed over.
func (l *Leader) setAwaited(f *fragment, next *awaited) {
	last := f.awaited
	f.awaited = next
	for number, c := range f.consumers {
		s := c.lists[List{Consumer: number}]
		if s == nil || s.withheldFrom == 0 || last.same(next, number) {
			continue
		}
		s.rewind()
		l.hooks.Announce(f.id, s.name)
	}
}

func (a *awaited) same(b *awaited, consumer uint64) bool {
	if a == nil || b == nil || a.entity != b.entity || !slices.Equal(a.unheard, b.unheard) {
		return false
	}
	x, y := a.byConsumer[consumer], b.byConsumer[consumer]
	return x.GetEverything() == y.GetEverything() && maps.Equal(x.GetAges(), y.GetAges())
}

func (s *list) rewind() {
	if s.sessions != nil {
		s.sessions.Rescan()
	}
	s.forget()
	if s.caughtUp || s.withheldFrom < s.unread {
		s.unread, s.caughtUp = s.withheldFrom, false
	}
	s.withheldFrom = 0
}

// age is that of a key's oldest message on the old fragments. wasOn says if it may have been on one of them.
func (a *awaited) age(consumer uint64, hash uint32, wasOn func(index uint32) bool) uint32 {
	if len(a.unheard) > 0 && (a.entity.Undrained > 1 || slices.ContainsFunc(a.unheard, wasOn)) {
		return a.entity.Undrained
	}
	remains := a.byConsumer[consumer]
	return max(remains.GetEverything(), remains.GetAges()[hash])
}

// withholds reports whether a message must wait. If so it is offered again once it need not.
func (s *list) withholds(hash uint32, counter uint64) bool {
	a := s.fragment.awaited
	if a == nil || hash == 0 || s.name.Kind != Main {
		return false
	}
	withheld := a.age(s.name.Consumer, hash, func(index uint32) bool { return a.change.Loses(index, hash) }) > s.fragment.marks.age(counter)
	if withheld && (s.withheldFrom == 0 || counter < s.withheldFrom) {
		s.withheldFrom = counter
	}
	return withheld
}

// owns reports whether a session's new messages come here.
func (f *fragment) owns(name string) bool {
	entity := f.consumers[0].entity
	if entity.Routing.GetGeneration() == 0 && entity.Handover == nil {
		return true
	}
	if f.table == nil {
		f.table = routing.New(entity.Routing)
	}
	return owns(f.table, f.id, name)
}

func owns(table *routing.Table, id ID, name string) bool {
	owner, _ := table.Session(name) // it was routed before
	return owner == id.Index
}

// withholdsSession reports whether a session has yet to arrive from its old fragment.
func (s *list) withholdsSession(name string) bool {
	a := s.fragment.awaited
	if a == nil || !s.fragment.owns(name) {
		return false
	}
	wasOn := func(index uint32) bool {
		return index != s.fragment.id.Index && owns(a.change.From, ID{Index: index}, name)
	}
	withheld := a.age(s.name.Consumer, api.KeyHash(name), wasOn) > 0
	if withheld {
		s.withheldFrom = forever // sessions are found again through the index
	}
	return withheld
}

// keyToHoldUp gives the hash under which a transaction's sends wait in an outbox, so
// that if its key moves they are not passed by those of the key's next. While the entity
// drains that is 0 for a key that is at home, or the drain might never find the outbox clear.
func (c *consumer) keyToHoldUp(endings []ending, hold *session.Hold) (hash uint32) {
	f, moved := c.fragment, false
	switch {
	case hold != nil:
		hash, moved = api.KeyHash(hold.ID), !f.owns(hold.ID)
	case len(endings) == 0:
	case endings[0].list.hasSessions():
		name := endings[0].lock.session()
		hash, moved = api.KeyHash(name), !f.owns(name)
	default:
		hash = endings[0].lock.hash()
		moved = slices.ContainsFunc(endings, func(e ending) bool { return f.marks.age(e.lock.counter()) > 0 })
	}
	if entity := f.consumers[0].entity; !moved && entity.Undrained > 0 && entity.Handover == nil {
		return 0
	}
	return hash
}

// checkKeeps refuses a session that is on another fragment: one that has moved
// stays on its old fragment for as long as it has messages or a holder there.
func (l *Leader) checkKeeps(s *list, name string) *api.Error {
	if s.withholdsSession(name) {
		return errRerouted
	}
	if s.fragment.owns(name) {
		return nil
	}
	stays, err := l.hasMembers(s, name)
	if err == nil && !stays {
		return errRerouted
	}
	return err
}
