package fragment

import (
	"bytes"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// An ownership keeps a consumer's main list to one member of its group. Who that
// is goes through the log, and renewals do not: a new leader gives the owner that
// it finds a whole timeout, which outlasts any that an earlier leader can have promised.
type ownership struct {
	// Owner has no member while there is none. It is replaced, and never changed.
	*pb.Owner
	until int64
	// logged is set once the record is on disk, and told once its member may know the epoch.
	logged, told bool
	// draining holds deliveries back until the locks that were there have ended.
	draining bool
}

func (o *ownership) taken() bool { return o != nil && len(o.Member) > 0 }

// A Right is what a receiver shows for a fragment that has an owner. The zero value is an outsider's.
type Right struct {
	Epoch uint64
	// AfterLoss says that messages may have been locked for it that it never got.
	AfterLoss bool
}

var errFragmentLost = api.ErrFragmentLost.Withf("its ownership has lapsed or been given up, and another member may have it")

// ownership reads the record on first use, and ends it if it has lapsed.
func (l *Leader) ownership(s *list, now int64) (*ownership, *api.Error) {
	if s.owner == nil {
		key := s.fragment.id.ownerKey(s.name.Consumer)
		record, err := view(l, func(r store.Reader) *pb.Owner {
			record := &pb.Owner{}
			r.Get(key, record)
			return record
		})
		if err != nil {
			return nil, err
		}
		s.owner = &ownership{Owner: record, logged: true, told: true}
		l.extend(s, now)
	}
	l.expireOwner(s, now)
	return s.owner, nil
}

func (l *Leader) extend(s *list, now int64) {
	if o := s.owner; o.taken() {
		o.until, s.fragment.locking[s] = now+o.Timeout, struct{}{}
		l.expireAt(s.fragment, o.until)
	}
}

// expireOwner reports whether the list still has one.
func (l *Leader) expireOwner(s *list, now int64) bool {
	if s.owner.taken() && s.owner.until <= now {
		l.queue.push(l.disown(s))
	}
	return s.owner.taken()
}

func (l *Leader) disown(s *list) *request {
	l.hooks.Announce(s.fragment.id, s.name) // to the receivers outside the group
	return s.setOwner(&pb.Owner{Epoch: s.owner.Epoch})
}

// setOwner returns a request that must be queued before the fragment's mutex is released.
func (s *list) setOwner(record *pb.Owner) *request {
	s.owner = &ownership{Owner: record}
	cmd := command(s.fragment.id)
	cmd.Kind = &pb.Command_SetOwner{SetOwner: &pb.SetOwner{Consumer: s.name.Consumer, Owner: record}}
	return &request{cmd: cmd}
}

// inUse reports whether a receiver has any of the list's messages in their order, or any of its sessions.
func (s *list) inUse() bool {
	return s.locks.count > s.lockedAside || s.hasSessions() && s.sessions.Held() > 0
}

// admits reports whether a receiver may take from a list now.
func (l *Leader) admits(s *list, right Right, now int64) (bool, *api.Error) {
	if s.name.Kind != Main {
		return true, nil
	}
	o, err := l.ownership(s, now)
	switch {
	case right.Epoch == 0:
		return err == nil && !o.taken(), nil
	case err != nil:
		return false, err
	case !o.taken() || !o.told || o.Epoch != right.Epoch:
		return false, errFragmentLost
	}
	o.draining = (o.draining || right.AfterLoss) && s.inUse()
	return !o.draining, nil
}

// withOwnership runs use with the fragment's mutex held, and then waits for the request that it returns, if any.
func (l *Leader) withOwnership(id ID, consumer uint64, use func(s *list, o *ownership, now int64) *request) *api.Error {
	c, err := l.acquire(id, consumer)
	if err != nil {
		return err
	}
	s, now := c.list(List{Consumer: consumer}), l.store.Now()
	var r *request
	o, err := l.ownership(s, now)
	if err == nil {
		r = use(s, o, now)
	}
	if r == nil {
		c.release()
		return err
	}
	set, wait := s.owner, awaitResults(r)
	l.queue.push(r)
	c.release()
	err = wait()[0].err

	c.fragment.mu.Lock()
	defer c.release()
	set.logged = err == nil
	return err
}

// Own asks for a fragment, and returns its epoch once the member may receive from it.
// Until then it returns 0, and the member must ask again within its timeout to keep its place.
func (l *Leader) Own(id ID, consumer uint64, member []byte, timeout time.Duration) (epoch uint64, err *api.Error) {
	err = l.withOwnership(id, consumer, func(s *list, o *ownership, now int64) *request {
		// An owner that asks again has lost its epoch, and perhaps messages too, so it starts anew.
		if o.taken() && (!bytes.Equal(o.Member, member) || o.logged && !o.told) {
			return nil
		}
		// The time keeps epochs rising even if a salvage has lost the record.
		r := s.setOwner(&pb.Owner{Member: bytes.Clone(member), Epoch: max(o.Epoch+1, uint64(now)), Timeout: timeout.Microseconds()})
		l.extend(s, now)
		return r
	})
	if err != nil {
		return 0, err
	}
	err = l.withOwnership(id, consumer, func(s *list, o *ownership, now int64) *request {
		if bytes.Equal(o.Member, member) && o.logged && !o.told {
			if l.extend(s, now); !s.inUse() {
				o.told, epoch = true, o.Epoch
			}
		}
		return nil
	})
	return epoch, err
}

// RenewOwnership starts the owner's timeout again.
func (l *Leader) RenewOwnership(id ID, consumer uint64, member []byte, epoch uint64) *api.Error {
	lost := errFragmentLost
	if err := l.withOwnership(id, consumer, func(s *list, o *ownership, now int64) *request {
		if bytes.Equal(o.Member, member) && o.Epoch == epoch {
			l.extend(s, now)
			lost = nil
		}
		return nil
	}); err != nil {
		return err
	}
	return lost
}

// Disown gives a fragment up, if the member has it under that epoch or, for 0, any.
func (l *Leader) Disown(id ID, consumer uint64, member []byte, epoch uint64) *api.Error {
	return l.withOwnership(id, consumer, func(s *list, o *ownership, _ int64) *request {
		if bytes.Equal(o.Member, member) && (epoch == 0 || o.Epoch == epoch) {
			return l.disown(s)
		}
		return nil
	})
}
