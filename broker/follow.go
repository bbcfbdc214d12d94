package broker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/internal/bell"
	"github.com/busd/busd/store"
)

// followTime bounds a wait for a node to catch up with the catalog.
const followTime = 2 * time.Second

// A follower is how far a node has come in the catalog. Every node applies the
// catalog's commands, and takes each to the stores that it leads and to its requests.
type follower struct {
	// loaded is closed once the node has a catalog that it can go by.
	loaded   chan struct{}
	progress atomic.Pointer[progress]
	// office is set while this node leads the catalog.
	office atomic.Pointer[catalog.Store]
	// unforgotten signals that the deleted entities may now be forgotten.
	unforgotten chan struct{}
	// unstarted signals that the catalog may have work for its steward.
	unstarted chan struct{}

	queued  sync.Mutex
	applied []*catalogpb.Command
	arrived chan struct{}
}

// progress is a serial that requests see. passed is closed when there is a later.
type progress struct {
	serial uint64
	passed chan struct{}
}

func (f *follower) beginFollowing() {
	f.loaded, f.unforgotten, f.arrived = make(chan struct{}), make(chan struct{}, 1), make(chan struct{}, 1)
	f.unstarted = make(chan struct{}, 1)
	f.progress.Store(&progress{passed: make(chan struct{})})
}

func (f *follower) serial() uint64 { return f.progress.Load().serial }

func (f *follower) isLoaded() bool {
	select {
	case <-f.loaded:
		return true
	default:
		return false
	}
}

func (f *follower) leadsCatalog() bool {
	office := f.office.Load()
	return office != nil && office.Err() == nil
}

func (f *follower) newCatalogMachine() store.Machine[struct{}] {
	return catalog.Watched(func(cmd *catalogpb.Command) {
		f.queued.Lock()
		defer f.queued.Unlock()
		f.applied = append(f.applied, cmd)
		bell.Ring(f.arrived)
	})
}

func (b *Broker) checkLoaded() error {
	if b.isLoaded() {
		return nil
	}
	if fault := b.cluster.Group(cluster.Catalog).Standing().Fault; fault != nil {
		return fault
	}
	return api.ErrStoreUnavailable.Withf("this node has not yet read the catalog")
}

func (b *Broker) serveCatalog(ctx context.Context, r store.Replica[struct{}]) error {
	if err := b.load(r.Member); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	following.Go(func() { b.followCommands(ctx) })
	// A lone voter has yet to replay its log, and a blank replica would have no keys.
	if voters := r.Voters(); b.serial() > 0 && !slices.Equal(voters, []store.ReplicaID{r.ID()}) {
		b.admin.Lock()
		b.declareLoaded()
		b.admin.Unlock()
	} else if !b.alone() {
		go b.loadFromLeader(ctx) // not waited for, since it may itself wait for a copy that closes this replica
	}
	for {
		office, err := r.Lead(ctx)
		if err != nil {
			return err
		}
		b.leadCatalog(ctx, office)
	}
}

// load goes by a replica's catalog, unless the one in memory is as far.
func (b *Broker) load(m *store.Member) error {
	c, err := catalog.Load(m)
	if err != nil {
		return err
	}
	b.admin.Lock()
	defer b.admin.Unlock()
	if b.catalog != nil && c.Serial() <= b.catalog.Serial() {
		return nil
	}
	b.catalog = c
	// These were deleted and forgotten in a part of the log that was skipped. Their fragments know.
	b.mu.Lock()
	for _, e := range b.byID {
		if c.Entity(e.definition().Id) == nil {
			gone := e.definition().CloneVT()
			gone.Deleted = true
			b.publish(gone)
		}
	}
	b.mu.Unlock()
	b.absorb(c.Entities()...)
	return nil
}

func (b *Broker) loadFromLeader(ctx context.Context) {
	for ctx.Err() == nil && !b.isLoaded() {
		if b.catchUp() == nil {
			b.admin.Lock()
			b.declareLoaded()
			b.admin.Unlock()
		}
		time.Sleep(redrawWait)
	}
}

// declareLoaded, follow and absorb must be called with admin held.
func (b *Broker) declareLoaded() {
	if !b.isLoaded() {
		b.publishKeys()
		close(b.loaded)
		b.cluster.Adopt(b.catalog.Layout())
		b.cluster.Loaded()
	}
}

func (b *Broker) followCommands(ctx context.Context) {
	for {
		select {
		case <-b.arrived:
			b.admin.Lock()
			b.follow()
			b.admin.Unlock()
		case <-ctx.Done():
			return
		}
	}
}

func (b *Broker) follow() {
	b.queued.Lock()
	applied := b.applied
	b.applied = nil
	b.queued.Unlock()
	for _, cmd := range applied {
		if b.catalog.Follow(cmd) {
			b.absorb(cmd.PutEntities...)
		}
	}
}

// absorb brings the fragments and requests up to the catalog in memory.
func (b *Broker) absorb(changed ...*catalogpb.Entity) {
	if b.isLoaded() {
		b.publishKeys()
		b.cluster.Adopt(b.catalog.Layout())
	}
	b.spread(changed...)
	close(b.progress.Swap(&progress{b.catalog.Serial(), make(chan struct{})}).passed)
}

// awaitSerial reports whether this node has come so far, after a brief wait if that may help.
func (b *Broker) awaitSerial(serial uint64) bool {
	var timeout <-chan time.Time
	for now := b.progress.Load(); now.serial < serial; now = b.progress.Load() {
		if timeout == nil {
			if b.cluster.Group(cluster.Catalog).Standing().Down {
				return false
			}
			timeout = time.After(followTime)
		}
		select {
		case <-now.passed:
		case <-timeout:
			return false
		}
	}
	return true
}

// catchUp returns once this node has all that the catalog had committed.
func (b *Broker) catchUp() *api.Error {
	if b.alone() || b.leadsCatalog() {
		return nil
	}
	latest, err := askGroup(b, b.cluster.Group(cluster.Catalog), cluster.Repeatable, &pb.Nothing{}, host.GetSerial, pb.HostClient.GetSerial)
	if err == nil && !b.awaitSerial(latest.Serial) {
		err = api.ErrStoreUnavailable.Withf("this node is behind the catalog")
	}
	if err != nil {
		err = err.CloneVT()
		err.OutcomeUnknown = false // nothing was asked to change
	}
	return err
}

func (h host) GetSerial(context.Context, *pb.Nothing) (*pb.Serial, error) {
	if office := h.office.Load(); office == nil || !office.Confirmed() {
		return nil, errNotCatalog
	}
	return &pb.Serial{Serial: h.serial()}, nil
}

func (h host) Follow(_ context.Context, request *pb.Serial) (*pb.Followed, error) {
	if !h.awaitSerial(request.Serial) {
		return nil, errBehind
	}
	followed := &pb.Followed{}
	for _, slot := range h.slots() {
		if slot.leader.Load() != nil {
			followed.Stores = append(followed.Stores, slot.ID())
		}
	}
	return followed, nil
}
