package fragment

import (
	"slices"

	"github.com/busd/busd/api"
	"github.com/busd/busd/meter"
)

// A head is what is known of the oldest message of a list that is active or locked.
type head struct {
	// from is a counter that it is not below.
	from uint64
	// enqueued is 0 if the list has changed since it was read.
	enqueued int64
}

// observe reports what a command did. It must be called with the fragment's mutex held.
func (l *Leader) observe(f *fragment, r *request, result *Result) {
	for _, changed := range result.tallies {
		f.consumer(changed.list.Consumer).list(changed.list).head.enqueued = 0
	}
	for _, arrived := range result.arrivals {
		head := &f.consumer(arrived.list.Consumer).list(arrived.list).head
		head.from = min(head.from, arrived.run.First)
	}
	for _, flow := range result.flows {
		if r.seized && r.cmd.GetSettle().GetForward() == nil { // an operator's doing
			flow.counts[meter.Completed], flow.counts[meter.Abandoned] = 0, 0
		}
		f.flowed(f.id, flow.consumer, flow.counts)
	}
}

// reportHanded reports the deliveries of one call together.
func (c *consumer) reportHanded() {
	if c.handed > 0 {
		_, number := Locate(c.entity, 0)
		c.fragment.flowed(c.fragment.id, number, meter.Counts{meter.Delivered: c.handed})
		c.handed = 0
	}
}

func (s *list) reportExpired(locks int) {
	if s.name.Kind == Main {
		s.fragment.flowed(s.fragment.id, s.name.Consumer, meter.Counts{meter.LockExpired: uint64(locks)})
	}
}

// A Backlog is what one fragment holds for a subscription, or for the queue or topic itself.
type Backlog struct {
	Consumer uint64
	Counts   *api.Counts
	// Oldest is when the oldest active or locked message was enqueued, in Unix microseconds; 0 without one.
	Oldest int64
}

// Backlogs describes each consumer of a fragment. It reads one record of each list that has changed since the last call.
func (l *Leader) Backlogs(id ID) (backlogs []Backlog) {
	own, err := l.acquire(id, 0)
	if err != nil {
		return nil
	}
	defer own.release()
	for number, c := range own.fragment.consumers {
		if c.alive() {
			b := Backlog{Consumer: number, Counts: &api.Counts{}, Oldest: l.oldest(c.lists[List{Consumer: number}])}
			c.count(b.Counts)
			backlogs = append(backlogs, b)
		}
	}
	return backlogs
}

func (l *Leader) oldest(s *list) int64 {
	if s == nil || s.messages == s.deferred+s.retrying {
		return 0
	}
	if s.head.enqueued == 0 {
		if read, _ := l.read(s.fragment.id, s.name, max(s.head.from, s.readyFrom), 1, ready); len(read) > 0 {
			s.head = head{read[0].counter(), read[0].run.Enqueued}
		}
	}
	return s.head.enqueued
}

// Locks gives each lock that a receiver has on a consumer's messages or sessions
// to a function, which must be quick, and must copy a message's lock to keep it.
func (l *Leader) Locks(id ID, number uint64, message func(*api.MessageLock), session func(*api.SessionLock)) *api.Error {
	c, err := l.acquire(id, number)
	if err != nil {
		return err
	}
	defer c.release()
	now, described := l.store.Now(), &api.MessageLock{}
	for name, s := range c.lists {
		if !slices.Contains([]Kind{Main, DeadLetters, TransferDeadLetters}, name.Kind) {
			continue
		}
		for k := range s.locks.all() {
			if k.settling() || k.expiry() <= now {
				continue
			}
			*described = api.MessageLock{
				Sequence: api.Sequence(id.Index, k.counter()), Subqueue: api.Subqueue(name.Kind), Holder: k.holder,
				LockedUntilUnixMicros: k.expiry(), EnqueuedUnixMicros: k.run.Enqueued, DeliveryCount: k.deliveries(),
			}
			if name.Kind == Main {
				described.DeliveryCount++
			}
			if k.hold != nil {
				described.Holder, described.SessionId = k.hold.Holder, new(k.hold.ID)
			}
			message(described)
		}
	}
	if c.sessions != nil {
		for h := range c.sessions.Holds() {
			if h.Active(now) {
				session(&api.SessionLock{Id: h.ID, Fragment: id.Index, Holder: h.Holder, LockedUntilUnixMicros: h.Until, Messages: uint32(len(h.Locked))})
			}
		}
	}
	return nil
}
