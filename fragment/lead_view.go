package fragment

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/meter"
	"github.com/busd/busd/session"
)

// fragment is the leader's view of one fragment. Its mutex guards all that hangs from it.
type fragment struct {
	id     ID
	flowed func(ID, uint64, meter.Counts)

	mu        sync.Mutex
	consumers map[uint64]*consumer
	size      int64
	// locking has the lists that have had locks since they were last looked at.
	locking map[*list]struct{}
	// timerDue and lockDue are the earliest that a timer fires and a lock expires.
	timerDue, lockDue  int64
	sweeping, onAgenda bool
	crossroads
	whereabouts
	// arrived is when a move last brought it into service here.
	arrived int64
}

// consumer is the queue or topic itself, or one subscription.
type consumer struct {
	fragment *fragment
	entity   *catalogpb.Entity
	lists    map[List]*list
	sessions *session.Table // nil unless it has them
	// handed counts the deliveries since it was acquired.
	handed uint64
}

func (l *Leader) lookup(id ID) *fragment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.fragments[id]
}

func (l *Leader) all() []*fragment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Collect(maps.Values(l.fragments))
}

// acquire returns a consumer with its fragment's mutex held, until release.
func (l *Leader) acquire(id ID, consumer uint64) (*consumer, *api.Error) {
	c, err := l.inspect(id, consumer)
	if err == nil && c.fragment.away {
		c.release()
		return nil, ErrMoved
	}
	return c, err
}

// inspect is like acquire, and works on a sealed fragment too.
func (l *Leader) inspect(id ID, consumer uint64) (*consumer, *api.Error) {
	f := l.lookup(id)
	if f == nil {
		return nil, errDeleted
	}
	if f.mu.Lock(); l.frozen.Load() {
		f.mu.Unlock()
		return nil, errStopped
	}
	if c := f.consumers[consumer]; c.alive() && f.consumers[0].alive() {
		return c, nil
	}
	defer f.mu.Unlock()
	if isInert(f.residence.GetStay()) {
		return nil, ErrMoved
	}
	return nil, errDeleted
}

func (c *consumer) release() {
	c.reportHanded()
	c.fragment.mu.Unlock()
}

func (c *consumer) alive() bool { return c != nil && c.entity != nil && !c.entity.Deleted }

func (c *consumer) lockDuration() time.Duration {
	return c.entity.Settings.GetLockDuration().AsDuration()
}

func (f *fragment) consumer(number uint64) *consumer {
	if f.consumers[number] == nil {
		f.consumers[number] = &consumer{fragment: f, lists: map[List]*list{}}
	}
	return f.consumers[number]
}

func (c *consumer) list(name List) *list {
	if c.lists[name] == nil {
		c.lists[name] = &list{name: name, consumer: c}
	}
	return c.lists[name]
}

