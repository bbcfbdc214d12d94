package client

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/busd/busd/api"
)

// lanes are the pipelines of one entity. One goes to any node. Once the entity is known
// to be in a cluster, there is also one for each of its stores, straight to the leader.
type lanes[Op operation, Request, Response any] struct {
	layout *layout
	open   func(destination) *pipeline[Op, Request, Response]

	// joining is shared by those who add to lanes, so that none does by a split that has been replaced.
	joining sync.RWMutex
	split   atomic.Pointer[split[Op, Request, Response]]
}

// A split is the lanes by one layout, which may be nil. It is never changed.
type split[Op operation, Request, Response any] struct {
	layout     *api.LocateResponse
	common     *pipeline[Op, Request, Response]
	byFragment []*pipeline[Op, Request, Response]
	byStore    map[uint32]*pipeline[Op, Request, Response]
	// fragments are by store.
	fragments map[uint32][]uint32
}

// lane is the common one for a fragment that the layout lacks.
func (s *split[Op, Request, Response]) lane(fragment uint32) *pipeline[Op, Request, Response] {
	if fragment < uint32(len(s.byFragment)) {
		return s.byFragment[fragment]
	}
	return s.common
}

func newLanes[Op operation, Request, Response any](
	layout *layout, open func(destination) *pipeline[Op, Request, Response],
) *lanes[Op, Request, Response] {
	l := &lanes[Op, Request, Response]{layout: layout, open: open}
	l.split.Store(&split[Op, Request, Response]{common: open(destination{}), byStore: map[uint32]*pipeline[Op, Request, Response]{}})
	return l
}

// use has add queue operations.
func (l *lanes[Op, Request, Response]) use(ctx context.Context, add func(*split[Op, Request, Response])) {
	if l.layout.inCluster().GetLayout() != l.split.Load().layout.GetLayout() {
		l.divide(ctx)
	}
	l.joining.RLock()
	defer l.joining.RUnlock()
	add(l.split.Load())
}

// divide first waits for the lanes, or a key's next operation could overtake its last.
func (l *lanes[Op, Request, Response]) divide(ctx context.Context) {
	if l.flush(ctx) != nil { // the long wait is outside the lock, where each caller's own context ends it
		return
	}
	l.joining.Lock()
	defer l.joining.Unlock()
	old := l.split.Load()
	if l.layout.inCluster().GetLayout() == old.layout.GetLayout() || l.flush(ctx) != nil {
		return
	}
	s := &split[Op, Request, Response]{layout: l.layout.inCluster(), common: old.common, byStore: maps.Clone(old.byStore)}
	s.fragments = map[uint32][]uint32{}
	for index, store := range s.layout.GetStores() {
		s.fragments[store] = append(s.fragments[store], uint32(index))
		if s.byStore[store] == nil {
			s.byStore[store] = l.open(destination{store, true})
		}
		s.byFragment = append(s.byFragment, s.byStore[store])
	}
	l.split.Store(s)
}

// flush waits until the operations added so far have ended.
func (l *lanes[Op, Request, Response]) flush(ctx context.Context) error {
	s := l.split.Load()
	err := s.common.flush(ctx)
	for _, lane := range s.byStore {
		err = cmp.Or(err, lane.flush(ctx))
	}
	return err
}
