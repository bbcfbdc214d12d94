package broker

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/store"
)

// A storeSlot is one store, through all its openings.
type storeSlot struct {
	id     uint32
	keeper *store.Keeper[[]fragment.Result]
	// leader is set while the store serves, with its fragments in line with the catalog.
	leader atomic.Pointer[fragment.Leader]
	// heard is set once the catalog has learned what entities the store has.
	heard atomic.Bool
}

// unavailable says why the store has no leader.
func (s *storeSlot) unavailable() *api.Error {
	switch status := s.keeper.Status(); status.State {
	case store.Disabled:
		return api.ErrStoreUnavailable.Withf("store %d is disabled", s.id)
	case store.Failed, store.Damaged:
		return api.ErrStoreUnavailable.Withf("store %d is down: %s", s.id, explainFault(s.name(), status))
	default:
		return api.ErrStoreUnavailable.Withf("store %d is not serving", s.id)
	}
}

func (s *storeSlot) name() string { return strconv.Itoa(int(s.id)) }

// explainFault gives a store's fault, with the way out where that needs the operator.
func explainFault(name string, status store.Status) string {
	switch {
	case status.Fault == nil:
		return ""
	case status.State == store.Damaged:
		return fmt.Sprintf("%v; put its files back, or stop busd and run `busd store salvage %[2]s` or `busd store discard %[2]s`", status.Fault, name)
	default:
		return status.Fault.Error()
	}
}

// takesSends reports whether a send that may go anywhere should go here.
func (s *storeSlot) takesSends() bool {
	leader := s.leader.Load()
	if leader == nil {
		return false
	}
	_, full := leader.Disk()
	return !full
}

func (b *Broker) storesByHealth() (up, down []uint32) {
	for _, slot := range b.stores {
		if slot.leader.Load() != nil {
			up = append(up, slot.id)
		} else {
			down = append(down, slot.id)
		}
	}
	return up, down
}

func (b *Broker) storeService(slot *storeSlot) store.Service[[]fragment.Result] {
	return func(ctx context.Context, s *fragment.Store, ready func()) error {
		leader, err := fragment.NewLeader(s, fragment.Hooks{
			Announce: b.announce, Committed: b.metrics.committed(slot.name()), RuleErrors: b.metrics.rulesFailed,
		})
		if err != nil {
			return err
		}
		// The leader outlives ctx until it is out of sight, so that a planned stop fails no request.
		running, stop := context.WithCancel(context.WithoutCancel(ctx))
		stopped := make(chan error, 1)
		go func() { stopped <- leader.Run(running, b.opts.Clock) }()

		if b.admitStore(slot, leader) == nil {
			ready()
			b.opts.Changed()
			select {
			case <-ctx.Done():
			case <-s.Done():
			}
			slot.leader.Store(nil)
			b.opts.Changed()
		}
		stop()
		return <-stopped
	}
}

// ListStores describes the stores and the catalog.
func (b *Broker) ListStores() *api.ListStoresResponse {
	list := &api.ListStoresResponse{Catalog: describeStatus("catalog", b.catalogStore.Status())}
	for _, slot := range b.stores {
		list.Stores = append(list.Stores, slot.describe())
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, e := range b.byID {
		for index := uint32(0); e.topic == nil && index < e.fragments(); index++ {
			list.Stores[e.slot(index).id].Fragments++
		}
	}
	return list
}

var storeStates = map[store.State]api.StoreState{
	store.Opening:  api.StoreState_STORE_STATE_OPENING,
	store.Serving:  api.StoreState_STORE_STATE_SERVING,
	store.Disabled: api.StoreState_STORE_STATE_DISABLED,
	store.Failed:   api.StoreState_STORE_STATE_FAILED,
	store.Damaged:  api.StoreState_STORE_STATE_DAMAGED,
}

func describeStatus(name string, status store.Status) *api.Store {
	return &api.Store{State: storeStates[status.State], Reason: strings.ToValidUTF8(explainFault(name, status), "\uFFFD")}
}

func (s *storeSlot) describe() *api.Store {
	described := describeStatus(s.name(), s.keeper.Status())
	described.Id = s.id
	if leader := s.leader.Load(); leader != nil {
		var full bool
		described.MessageBytes = leader.Bytes()
		if described.DiskFreeBytes, full = leader.Disk(); full {
			described.State, described.Reason = api.StoreState_STORE_STATE_FULL, "its disk is nearly full, so it refuses sends"
		}
	}
	return described
}

// SetStoreEnabled takes a store out of service, or puts it back and waits for it to open or fail.
func (b *Broker) SetStoreEnabled(ctx context.Context, id uint32, enabled bool) (*api.Store, error) {
	if int(id) >= len(b.stores) {
		return nil, api.ErrNotFound.Withf("there is no store %d; this node has stores 0 to %d", id, len(b.stores)-1)
	}
	b.switching.Lock()
	defer b.switching.Unlock()
	if err := b.change(func() error { return b.catalog.SetDisabled(id, !enabled) }); err != nil {
		return nil, err
	}
	keeper := b.stores[id].keeper
	if enabled {
		keeper.Enable()
	} else {
		keeper.Disable()
	}
	if err := keeper.Settle(ctx); err != nil {
		return nil, api.AsError(err)
	}
	return b.ListStores().Stores[id], nil
}
