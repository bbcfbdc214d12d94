package broker

import (
	"sync/atomic"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/fragment"
)

// An entity is a live queue on this node.
type entity struct {
	broker  *Broker
	current atomic.Pointer[catalogpb.Entity]
	// turn rotates the keyless sends that have no sender to number them.
	turn    atomic.Uint64
	hubs    map[fragment.List]*hub
	deleted chan struct{}
}

func (e *entity) definition() *catalogpb.Entity { return e.current.Load() }
func (e *entity) fragments() uint32             { return uint32(len(e.definition().Stores)) }

func (e *entity) id(index uint32) fragment.ID {
	return fragment.ID{Entity: e.definition().Id, Index: index}
}

func (e *entity) slot(index uint32) *storeSlot {
	return e.broker.stores[e.definition().Stores[index]]
}

// leader is nil while the fragment is down.
func (e *entity) leader(index uint32) *fragment.Leader { return e.slot(index).leader.Load() }

// blame names the fragment behind an error.
func (e *entity) blame(index uint32, err *api.Error) *api.Error {
	if e.fragments() == 1 {
		return err.Withf("%q: %v", e.definition().Name, err)
	}
	return err.Withf("fragment %d of %q: %v", index, e.definition().Name, err)
}

func (e *entity) unavailable(index uint32) *api.Error {
	return e.blame(index, e.slot(index).unavailable())
}

// down lists the fragments that are not available.
func (e *entity) down() (indexes []uint32) {
	for index := range e.fragments() {
		if e.leader(index) == nil {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// checkReachable fails if every fragment is down, when "no messages" would mislead.
func (e *entity) checkReachable() error {
	for index := range e.fragments() {
		if e.leader(index) != nil {
			return nil
		}
	}
	return e.unavailable(0)
}

func (b *Broker) entity(name string) (*entity, error) {
	b.mu.RLock()
	e := b.byName[catalog.Fold(name)]
	b.mu.RUnlock()
	if e != nil {
		return e, nil
	}
	if err := b.checkLoaded(); err != nil {
		return nil, err
	}
	if err := catalog.CheckName(name); err != nil {
		return nil, err
	}
	return nil, notFound(name)
}

func notFound(name string) error { return api.ErrNotFound.Withf("queue %q does not exist", name) }

func (b *Broker) checkLoaded() error {
	if b.loaded.Load() {
		return nil
	}
	return api.ErrStoreUnavailable.Withf("the catalog is down: %s", explainFault("catalog", b.catalogStore.Status()))
}

func listOf(subqueue api.Subqueue) (fragment.List, error) {
	if _, known := api.Subqueue_name[int32(subqueue)]; !known {
		return 0, api.ErrInvalidArgument.Withf("there is no subqueue %d", subqueue)
	}
	return fragment.List(subqueue), nil
}

// publish makes a version of an entity the one that requests see.
func (b *Broker) publish(definition *catalogpb.Entity) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.byID[definition.Id]
	switch {
	case definition.Deleted && e == nil:
	case definition.Deleted:
		delete(b.byID, definition.Id)
		if name := catalog.Fold(definition.Name); b.byName[name] == e {
			delete(b.byName, name)
		}
		close(e.deleted)
	case e == nil:
		n := len(definition.Stores)
		e = &entity{
			broker: b, deleted: make(chan struct{}),
			hubs: map[fragment.List]*hub{fragment.Main: newHub(n), fragment.DeadLetters: newHub(n)},
		}
		e.current.Store(definition)
		b.byID[definition.Id], b.byName[catalog.Fold(definition.Name)] = e, e
	default:
		e.current.Store(definition)
	}
}

func (b *Broker) announce(id fragment.ID, list fragment.List) {
	b.mu.RLock()
	e := b.byID[id.Entity]
	b.mu.RUnlock()
	if e != nil {
		e.hubs[list].announce(id.Index)
	}
}
