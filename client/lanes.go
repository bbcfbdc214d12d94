package client

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/busd/busd/api"
)

// lanes are the pipelines of one entity. There is one until the entity is known to
// be in a cluster, and from then on one for each of its stores, straight to the leader.
type lanes[Op operation, Request, Response any] struct {
	client *Client
	entity string
	open   func(destination) *pipeline[Op, Request, Response]

	// joining is shared by those who add to the lone lane, so that none does after the split.
	joining sync.RWMutex
	alone   [1]*pipeline[Op, Request, Response]
	split   atomic.Pointer[split[Op, Request, Response]]
}

type split[Op operation, Request, Response any] struct {
	byFragment []*pipeline[Op, Request, Response]
	byStore    map[uint32]*pipeline[Op, Request, Response]
	layout     *api.LocateResponse
}

func newLanes[Op operation, Request, Response any](
	c *Client, entity string, open func(destination) *pipeline[Op, Request, Response],
) *lanes[Op, Request, Response] {
	return &lanes[Op, Request, Response]{client: c, entity: entity, open: open, alone: [1]*pipeline[Op, Request, Response]{open(destination{})}}
}

// use has add queue operations: on the lanes by fragment, which are only one and have no layout until the split.
func (l *lanes[Op, Request, Response]) use(ctx context.Context, add func([]*pipeline[Op, Request, Response], *api.LocateResponse)) {
	if l.split.Load() == nil {
		if layout := l.client.router.locate(l.entity); layout != nil {
			l.divide(ctx, layout)
		}
		l.joining.RLock()
		defer l.joining.RUnlock()
	}
	if s := l.split.Load(); s != nil {
		add(s.byFragment, s.layout)
	} else {
		add(l.alone[:], nil)
	}
}

// divide first waits for the lone lane, or a key's next operation could overtake its last.
func (l *lanes[Op, Request, Response]) divide(ctx context.Context, layout *api.LocateResponse) {
	l.joining.Lock()
	defer l.joining.Unlock()
	if l.split.Load() != nil || l.alone[0].flush(ctx) != nil {
		return
	}
	s := &split[Op, Request, Response]{layout: layout, byStore: map[uint32]*pipeline[Op, Request, Response]{}}
	for _, store := range layout.Stores {
		if s.byStore[store] == nil {
			s.byStore[store] = l.open(destination{store, true})
		}
		s.byFragment = append(s.byFragment, s.byStore[store])
	}
	l.split.Store(s)
}

// flush waits until the operations added so far have ended.
func (l *lanes[Op, Request, Response]) flush(ctx context.Context) error {
	err := l.alone[0].flush(ctx)
	if s := l.split.Load(); s != nil {
		for _, lane := range s.byStore {
			err = cmp.Or(err, lane.flush(ctx))
		}
	}
	return err
}
