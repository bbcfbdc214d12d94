package fragment

import (
	"context"
	"math"
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// purgeStepMessages bounds one commit of a purge.
const purgeStepMessages = 4096

// Purge removes the first so many messages that are in a list now, match a query and are
// not locked, and returns how many it removed or, in a dry run, would. It locks no others.
// It goes in steps, between which other work commits.
func (l *Leader) Purge(ctx context.Context, id ID, name List, q *Query, limit uint64, dryRun bool) (purged uint64, err *api.Error) {
	for at := (&pb.Position{}); err == nil && purged < limit && !Finished(at); {
		var matches *Matches
		if matches, err = l.Search(id, name, q, at, Room{int(min(limit-purged, purgeStepMessages)), math.MaxInt}); err != nil {
			break
		}
		var n int
		if n, err = l.purgeStep(matches, q, dryRun); err == nil {
			purged, err = purged+uint64(n), api.AsError(ctx.Err())
		}
	}
	return purged, err
}

func (l *Leader) purgeStep(matches *Matches, q *Query, dryRun bool) (purged int, _ *api.Error) {
	c, err := l.acquire(matches.id, matches.list.Consumer)
	if err != nil {
		return 0, err
	}
	s, now := c.list(matches.list), l.store.Now()
	doomed, err := matches.current(q)
	doomed = slices.DeleteFunc(doomed, func(m message) bool { return s.locked(m) || m.expired(now) })
	if dryRun || len(doomed) == 0 {
		c.release()
		return len(doomed), err
	}
	if s.name.Kind == Scheduled {
		c.release()
		return l.cancelAll(matches.id, doomed)
	}
	r, cmd := newSettle(s)
	for _, m := range doomed {
		l.seize(r, cmd, s, m)
	}
	s.forget()
	c.release()
	return len(doomed), l.commit(r)[0].err
}

// cancelAll removes scheduled messages, and counts those that had not become active meanwhile.
func (l *Leader) cancelAll(id ID, scheduled []message) (canceled int, _ *api.Error) {
	counters := make([]uint64, len(scheduled))
	for i, m := range scheduled {
		counters[i] = m.counter()
	}
	outcomes, err := l.Cancel(id, counters)
	return len(slices.DeleteFunc(outcomes, Outcome.decided)), err
}

// seize locks a message only to end the lock with a command.
func (l *Leader) seize(r *request, cmd *pb.Settle, s *list, m message) {
	l.lock(s, lock{message: m})
	r.seized = true
	r.end(cmd, s, s.locks.get(m.counter()), nil)
}

// Cancel removes scheduled messages, and returns an outcome for each.
func (l *Leader) Cancel(id ID, counters []uint64) ([]Outcome, *api.Error) {
	cmd := command(id)
	cmd.Kind = &pb.Command_Cancel{Cancel: &pb.Cancel{Counters: counters}}
	result := l.commit(&request{cmd: cmd})[0]
	return result.outcomes, result.err
}
