package broker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/internal/bell"
)

// The catalog decides, and each fragment follows through its own log: at once if
// its store is up, else before that store serves again.

var errNotCatalog = api.ErrStoreUnavailable.Withf("the catalog is down, or its leader has changed")

func (b *Broker) leadCatalog(ctx context.Context, office *catalog.Store) {
	b.admin.Lock()
	b.follow()
	b.office.Store(office)
	b.declareLoaded()
	b.admin.Unlock()

	leading, stop := context.WithCancel(ctx)
	defer stop()
	go b.forgetWhenDropped(leading)
	go b.steward(leading)
	b.cluster.Group(cluster.Catalog).Lead(ctx, office.Office, cluster.Service{
		Gauge: func() (uint64, bool) { return 0, false },
		Note:  func() []byte { return nil },
		Stop: func() {
			b.admin.Lock()
			defer b.admin.Unlock()
			b.office.Store(nil)
		},
	})
}

// edited runs a call that changes the catalog, on its leader.
func (b *Broker) edited(call func() error) error {
	b.admin.Lock()
	defer b.admin.Unlock()
	office := b.office.Load()
	if office == nil {
		return errNotCatalog
	}
	b.catalog.Lead(office)
	before := b.catalog.Serial()
	err := call()
	if b.catalog.Serial() != before {
		b.absorb()
	}
	return err
}

// change is like edited, and then waits for the nodes that are in reach to follow.
func (b *Broker) change(call func() error) error {
	if err := b.edited(call); err != nil {
		return err
	}
	if !b.alone() {
		b.awaitFollowers()
	}
	return nil
}

// awaitFollowers returns the stores that have followed all that is in the catalog.
func (b *Broker) awaitFollowers() (stores []uint32) {
	request := &pb.Serial{Serial: b.serial()}
	if office := b.office.Load(); office != nil {
		office.Spread()
	}
	ctx, cancel := context.WithTimeout(context.Background(), followTime)
	defer cancel()
	nodes, _ := b.cluster.Contacts()
	answers := make(chan *pb.Followed, len(nodes))
	for _, conn := range nodes {
		go func() {
			followed, _ := pb.NewHostClient(conn).Follow(ctx, request) // it catches up by itself
			answers <- followed
		}()
	}
	own, _ := host{Broker: b}.Follow(ctx, request)
	stores = own.GetStores()
	for range nodes {
		stores = append(stores, (<-answers).GetStores()...)
	}
	return stores
}

// put commits the next versions of some entities at once, and spreads them.
func (b *Broker) put(definitions ...*catalogpb.Entity) error {
	recorded, err := b.catalog.Put(definitions...)
	if err != nil {
		return err
	}
	if b.absorb(recorded...); slices.ContainsFunc(recorded, (*catalogpb.Entity).GetDeleted) {
		bell.Ring(b.unforgotten)
	}
	if slices.ContainsFunc(recorded, func(e *catalogpb.Entity) bool { return len(jobsOf(e)) > 0 }) {
		bell.Ring(b.unstarted)
	}
	return nil
}

// spread takes definitions to the fragments that are led here, and then to requests. A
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
	if len(definitions) == 0 {
		return
	}
	publish(true)
	var spreading sync.WaitGroup
	for _, slot := range b.slots() {
		if leader := slot.leader.Load(); leader != nil {
			spreading.Go(func() {
				if leader.Configure(fragmentsOn(slot, definitions)) != nil {
					slot.leader.CompareAndSwap(leader, nil) // its next leader catches up
				}
			})
		}
	}
	spreading.Wait()
	publish(false)
	// A store's log may have brought this node their messages before the catalog's told of them.
	if b.unheeded.Swap(false) {
		for _, slot := range b.slots() {
			if leader := slot.leader.Load(); leader != nil {
				b.resumeWork(leader)
			}
		}
	}
	b.announceMoves(definitions)
}

// resumeWork wakes the receivers, transfers and redrives of a store's fragments.
func (b *Broker) resumeWork(leader *fragment.Leader) {
	leader.AnnounceAll()
	leader.Redriving(b.resumeRedrive)
}

