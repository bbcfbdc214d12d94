package fragment

import (
	"context"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// purgeStepMessages bounds one commit of a purge.
const purgeStepMessages = 4096

// Purge removes the messages that are in a list now and not locked, and returns
// how many it removed. It goes in steps, between which other work commits.
func (l *Leader) Purge(ctx context.Context, id ID, name List) (purged uint64, _ *api.Error) {
	through, err := view(l, func(r store.Reader) uint64 {
		var header pb.Header
		r.Get(id.headerKey(), &header)
		if name.Kind == TransferDeadLetters {
			return header.OutboxCounter
		}
		return header.Counter
	})
	for from := uint64(0); err == nil && from <= through; err = api.AsError(ctx.Err()) {
		var r *request
		if r, from, err = l.purgeStep(id, name, from, through); err != nil {
			break
		}
		if len(r.ends) > 0 {
			if err = l.commit(r)[0].err; err != nil {
				break
			}
			purged += uint64(len(r.ends))
		}
	}
	return purged, err
}

func (l *Leader) purgeStep(id ID, name List, from, through uint64) (_ *request, next uint64, _ *api.Error) {
	c, err := l.acquire(id, name.Consumer)
	if err != nil {
		return nil, 0, err
	}
	defer c.release()
	s, now := c.list(name), l.store.Now()
	read, err := l.read(id, name, from, purgeStepMessages, live)
	if err != nil {
		return nil, 0, err
	}
	r, cmd := newSettle(s)
	for _, m := range read {
		if m.counter() <= through && !s.locked(m) && !m.expired(now) {
			l.seize(r, cmd, s, m)
		}
	}
	s.forget()
	if len(read) < purgeStepMessages {
		return r, through + 1, nil
	}
	return r, read[len(read)-1].counter() + 1, nil
}

// seize locks a message only to end the lock with a command.
func (l *Leader) seize(r *request, cmd *pb.Settle, s *list, m message) {
	l.lock(s, lock{message: m})
	r.seized = true
	r.end(cmd, s, s.locks.get(m.counter()), nil)
}
