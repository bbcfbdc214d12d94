package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/store"
)

// CatalogStore names the catalog's store to [OpenRepair].
const CatalogStore = "catalog"

// A Repair holds a stopped node's data directory, to salvage or discard one damaged store.
type Repair struct {
	// Damage is the first that was found.
	Damage error
	// Fragments are those that the catalog places on the store, unless CatalogFault says why it cannot be read.
	Fragments    []RepairedFragment
	CatalogFault error

	dir   *dataDir
	wreck wreck
	// catalog is set if that is the damaged store.
	catalog bool
}

type wreck interface {
	Salvage(store.Mending) (store.Outcome, error)
	Discard(store.Mending) (store.Outcome, error)
}

// A RepairedFragment is a fragment on a damaged store.
type RepairedFragment struct {
	// Entity is empty if neither the catalog nor the fragment has its name.
	Entity string
	Index  uint32
	// Found is set if a salvage met any record of it. Lost counts only the messages that left a trace.
	Found      bool
	Kept, Lost uint64

	entityID uint64
}

// A RepairReport says what a repair kept and lost.
type RepairReport struct {
	// Kept is the directory that now holds the damaged files.
	Kept string
	// Gaps describe, for people, the writes that could not be read or replayed.
	Gaps      []string
	Fragments []RepairedFragment
	// Entities are those that a repaired catalog still has.
	Entities []string
}

// OpenRepair checks the store with a number, or [CatalogStore], and returns an
// error unless it is damaged.
func OpenRepair(dataDir, name string) (*Repair, error) {
	dir, err := lockStopped(dataDir)
	if err != nil {
		return nil, err
	}
	r := &Repair{dir: dir, catalog: name == CatalogStore}
	if err := r.inspect(name); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Close lets go of the data directory.
func (r *Repair) Close() error { return r.dir.close() }

func (r *Repair) inspect(name string) error {
	opts := r.dir.options(Config{})
	// It would part the replica from its peers, and the cluster would have two of that store.
	if len(r.dir.layout.GetNodes()) > 1 {
		return errors.New("this node is one of a cluster, which rebuilds a damaged replica by itself; if most of a store's are lost, run `busctl cluster recover`")
	}
	if r.catalog {
		w, err := store.Inspect(opts.Catalog(), catalog.NewMachine)
		if err != nil {
			return fmt.Errorf("the catalog: %w", err)
		}
		r.wreck, r.Damage = w, w.Damage
		return nil
	}

	id, err := strconv.Atoi(name)
	if stores := max(opts.StoresOnDisk(), len(r.dir.layout.GetStores())); err != nil || id < 0 || id >= stores {
		return fmt.Errorf("there is no store %q; this node has stores 0 to %d, and %s", name, stores-1, CatalogStore)
	}
	w, err := store.Inspect(opts.Store(id), fragment.NewMachine)
	if err != nil {
		return fmt.Errorf("store %d: %w", id, err)
	}
	r.wreck, r.Damage = w, w.Damage
	var entities []*catalogpb.Entity
	entities, r.CatalogFault = r.readCatalog()
	for _, entity := range entities {
		for index, on := range entity.Stores {
			if int(on) == id && entity.Topic == 0 {
				r.Fragments = append(r.Fragments, RepairedFragment{Entity: entity.Name, Index: uint32(index), entityID: entity.Id})
			}
		}
	}
	return nil
}

// readCatalog returns the entities that are not deleted, by name.
func (r *Repair) readCatalog() ([]*catalogpb.Entity, error) {
	s, err := store.Open(r.dir.options(Config{}).Catalog(), catalog.NewMachine())
	if err != nil {
		return nil, err
	}
	c, err := catalog.Load(s.Member)
	if err := cmp.Or(s.Close(), err); err != nil {
		return nil, err
	}
	entities := slices.SortedFunc(slices.Values(c.Entities()), func(a, b *catalogpb.Entity) int { return cmp.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(entities, (*catalogpb.Entity).GetDeleted), nil
}

// Salvage rebuilds the store from all that can still be read of it.
func (r *Repair) Salvage() (RepairReport, error) { return r.replace(r.wreck.Salvage) }

// Discard replaces the store with an empty one.
func (r *Repair) Discard() (RepairReport, error) { return r.replace(r.wreck.Discard) }

func (r *Repair) replace(with func(store.Mending) (store.Outcome, error)) (report RepairReport, err error) {
	mend := func(mending store.Mending) error {
		outcome, err := with(mending)
		report.Kept, report.Gaps = outcome.Kept, outcome.Gaps
		return err
	}
	if r.catalog {
		// Its records stand alone, and the fragments restore the missing ones at the next start.
		if err = mend(store.Mending{}); err != nil {
			return report, err
		}
		entities, err := r.readCatalog()
		for _, entity := range entities {
			report.Entities = append(report.Entities, entity.Name)
		}
		return report, err
	}

	if r.dir.Repairs = max(r.dir.Repairs, r.dir.layout.GetRepairs()); r.dir.Repairs >= fragment.MaxRepairs {
		return report, fmt.Errorf("this node has had %d repairs, and has no sequence numbers left for another", r.dir.Repairs)
	}
	r.dir.Repairs++
	if err := r.dir.write(); err != nil {
		return report, err
	}
	mended := map[fragment.ID]fragment.Mended{}
	mending := fragment.Mending(r.dir.Repairs, func(id fragment.ID, m fragment.Mended) { mended[id] = m })
	if err = mend(mending); err != nil {
		return report, err
	}
	report.Fragments = r.account(mended)
	return report, nil
}

// account lists the fragments that the catalog expects, and any others that were found.
func (r *Repair) account(mended map[fragment.ID]fragment.Mended) []RepairedFragment {
	all := map[fragment.ID]RepairedFragment{}
	for _, f := range r.Fragments {
		all[fragment.ID{Entity: f.entityID, Index: f.Index}] = f
	}
	for id, m := range mended {
		all[id] = RepairedFragment{
			Entity: cmp.Or(all[id].Entity, m.Name), Index: id.Index, Found: true, Kept: m.Kept, Lost: m.Lost, entityID: id.Entity,
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b RepairedFragment) int {
		return cmp.Or(cmp.Compare(a.Entity, b.Entity), cmp.Compare(a.entityID, b.entityID), cmp.Compare(a.Index, b.Index))
	})
}