// absorb brings the leader's view up to an applied command.
func (l *Leader) absorb(r *request, result *Result) {
	id := ID{r.cmd.Entity, r.cmd.Fragment}
	f := l.lookup(id)
	if result.exists != (f != nil) {
		l.mu.Lock()
		if result.exists {
			f = &fragment{id: id, flowed: l.hooks.Flowed, consumers: map[uint64]*consumer{}, locking: map[*list]struct{}{}}
			l.fragments[id] = f
		} else {
			delete(l.fragments, id)
			l.bytes.Add(-f.size)
		}
		l.mu.Unlock()
	}
	if !result.exists {
		return
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.noteSent(r.cmd); result.marks != nil {
		f.marks = result.marks
	}
	for _, entity := range result.defined {
		l.define(f, entity)
	}
	for _, changed := range result.tallies {
		s := f.consumer(changed.list.Consumer).list(changed.list)
		l.grow(f, changed.bytes-s.bytes)
		s.tally = changed.tally
	}
	l.observe(f, r, result)
	l.conclude(r, result.undone)
	for _, arrived := range result.arrivals {
		l.arrive(f.consumers[arrived.list.Consumer].list(arrived.list), arrived.run, arrived.mask)
	}
	for _, number := range result.dropped {
		for _, s := range f.consumers[number].lists {
			l.grow(f, -s.bytes)
			delete(f.locking, s)
		}
		delete(f.consumers, number)
	}
	f.forgetOutboxes(r.cmd.GetForget().GetOutboxes())
	if result.residence != nil {
		l.reside(f, r.cmd, result)
	}
	if result.ruleErrors > 0 {
		l.hooks.RuleErrors(result.ruleErrors)
	}
	if f.timerDue = result.nextDue; r.cmd.GetSweep() != nil {
		f.sweeping = false
		l.sweepIfDue(f, l.store.Now())
	} else if result.residence != nil && l.configured.Load() { // a move waits for its clearing
		l.sweepIfDue(f, l.store.Now())
	}
	l.agenda.wakeAt(f, f.timerDue)
}

func (l *Leader) define(f *fragment, entity *catalogpb.Entity) {
	_, number := Locate(entity, f.id.Index)
	c := f.consumer(number)
	if c.entity = entity; entity.Settings.GetSessions() && c.sessions == nil {
		c.sessions = session.NewTable()
	}
	if number == 0 {
		l.reroute(f, entity)
	}
}

func (l *Leader) grow(f *fragment, bytes int64) {
	f.size += bytes
	l.bytes.Add(bytes)
}

// arrive makes ready messages known to receivers.
func (l *Leader) arrive(s *list, run *pb.Run, mask uint64) {
	announce := !s.hasSessions()
	for m := range each(run, mask) {
		switch {
		case s.hasSessions():
			announce = s.sessions.Arrived(m.session(), m.counter()) || announce
		case m.inLine():
			s.arriveInLine(m)
		default:
			s.offer(m)
		}
	}
	if announce {
		l.hooks.Announce(s.fragment.id, s.name)
	}
}

func (s *list) hasSessions() bool { return s.sessions != nil && s.name.Kind == Main }

// Counts sums the messages of a subscription or, for consumer 0, of the whole fragment.
func (l *Leader) Counts(id ID, number uint64) *api.Counts {
	counts := &api.Counts{}
	c, err := l.inspect(id, number)
	if err != nil {
		return counts
	}
	defer c.release()
	if number != 0 {
		c.count(counts)
		return counts
	}
	for _, c := range c.fragment.consumers {
		if c.alive() {
			c.count(counts)
		}
	}
	return counts
}

func (c *consumer) count(counts *api.Counts) {
	for name, s := range c.lists {
		counts.Bytes += uint64(s.bytes)
		switch name.Kind {
		case Main:
			counts.Active += uint64(max(s.ready(), 0))
			counts.Locked += uint64(s.locks.count - s.lockedAside)
			counts.Deferred += uint64(s.deferred)
			counts.Retrying += uint64(s.retrying)
		case DeadLetters:
			counts.DeadLetter += uint64(s.messages)
		case TransferDeadLetters:
			counts.TransferDeadLetter += uint64(s.messages)
		case Scheduled, overflow:
			counts.Scheduled += uint64(s.messages)
		case Outbox:
			counts.Transfer += uint64(s.messages)
		}
	}
}

// Size is the bytes of one fragment's messages and session state.
func (l *Leader) Size(id ID) uint64 {
	c, err := l.inspect(id, 0)
	if err != nil {
		return 0
	}
	defer c.release()
	return uint64(c.fragment.size)
}

// Bytes is the size of all the fragments in the store.
func (l *Leader) Bytes() uint64 { return uint64(l.bytes.Load()) }

// AnnounceAll announces each list that has messages.
func (l *Leader) AnnounceAll() {
	for _, f := range l.all() {
		f.mu.Lock()
		l.announceLists(f)
		f.mu.Unlock()
	}
}

func (l *Leader) announceLists(f *fragment) {
	for _, c := range f.consumers {
		for name, s := range c.lists {
			if s.messages > 0 {
				l.hooks.Announce(f.id, name)
			}
		}
	}
}
