package broker

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/store"
)

// The catalog decides, and each fragment follows through its own log: at once if
// its store is up, else before that store serves again.

func (b *Broker) serveCatalog(ctx context.Context, s *catalog.Store, ready func()) error {
	c, err := catalog.Load(s)
	if err != nil {
		return err
	}
	b.admin.Lock()
	b.catalog = c
	b.publishKeys()
	b.spread(c.Entities()...) // a change that met a fault may have been committed
	b.loaded.Store(true)
	for _, slot := range b.stores {
		if !c.Disabled(slot.id) && ctx.Err() == nil {
			slot.keeper.Enable()
		}
	}
	b.admin.Unlock()

	ready()
	select {
	case <-ctx.Done():
	case <-s.Done():
	}
	return s.Err()
}

// change runs an admin call that needs the catalog.
func (b *Broker) change(call func() error) error {
	b.admin.Lock()
	defer b.admin.Unlock()
	if err := b.checkLoaded(); err != nil {
		return err
	}
	return call()
}

// put commits the next version of an entity, and spreads it.
func (b *Broker) put(definition *catalogpb.Entity) error {
	if err := b.catalog.Put(definition); err != nil {
		return err
	}
	if definition.Deleted && len(b.keys.Load().keys.Of(definition.Name)) > 0 {
		b.publishKeys()
	}
	b.spread(definition)
	return nil
}

// spread takes definitions to the fragments that are up, and then to requests. A
// deletion goes to requests first, so that none meets an entity that is half gone.
func (b *Broker) spread(definitions ...*catalogpb.Entity) {
	publish := func(deleted bool) {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, definition := range definitions {
			if definition.Deleted == deleted {
				b.publish(definition)
			}
		}
	}
	publish(true)
	var spreading sync.WaitGroup
	for _, slot := range b.stores {
		if leader := slot.leader.Load(); leader != nil {
			spreading.Go(func() {
				if leader.Configure(fragmentsOn(slot, definitions)) != nil {
					slot.leader.CompareAndSwap(leader, nil) // it catches up when it reopens
				}
			})
		}
	}
	spreading.Wait()
	publish(false)
	b.forgetDropped(definitions)
}

func fragmentsOn(slot *storeSlot, definitions []*catalogpb.Entity) (fragments []fragment.Placement) {
	for _, definition := range definitions {
		for index, id := range definition.Stores {
			if id == slot.id {
				fragments = append(fragments, fragment.Placement{Entity: definition, Index: uint32(index)})
			}
		}
	}
	return fragments
}

// forgetDropped forgets the deleted entities whose stores are all up, and so all know.
func (b *Broker) forgetDropped(definitions []*catalogpb.Entity) {
	isDown := func(id uint32) bool { return b.stores[id].leader.Load() == nil }
	for _, definition := range definitions {
		if definition.Deleted && !slices.ContainsFunc(definition.Stores, isDown) {
			_ = b.catalog.Forget(definition.Id) // tried again when the catalog reopens
		}
	}
}

// admitStore puts a store that has just opened into service.
func (b *Broker) admitStore(slot *storeSlot, leader *fragment.Leader) error {
	b.admin.Lock()
	defer b.admin.Unlock()
	for _, definition := range leader.Entities() {
		b.adopt(definition)
	}
	slot.heard.Store(true)
	definitions := b.catalog.Entities()
	if err := leader.Configure(fragmentsOn(slot, definitions)); err != nil {
		return err
	}
	slot.leader.Store(leader)
	leader.AnnounceAll()
	b.forgetDropped(definitions)
	return nil
}

// mayYetAdopt reports whether an entity that is not known may only be lost, and not deleted.
func (b *Broker) mayYetAdopt() bool {
	return slices.ContainsFunc(b.stores, func(s *storeSlot) bool {
		return !s.heard.Load() && (b.lossy.Load() || s.keeper.Status().State == store.Opening)
	})
}

// adopt restores what a salvaged or discarded catalog has lost, from a fragment's
// own copy. Data is never dropped because the catalog lacks it.
func (b *Broker) adopt(found *catalogpb.Entity) {
	known := b.catalog.Entity(found.Id)
	if found.Version <= known.GetVersion() || known.GetDeleted() || found.Deleted && known == nil {
		return
	}
	b.lossy.Store(true)
	definition := found.CloneVT()
	room := api.MaxNameChars
	if found.Topic != 0 {
		topic := b.entityByID(found.Topic)
		if topic == nil {
			return // it has been deleted, with its subscriptions
		}
		_, name, _ := api.SplitSubscription(found.Name)
		definition.Name = api.SubscriptionName(topic.name(), name)
		room = len(definition.Name) - len(name) + api.MaxShortNameChars
	}
	if known != nil {
		definition.Name = known.Name
	} else if _, err := b.entity(definition.Name); err == nil {
		suffix := fmt.Sprintf("-recovered-%d", found.Id)
		definition.Name = definition.Name[:min(len(definition.Name), room-len(suffix))] + suffix
	}
	err := b.put(definition)
	b.opts.Logger.Warn("restoring an entity that the catalog had lost", "entity", definition.Name, "error", err)
}
