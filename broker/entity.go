package broker

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/routing"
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
	// measured is its size a moment ago, if some of it is on other nodes.
	measured atomic.Pointer[measurement]
	// progress is that of its handover, on the catalog's leader.
	progress handoverProgress
	// relays number the plain sends in a cluster.
	relays  sync.Pool
	traffic traffic
}

func (e *entity) definition() *catalogpb.Entity { return e.current.Load().Entity }
func (e *entity) settings() *api.Settings       { return e.definition().Settings }
func (e *entity) name() string                  { return e.definition().Name }
func (e *entity) fragments() uint32             { return uint32(len(e.definition().Stores)) }

// root is the queue or topic whose fragments hold the entity.
func (e *entity) root() *entity { return cmp.Or(e.topic, e) }

// table is how the entity's queue or topic routes now.
func (e *entity) table() *routing.Table { return e.root().current.Load().table }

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

// slot goes by the queue or topic, which hears of a new fragment before any subscription does.
func (e *entity) slot(index uint32) *storeSlot {
	return e.broker.slot(e.root().definition().Stores[index])
}

// leader is nil unless this node leads the fragment, and has heard of it from the catalog.
func (e *entity) leader(index uint32) *fragment.Leader {
	if index >= e.root().fragments() {
		return nil
	}
	return e.slot(index).leader.Load()
}

// wakeFragment resumes a fragment's transfers and redrives, if it is led here.
func (e *entity) wakeFragment(index uint32) {
	if leader := e.leader(index); leader != nil {
		leader.Announce(e.id(index))
		for _, consumer := range e.consumers() {
			e.broker.resumeRedrive(fragment.Locate(consumer.definition(), index))
		}
	}
}

// up reports whether the fragment has a leader, or is electing one.
func (e *entity) up(index uint32) bool { return e.slot(index).Standing().Expected() }

// blame names the fragment behind an error.
func (e *entity) blame(index uint32, err *api.Error) *api.Error {
	if e.fragments() == 1 {
		return err.Withf("%q: %v", e.name(), err)
	}
	return err.Withf("fragment %d of %q: %v", index, e.name(), err)
}

// checkUp says why a fragment is not up.
func (e *entity) checkUp(index uint32) *api.Error {
	if standing := e.slot(index).Standing(); !standing.Expected() {
		return e.blame(index, standing.Fault)
	}
	return nil
}

// down lists the fragments that are not up.
func (e *entity) down() (indexes []uint32) {
	for index := range e.fragments() {
		if !e.up(index) {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// opening reports whether a fragment is about to be available.
func (e *entity) opening() bool {
	return slices.ContainsFunc(e.definition().Stores, func(id uint32) bool { return e.broker.slot(id).opening() })
}

// checkReachable fails if every fragment is down, when "no messages" would mislead.
func (e *entity) checkReachable() error { return api.OrNil(e.outage(nil)) }

// outage says why, if the chosen fragments are all down. It prefers to tell of one that another node may reach.
func (e *entity) outage(from *choice) *api.Error {
	var blamed uint32
	var fault *api.Error
	for index := range e.fragments() {
		if !from.has(index) {
			continue
		}
		switch standing := e.slot(index).Standing(); {
		case standing.Expected():
			return nil
		case fault == nil || standing.Fault.NodeIsolated && !fault.NodeIsolated:
			blamed, fault = index, standing.Fault
		}
	}
	if fault == nil {
		return nil
	}
	return e.blame(blamed, fault)
}

func (b *Broker) entity(name string) (*entity, error) {
	return b.entityOf(api.Kind_KIND_UNSPECIFIED, name)
}

func (b *Broker) entityOf(kind api.Kind, name string) (*entity, error) {
	e := b.entityByName(name)
	if e == nil {
		if err := cmp.Or(b.checkLoaded(), catalog.CheckName(name)); err != nil {
			return nil, err
		}
		if err := b.catchUp(); err != nil {
			return nil, err.Withf("this node knows no %s %q, and cannot tell if there is one: %v", kind.Noun(), name, err)
		}
		if e = b.entityByName(name); e == nil {
			return nil, notFound(kind, name)
		}
	}
	if is := e.definition().Kind; kind != api.Kind_KIND_UNSPECIFIED && kind != is {
		return nil, api.ErrNotFound.Withf("%q is a %s, not a %s", e.name(), is.Noun(), kind.Noun())
	}
	return e, nil
}

func (b *Broker) entityByName(name string) *entity {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.byName[catalog.Fold(name)]
}

func (b *Broker) allEntities() []*entity {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Collect(maps.Values(b.byID))
}

func (b *Broker) entityByID(id uint64) *entity {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.byID[id]
}

func notFound(kind api.Kind, name string) error {
	return api.ErrNotFound.Withf("%s %q does not exist", kind.Noun(), name)
}

// entityToWake is nil if the catalog here has yet to tell of it, or of the fragment. The stores then announce again at its next change.
func (b *Broker) entityToWake(id fragment.ID, consumer uint64) *entity {
	known := func() *entity {
		if e := b.entityByID(cmp.Or(consumer, id.Entity)); e != nil && id.Index < e.root().fragments() {
			return e
		}
		return nil
	}
	if e := known(); e != nil {
		return e
	}
	b.unheeded.Store(true)
	return known() // that change may have come meanwhile
}

func (b *Broker) announce(id fragment.ID, list fragment.List) {
	switch e := b.entityToWake(id, list.Consumer); {
	case e == nil || list.Kind != fragment.Outbox && int(list.Kind) >= len(e.hubs):
	case list.Kind == fragment.Outbox:
		b.pumps.wake(e, id.Index, list)
	default:
		if list.Kind == fragment.Main {
			e.root().noteArrival()
		}
		// Receivers are told too, for when the forwarding is turned off.
		e.hubs[list.Kind].announce(id.Index)
		e.hubs[list.Kind].tell(id.Index, news{e.definition().Id, id.Index, list.Kind})
		if e.forwardsTo(list.Kind) != "" {
			b.pumps.wake(e, id.Index, list)
		}
	}
}
