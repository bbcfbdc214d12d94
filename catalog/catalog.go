package catalog

import (
	"encoding/binary"
	"iter"
	"maps"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/store"
)

// The catalog's keys:
//
//	e <id:8>  Entity
//	s <id:8>  StoreSettings
const (
	entityKind = 'e'
	storeKind  = 's'
)

func key(kind byte, id uint64) []byte { return binary.BigEndian.AppendUint64([]byte{kind}, id) }

// A Store holds a catalog.
type Store = store.Store[struct{}]

// NewMachine returns the catalog's state machine.
func NewMachine() store.Machine[struct{}] {
	return func(tx *store.Tx) struct{} {
		var cmd pb.Command
		tx.Decode(tx.Command, &cmd)
		switch kind := cmd.Kind.(type) {
		case *pb.Command_PutEntity:
			tx.Put(key(entityKind, kind.PutEntity.Id), kind.PutEntity)
		case *pb.Command_ForgetEntity:
			tx.Delete(key(entityKind, kind.ForgetEntity))
		case *pb.Command_PutStore:
			tx.Put(key(storeKind, uint64(kind.PutStore.Id)), kind.PutStore)
		default:
			tx.Failf("a log entry needs a newer busd")
		}
		return struct{}{}
	}
}

// A Catalog is a copy in memory of a store's catalog, which stays readable after
// the store has failed. It is not safe for concurrent use. The entities that it
// holds are never changed, only replaced.
type Catalog struct {
	store    *Store
	entities map[uint64]*pb.Entity
	disabled map[uint32]bool
	// load is how many fragments each store has.
	load   map[uint32]int
	lastID uint64
}

// Load reads a catalog.
func Load(s *Store) (*Catalog, error) {
	c := &Catalog{store: s, entities: map[uint64]*pb.Entity{}, disabled: map[uint32]bool{}, load: map[uint32]int{}}
	err := s.View(func(r store.Reader) {
		for _, value := range r.Scan([]byte{entityKind}, []byte{entityKind + 1}) {
			entity := &pb.Entity{}
			r.Decode(value, entity)
			c.remember(entity)
		}
		for _, value := range r.Scan([]byte{storeKind}, []byte{storeKind + 1}) {
			var settings pb.StoreSettings
			r.Decode(value, &settings)
			c.disabled[settings.Id] = settings.Disabled
		}
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Catalog) remember(entity *pb.Entity) {
	c.count(c.entities[entity.Id], -1)
	c.count(entity, +1)
	c.entities[entity.Id] = entity
	c.lastID = max(c.lastID, entity.Id)
}

func (c *Catalog) count(entity *pb.Entity, by int) {
	if !entity.GetDeleted() {
		for _, id := range entity.GetStores() {
			c.load[id] += by
		}
	}
}

// Entity returns an entity by id, or nil.
func (c *Catalog) Entity(id uint64) *pb.Entity { return c.entities[id] }

// Entities yields every entity, the deleted ones that are not yet forgotten too.
func (c *Catalog) Entities() iter.Seq[*pb.Entity] { return maps.Values(c.entities) }

// Disabled reports whether an operator has taken a store out of service.
func (c *Catalog) Disabled(store uint32) bool { return c.disabled[store] }

// SetDisabled records an operator's choice.
func (c *Catalog) SetDisabled(store uint32, disabled bool) error {
	err := c.commit(&pb.Command{Kind: &pb.Command_PutStore{PutStore: &pb.StoreSettings{Id: store, Disabled: disabled}}})
	if err == nil {
		c.disabled[store] = disabled
	}
	return err
}

// Put records the next version of an entity, and fills in its version and times.
// A new one also gets its id.
func (c *Catalog) Put(entity *pb.Entity) error {
	entity.Version++
	entity.Updated = c.store.Now()
	if entity.Id == 0 {
		// Made from the time, so that even a catalog that was lost reuses none.
		entity.Id, entity.Created = max(c.lastID+1, uint64(entity.Updated)), entity.Updated
	}
	err := c.commit(&pb.Command{Kind: &pb.Command_PutEntity{PutEntity: entity}})
	if err == nil {
		c.remember(entity)
	}
	return err
}

// Forget drops the record of a deleted entity whose fragments all know of it.
func (c *Catalog) Forget(id uint64) error {
	err := c.commit(&pb.Command{Kind: &pb.Command_ForgetEntity{ForgetEntity: id}})
	if err == nil {
		delete(c.entities, id)
	}
	return err
}

func (c *Catalog) commit(cmd *pb.Command) error {
	if err := c.store.Err(); err != nil {
		return api.ErrStoreUnavailable.Withf("the catalog is down: %v", err)
	}
	data, err := cmd.MarshalVT()
	if err == nil {
		_, err = c.store.Propose(&store.Proposal{Command: data})
	}
	if err != nil {
		return api.ErrStoreUnavailable.Withf("the catalog failed: %v", err).Unsure()
	}
	return nil
}
