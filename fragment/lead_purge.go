package fragment

import (
	"context"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

var complete = &api.Settlement{Action: api.Action_ACTION_COMPLETE}

// Purge removes the messages that are in a list now and not locked, and returns
// how many it removed. It goes in steps, between which other work commits.
func (l *Leader) Purge(ctx context.Context, id ID, name List) (purged uint64, _ *api.Error) {
	var header pb.Header
	if l.store.View(func(r store.Reader) { r.Get(id.headerKey(), &header) }) != nil {
		return 0, errStopped
	}
	for ctx.Err() == nil {
		r, err := l.purgeStep(id, name, header.Counter)
		if err != nil || len(r.unlock) == 0 {
			return purged, err
		}
		done := make(chan *api.Error, 1)
		r.done = func(result *Result) { done <- result.err }
		l.queue.push(r)
		if err := <-done; err != nil {
			return purged, err
		}
		purged += uint64(len(r.unlock))
	}
	return purged, api.AsError(ctx.Err())
}

func (l *Leader) purgeStep(id ID, name List, through uint64) (*request, *api.Error) {
	f, err := l.acquire(id)
	if err != nil {
		return nil, err
	}
	defer f.mu.Unlock()
	s, r := f.list(name), newSettle(id, name)
	s.expect(maxWindow)
	for len(r.cmd.GetSettle().Changes) < maxChanges {
		m, ok, err := l.head(id, name, s)
		if err != nil {
			return nil, errStopped
		}
		if !ok || m.counter() > through {
			break
		}
		s.pop()
		l.lock(f, s, m, 0)
		r.end(s, s.locks[m.counter()], complete)
	}
	return r, nil
}
