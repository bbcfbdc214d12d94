package broker

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/store"
)

// An entity is a live queue, topic or subscription on this node.
type entity struct {
	broker  *Broker
	current atomic.Pointer[version]
	// topic is set for a subscription. A topic's subscriptions are guarded by Broker.mu.
	topic         *entity
	subscriptions map[uint64]*entity

	hubs [fragment.TransferDeadLetters + 1]*hub
	// turn rotates the keyless sends that have no sender to number them.
	turn atomic.Uint64
	// claimed is the size of all the messages that have set out for an entity with a
	// maximum size, and released that of those that have arrived or failed.
	claimed, released atomic.Int64
	// lastUsed is in Unix nanoseconds, and waiting counts the receivers that are.
	lastUsed, waiting atomic.Int64
}

// A version is one definition of an entity. replaced is closed when there is a newer.
type version struct {
	*catalogpb.Entity
	replaced chan struct{}
}

func (e *entity) definition() *catalogpb.Entity { return e.current.Load().Entity }
func (e *entity) settings() *api.Settings       { return e.definition().Settings }
func (e *entity) name() string                  { return e.definition().Name }
func (e *entity) fragments() uint32             { return uint32(len(e.definition().Stores)) }

// root is the queue or topic whose fragments hold the entity.
func (e *entity) root() *entity { return cmp.Or(e.topic, e) }

func (e *entity) id(index uint32) fragment.ID {
	id, _ := fragment.Locate(e.definition(), index)
	return id
}

// place gives the numbers by which a fragment knows the entity.
func (e *entity) place() (root, consumer uint64) {
	id, consumer := fragment.Locate(e.definition(), 0)
	return id.Entity, consumer
}

func (e *entity) list(kind fragment.Kind) fragment.List {
	_, consumer := e.place()
	return fragment.List{Consumer: consumer, Kind: kind}
}

func (e *entity) slot(index uint32) *storeSlot {
	return e.broker.stores[e.definition().Stores[index]]
}

// leader is nil while the fragment is down.
func (e *entity) leader(index uint32) *fragment.Leader { return e.slot(index).leader.Load() }

// reach is like leader, but says why there is none.
func (e *entity) reach(index uint32) (*fragment.Leader, *api.Error) {
	if leader := e.leader(index); leader != nil {
		return leader, nil
	}
	return nil, e.unavailable(index)
}

// blame names the fragment behind an error.
func (e *entity) blame(index uint32, err *api.Error) *api.Error {
	if e.fragments() == 1 {
		return err.Withf("%q: %v", e.name(), err)
	}
	return err.Withf("fragment %d of %q: %v", index, e.name(), err)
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

// opening reports whether a fragment is about to be available.
func (e *entity) opening() bool {
	return slices.ContainsFunc(e.down(), func(index uint32) bool {
		return e.slot(index).keeper.Status().State == store.Opening || e.leader(index) != nil
	})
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
	return b.entityOf(api.Kind_KIND_UNSPECIFIED, name)
}

func (b *Broker) entityOf(kind api.Kind, name string) (*entity, error) {
	b.mu.RLock()
	e := b.byName[catalog.Fold(name)]
	b.mu.RUnlock()
	if e == nil {
		return nil, cmp.Or(b.checkLoaded(), catalog.CheckName(name), notFound(kind, name))
	}
	if is := e.definition().Kind; kind != api.Kind_KIND_UNSPECIFIED && kind != is {
		return nil, api.ErrNotFound.Withf("%q is a %s, not a %s", e.name(), is.Noun(), kind.Noun())
	}
	return e, nil
}

func (b *Broker) entityByID(id uint64) *entity {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.byID[id]
}

func notFound(kind api.Kind, name string) error {
	return api.ErrNotFound.Withf("%s %q does not exist", kind.Noun(), name)
}

func (b *Broker) checkLoaded() error {
	if b.loaded.Load() {
		return nil
	}
	return api.ErrStoreUnavailable.Withf("the catalog is down: %s", explainFault("catalog", b.catalogStore.Status()))
}

// publish makes a version of an entity the one that requests see. It must be called with mu held.
func (b *Broker) publish(definition *catalogpb.Entity) {
	e := b.byID[definition.Id]
	next := &version{definition, make(chan struct{})}
	if e != nil {
		close(e.current.Swap(next).replaced)
	} else if !definition.Deleted {
		e = &entity{broker: b, topic: b.byID[definition.Topic], subscriptions: map[uint64]*entity{}}
		e.current.Store(next)
		for kind := range e.hubs {
			e.hubs[kind] = newHub(len(definition.Stores))
		}
		b.byID[definition.Id], b.byName[catalog.Fold(definition.Name)] = e, e
		if e.topic != nil {
			e.topic.subscriptions[definition.Id] = e
		}
	}
	switch {
	case e == nil:
	case definition.Deleted:
		b.withdraw(e)
	default:
		e.touch()
		b.pumps.wakeForwarding(e)
	}
}

func (b *Broker) withdraw(e *entity) {
	id := e.definition().Id
	delete(b.byID, id)
	if name := catalog.Fold(e.name()); b.byName[name] == e {
		delete(b.byName, name)
	}
	if e.topic != nil {
		delete(e.topic.subscriptions, id)
	}
	for _, subscription := range e.subscriptions {
		deleted := subscription.definition().CloneVT()
		deleted.Deleted = true
		b.publish(deleted)
	}
}

func (b *Broker) announce(id fragment.ID, list fragment.List) {
	switch e := b.entityByID(cmp.Or(list.Consumer, id.Entity)); {
	case e == nil || list.Kind != fragment.Outbox && int(list.Kind) >= len(e.hubs):
	case list.Kind == fragment.Outbox:
		b.pumps.wake(e, id.Index, list)
	default:
		if list.Kind == fragment.Main {
			e.root().noteArrival()
		}
		// Receivers are told too, for when the forwarding is turned off.
		e.hubs[list.Kind].announce(id.Index)
		if e.forwardsTo(list.Kind) != "" {
			b.pumps.wake(e, id.Index, list)
		}
	}
}