func fragmentsOn(slot *storeSlot, definitions []*catalogpb.Entity) (fragments []fragment.Placement) {
	for _, definition := range definitions {
		fragments = append(fragments, fragment.Placements(definition, slot.ID())...)
	}
	return fragments
}

// forgetRest spaces the looks through the catalog, when many entities are being deleted.
const forgetRest = 100 * time.Millisecond

// forgetWhenDropped forgets each deleted entity once its stores all know.
func (b *Broker) forgetWhenDropped(ctx context.Context) {
	for ; ; time.Sleep(forgetRest) {
		b.admin.Lock()
		// A subscription's deletion must reach whichever store its topic's fragment ends up on.
		deleted := slices.DeleteFunc(b.catalog.Deleted(), func(e *catalogpb.Entity) bool { return b.catalog.Entity(e.Topic).Switching() })
		b.admin.Unlock()
		if len(deleted) > 0 {
			followed := b.awaitFollowers()
			var dropped []uint64
			for _, definition := range deleted {
				if !slices.ContainsFunc(keepers(definition), func(id uint32) bool { return !slices.Contains(followed, id) }) {
					dropped = append(dropped, definition.Id)
				}
			}
			if len(dropped) > 0 {
				_ = b.edited(func() error { return b.catalog.Forget(dropped...) }) // or the next leader does
			}
		}
		select {
		case <-b.unforgotten:
		case <-ctx.Done():
			return
		}
	}
}

// admitStore puts a store that this node has just begun to lead into service.
func (b *Broker) admitStore(slot *storeSlot, leader *fragment.Leader) error {
	// By a stale catalog it would make the fragments of a forgotten entity anew.
	if b.cluster.Group(cluster.Catalog).Standing().Route != nil {
		_ = b.catchUp() // messages flow without the catalog
	}
	b.admin.Lock()
	strays := &pb.Strays{Entities: slices.DeleteFunc(leader.Entities(), func(e *catalogpb.Entity) bool { return !b.isStray(e) })}
	b.admin.Unlock()
	switch {
	case len(strays.Entities) == 0:
	case b.alone() || b.leadsCatalog():
		b.lossy.Store(true)
		_, _ = host{Broker: b}.Adopt(context.Background(), strays) // or at its next opening
	case leader.Confirmed():
		go func() { _, _ = askCatalog(b, cluster.Repeatable, strays, host.Adopt, pb.HostClient.Adopt) }() // likewise
	}

	b.admin.Lock()
	defer b.admin.Unlock()
	slot.heard.Store(true)
	if err := leader.Configure(fragmentsOn(slot, b.catalog.Entities())); err != nil {
		return err
	}
	slot.leader.Store(leader)
	b.resumeWork(leader)
	return nil
}

// mayYetAdopt reports whether an entity that is not known may only be lost, and not deleted.
func (b *Broker) mayYetAdopt() bool {
	return slices.ContainsFunc(b.slots(), func(s *storeSlot) bool { return !s.heard.Load() && (b.lossy.Load() || s.opening()) })
}

func (b *Broker) isStray(found *catalogpb.Entity) bool {
	known := b.catalog.Entity(found.Id)
	return found.Version > known.GetVersion() && !known.GetDeleted() && (!found.Deleted || known != nil)
}

func (h host) Adopt(_ context.Context, strays *pb.Strays) (*pb.Nothing, error) {
	return &pb.Nothing{}, h.change(func() error {
		for _, found := range strays.Entities {
			h.adopt(found)
		}
		return nil
	})
}

// adopt restores what a salvaged or discarded catalog has lost, from a fragment's
// own copy. Data is never dropped because the catalog lacks it.
func (b *Broker) adopt(found *catalogpb.Entity) {
	if !b.isStray(found) {
		return
	}
	known := b.catalog.Entity(found.Id)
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
	} else if b.entityByName(definition.Name) != nil {
		suffix := fmt.Sprintf("-recovered-%d", found.Id)
		definition.Name = definition.Name[:min(len(definition.Name), room-len(suffix))] + suffix
	}
	err := b.put(definition)
	b.opts.Logger.Warn("restoring an entity that the catalog had lost", "entity", definition.Name, "error", err)
}
