package catalog

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/store"
)

// The catalog's keys:
//
//	a <0:8>   Authority
//	e <id:8>  Entity
//	k <id:8>  KeySet
//	s <id:8>  StoreSettings
const (
	authorityKind = 'a'
	entityKind    = 'e'
	keysKind      = 'k'
	storeKind     = 's'
)

func key(kind byte, id uint64) []byte { return binary.BigEndian.AppendUint64([]byte{kind}, id) }

// A Store holds a catalog.
type Store = store.Store[struct{}]

// NewMachine returns the catalog's state machine.
func NewMachine() store.Machine[struct{}] {
	return func(tx *store.Tx) struct{} {
		var cmd pb.Command
		tx.Decode(tx.Command, &cmd)
		if len(cmd.ProtoReflect().GetUnknown()) > 0 {
			tx.Failf("a log entry needs a newer busd")
		}
		if entity := cmd.PutEntity; entity != nil {
			tx.Put(key(entityKind, entity.Id), entity)
		}
		for _, id := range cmd.ForgetEntities {
			tx.Delete(key(entityKind, id))
		}
		if settings := cmd.PutStore; settings != nil {
			tx.Put(key(storeKind, uint64(settings.Id)), settings)
		}
		applyKeys(tx, &cmd)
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

	keySets   map[uint64]*pb.KeySet
	authority *pb.Authority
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
		c.loadKeys(r)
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
	if !entity.GetDeleted() && entity.GetTopic() == 0 {
		for _, id := range entity.GetStores() {
			c.load[id] += by
		}
	}
}

// Entity returns an entity by id, or nil.
func (c *Catalog) Entity(id uint64) *pb.Entity { return c.entities[id] }

// Entities returns every entity, oldest first, and so a topic before its
// subscriptions. The deleted ones that are not yet forgotten are among them.
func (c *Catalog) Entities() []*pb.Entity {
	return slices.SortedFunc(maps.Values(c.entities), func(a, b *pb.Entity) int { return cmp.Compare(a.Id, b.Id) })
}

// Disabled reports whether an operator has taken a store out of service.
func (c *Catalog) Disabled(store uint32) bool { return c.disabled[store] }

// SetDisabled records an operator's choice.
func (c *Catalog) SetDisabled(store uint32, disabled bool) error {
	err := c.commit(&pb.Command{PutStore: &pb.StoreSettings{Id: store, Disabled: disabled}})
	if err == nil {
		c.disabled[store] = disabled
	}
	return err
}

// Put records the next version of an entity, and fills in its version and times.
// A new one also gets its id. A deleted topic takes its subscriptions with it.
func (c *Catalog) Put(entity *pb.Entity) error {
	entity.Version++
	entity.Updated = c.store.Now()
	if entity.Id == 0 {
		// Made from the time, so that even a catalog that was lost reuses none.
		entity.Id, entity.Created = max(c.lastID+1, uint64(entity.Updated)), entity.Updated
	}
	cmd := &pb.Command{PutEntity: entity}
	if entity.Deleted && entity.Kind == api.Kind_KIND_TOPIC {
		for _, other := range c.entities {
			if other.Topic == entity.Id {
				cmd.ForgetEntities = append(cmd.ForgetEntities, other.Id)
			}
		}
	}
	err := c.commit(cmd)
	if err == nil {
		c.remember(entity)
		c.rememberKeys(cmd)
		for _, id := range cmd.ForgetEntities {
			delete(c.entities, id)
		}
	}
	return err
}

// Forget drops the record of a deleted entity whose fragments all know of it.
func (c *Catalog) Forget(id uint64) error {
	err := c.commit(&pb.Command{ForgetEntities: []uint64{id}})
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
