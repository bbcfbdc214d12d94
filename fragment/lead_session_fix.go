package fragment

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/session"
	"github.com/busd/busd/store"
)

// ReleaseSession closes a session for its holder, if it has one, and returns once another receiver can have it.
func (l *Leader) ReleaseSession(id ID, consumer uint64, name string) (*api.ReleaseSessionResponse, *api.Error) {
	c, err := l.acquire(id, consumer)
	if err != nil {
		return nil, err
	}
	h := c.sessions.Holder(name)
	if h == nil || c.sessions.Find(h.Nonce) == nil {
		c.release()
		return &api.ReleaseSessionResponse{}, nil
	}
	l.endHold(c.list(List{Consumer: consumer}), h, 0)
	c.release()
	select {
	case <-h.Free:
	case <-l.Stopped():
	}
	return &api.ReleaseSessionResponse{Released: true, Holder: h.Holder}, nil
}

const staleStepSessions = 1024

// ClearStaleSessions removes old state from the sessions that have no messages and no
// holder, but for some, which are sorted. It adds them to a total.
func (l *Leader) ClearStaleSessions(
	ctx context.Context, id ID, consumer uint64, request *api.ClearStaleSessionsRequest, keep []string, total *api.ClearStaleSessionsResponse,
) *api.Error {
	list, before := List{Consumer: consumer}, l.store.Now()-request.OlderThan.AsDuration().Microseconds()
	for from := []byte(nil); ; {
		names, err := view(l, func(r store.Reader) []string { return id.sessions(consumer).WithState(r, from, staleStepSessions) })
		if err = cmp.Or(err, api.AsError(ctx.Err())); err != nil || len(names) == 0 {
			return err
		}
		from = session.After(names[len(names)-1])
		names = slices.DeleteFunc(names, func(name string) bool {
			_, kept := slices.BinarySearch(keep, name)
			return kept
		})
		stale, err := l.stale(id, list, names, before)
		if err == nil && len(stale) > 0 {
			stale, err = l.clearStates(id, list, slices.Collect(maps.Keys(stale)), before, request.DryRun)
		}
		if err != nil {
			return err
		}
		for _, size := range stale {
			total.Sessions, total.StateBytes = total.Sessions+1, total.StateBytes+uint64(size)
		}
	}
}

// stale gives the size of the state of those sessions that have no message, and set it no later than a time.
func (l *Leader) stale(id ID, list List, names []string, before int64) (map[string]uint32, *api.Error) {
	return view(l, func(r store.Reader) map[string]uint32 {
		index, stale := id.sessions(list.Consumer), map[string]uint32{}
		for _, name := range names {
			if state := index.State(r, name); state != nil && state.Updated <= before && index.Backlog(r, name) == 0 {
				stale[name] = state.Size
			}
		}
		// The index leaves out deferred messages, whose numbers a session's state often keeps.
		var tally pb.Tally
		if r.Get(id.tallyKey(list), &tally); tally.Deferred > 0 && len(stale) > 0 {
			for m := range scanMessages(r, id, list, 0, (*pb.Run).GetDeferred) {
				delete(stale, m.session())
			}
		}
		return stale
	})
}

// clearStates holds the sessions that are free, so that no receiver can use one between a second look and its clearing.
func (l *Leader) clearStates(id ID, name List, names []string, before int64, dryRun bool) (map[string]uint32, *api.Error) {
	c, err := l.acquire(id, name.Consumer)
	if err != nil {
		return nil, err
	}
	s, holds := c.list(name), map[string]*session.Hold{}
	names = slices.DeleteFunc(names, func(name string) bool { return c.sessions.Holder(name) != nil })
	if !dryRun {
		for _, name := range names {
			holds[name] = l.hold(s, name, "busd, to clear its state", l.locks.issue()&nonceMask, l.store.Now()+time.Minute.Microseconds())
		}
	}
	c.release()
	stale, err := l.stale(id, name, names, before)
	if err != nil || dryRun {
		return stale, err
	}

	if _, err = l.acquire(id, name.Consumer); err != nil {
		return nil, err
	}
	var requests []*request
	for name, h := range holds {
		if c.sessions.Find(h.Nonce) == nil {
			delete(stale, name)
			continue
		}
		if _, still := stale[name]; still {
			r := stateRequest(id, &pb.SetState{Consumer: s.name.Consumer, Session: name}, nil)
			r.write(s, h)
			requests = append(requests, r)
		}
		l.endHold(s, h, 0)
	}
	c.release()
	for _, result := range l.commit(requests...) {
		err = cmp.Or(err, result.err)
	}
	return stale, err
}
