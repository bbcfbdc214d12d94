package fragment

import (
	"maps"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/routing"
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

// awaited are the keys that have older messages. It is in memory only, so a new leader withholds all until it is told.
type awaited struct {
	generation uint32
	unknown    uint32
	byConsumer map[uint64]*pb.Remains
}

// Gains reports whether a fragment must wait for any other, by a definition of its queue or topic.
func Gains(entity *catalogpb.Entity, index uint32) bool {
	return entity.Undrained > 1 || entity.Undrained == 1 && changeOf(entity).Gains(index)
}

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
	switch {
	case f.awaited != nil && f.awaited.generation == entity.Routing.GetGeneration() && entity.Undrained > 0:
	case Gains(entity, f.id.Index):
		l.setAwaited(f, &awaited{generation: entity.Routing.Generation, unknown: entity.Undrained})
	case f.awaited != nil:
		l.setAwaited(f, nil)
	}
}

// Await tells a fragment what the others have left, so that it withholds those keys and no more.
func (l *Leader) Await(id ID, generation uint32, remains []*pb.Remains) {
	c, err := l.acquire(id, 0)
	if err != nil {
		return
	}
	defer c.release()
	if f := c.fragment; f.awaited != nil && f.awaited.generation == generation {
		next := &awaited{generation: generation, byConsumer: map[uint64]*pb.Remains{}}
		for _, r := range remains {
			next.byConsumer[r.Consumer] = r
		}
		l.setAwaited(f, next)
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
	if a == nil || b == nil || a.unknown != b.unknown || a.generation != b.generation {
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

// awaits reports whether a key has messages elsewhere that are older than an age.
func (s *list) awaits(hash, age uint32) bool {
	a := s.fragment.awaited
	if a == nil || hash == 0 || s.name.Kind != Main {
		return false
	}
	remains := a.byConsumer[s.name.Consumer]
	return max(a.unknown, remains.GetEverything(), remains.GetAges()[hash]) > age
}

// withholds reports whether a message must wait. If so it is offered again once it need not.
func (s *list) withholds(hash uint32, counter uint64) bool {
	if s.fragment.awaited == nil || !s.awaits(hash, s.fragment.marks.age(counter)) {
		return false
	}
	if s.withheldFrom == 0 || counter < s.withheldFrom {
		s.withheldFrom = counter
	}
	return true
}

// owns reports whether a session's new messages come here.
func (f *fragment) owns(session string) bool {
	entity := f.consumers[0].entity
	if entity.Routing.GetGeneration() == 0 && entity.Handover == nil {
		return true
	}
	if f.table == nil {
		f.table = routing.New(entity.Routing)
	}
	return owns(f.table, f.id, session)
}

func owns(table *routing.Table, id ID, session string) bool {
	owner, _ := table.Session(session) // it was routed before
	return owner == id.Index
}

// withholdsSession reports whether a session has yet to arrive from its old fragment.
func (s *list) withholdsSession(name string) bool {
	return s.fragment.awaited != nil && s.fragment.owns(name) && s.withholds(api.KeyHash(name), forever)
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
