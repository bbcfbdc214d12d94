package catalog

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/store"
)

// The catalog's keys:
//
//	a <0:8>   Authority
//	e <id:8>  Entity
//	k <id:8>  KeySet
//	l <0:8>   Layout
//	s <0:8>   a Command with only the last one's serial
const (
	authorityKind = 'a'
	entityKind    = 'e'
	keysKind      = 'k'
	layoutKind    = 'l'
	serialKind    = 's'
)

func key(kind byte, id uint64) []byte { return binary.BigEndian.AppendUint64([]byte{kind}, id) }

// A Store holds a catalog.
type Store = store.Store[struct{}]

// NewMachine returns the catalog's state machine.
func NewMachine() store.Machine[struct{}] { return Watched(func(*pb.Command) {}) }

// Watched is [NewMachine], and passes each command on as it is applied. applied must not block.
func Watched(applied func(*pb.Command)) store.Machine[struct{}] {
	return func(tx *store.Tx) struct{} {
		cmd := &pb.Command{}
		tx.Decode(tx.Command, cmd)
		tx.Require(checkKnown(cmd))
		for _, entity := range cmd.PutEntities {
			if tx.Put(key(entityKind, entity.Id), entity); entity.Deleted {
				tx.Delete(key(keysKind, entity.Id))
			}
		}
		for _, id := range cmd.ForgetEntities {
			tx.Delete(key(entityKind, id))
		}
		if set := cmd.PutKeys; set != nil {
			tx.Put(key(keysKind, set.Entity), set)
		}
		if cmd.PutAuthority != nil {
			tx.Put(key(authorityKind, 0), cmd.PutAuthority)
		}
		if cmd.PutLayout != nil {
			tx.Put(key(layoutKind, 0), cmd.PutLayout)
		}
		tx.Put(key(serialKind, 0), &pb.Command{Serial: cmd.Serial})
		applied(cmd)
		return struct{}{}
	}
}

// CheckCommand refuses a log entry that asks for more than the machine can do.
func CheckCommand(command []byte) error {
	cmd := &pb.Command{}
	_ = cmd.UnmarshalVTUnsafe(command) // the machine finds that it is damaged
	return checkKnown(cmd)
}

func checkKnown(cmd *pb.Command) error {
	if len(cmd.ProtoReflect().GetUnknown()) > 0 {
		return store.Newer("a log entry has a change to the catalog that this busd does not know")
	}
	return nil
}

// A Catalog is a node's copy in memory of the catalog, which stays readable after
// its store has failed. It is not safe for concurrent use. The records that it
// holds are never changed, only replaced.
type Catalog struct {
	// store is the office in which this node last led the catalog.
	store  *Store
	serial uint64

	entities map[uint64]*pb.Entity
	// load is how many fragments each store has.
	load   map[uint32]int
	lastID uint64

	layout   *pb.Layout
	keySets  map[uint64]*pb.KeySet
	keyCount int
	keys     *Keys
}

// Load reads a catalog, as of one command.
func Load(m *store.Member) (*Catalog, error) {
	c := &Catalog{entities: map[uint64]*pb.Entity{}, load: map[uint32]int{}, keySets: map[uint64]*pb.KeySet{}, keys: &Keys{byScope: iradix.New()}}
	err := m.View(func(r store.Reader) {
		for key, value := range r.Scan([]byte{0}, []byte{0xff}) {
			cmd := &pb.Command{}
			switch key[0] {
			case authorityKind:
				r.Decode(value, set(&cmd.PutAuthority))
			case entityKind:
				cmd.PutEntities = []*pb.Entity{{}}
				r.Decode(value, cmd.PutEntities[0])
			case keysKind:
				r.Decode(value, set(&cmd.PutKeys))
			case layoutKind:
				r.Decode(value, set(&cmd.PutLayout))
			case serialKind:
				r.Decode(value, cmd)
			}
			c.apply(cmd)
		}
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func set[T any](field **T) *T {
	*field = new(T)
	return *field
}

// Serial is that of the last command that the copy has.
func (c *Catalog) Serial() uint64 { return c.serial }

// Follow applies a command of the log, and reports whether it was news.
func (c *Catalog) Follow(cmd *pb.Command) bool {
	news := cmd.Serial > c.serial
	if news {
		c.apply(cmd)
	}
	return news
}

func (c *Catalog) apply(cmd *pb.Command) {
	for _, entity := range cmd.PutEntities {
		if c.remember(entity); entity.Deleted {
			c.putKeys(entity.Id, nil)
		} else {
			c.fileKeys(entity.Id)
		}
	}
	for _, id := range cmd.ForgetEntities {
		delete(c.entities, id)
	}
	if set := cmd.PutKeys; set != nil {
		c.putKeys(set.Entity, set)
	}
	if cmd.PutAuthority != nil {
		c.keys = &Keys{c.keys.byScope, cmd.PutAuthority}
	}
	c.serial, c.layout = max(c.serial, cmd.Serial), cmp.Or(cmd.PutLayout, c.layout)
}

// Lead has changes go through an office. The copy must have followed all that was applied before it.
func (c *Catalog) Lead(s *Store) { c.store = s }

func (c *Catalog) remember(entity *pb.Entity) {
	entity.ShareSettings()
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

// Deleted returns the deleted entities that are not yet forgotten.
func (c *Catalog) Deleted() (deleted []*pb.Entity) {
	for _, entity := range c.entities {
		if entity.Deleted {
			deleted = append(deleted, entity)
		}
	}
	return deleted
}

// Layout is nil until the cluster has one.
func (c *Catalog) Layout() *pb.Layout { return c.layout }

// PutLayout records the next layout.
func (c *Catalog) PutLayout(layout *pb.Layout) error { return c.commit(&pb.Command{PutLayout: layout}) }

// Put records the next versions of some entities at once, and fills in their versions
// and times. A new one also gets its id. A topic's subscriptions follow its stores and
// its deletion, so it returns all that it recorded.
func (c *Catalog) Put(entities ...*pb.Entity) ([]*pb.Entity, error) {
	cmd := &pb.Command{PutEntities: slices.Clone(entities)}
	for _, entity := range entities {
		if old := c.entities[entity.Id]; old != nil && entity.Kind == api.Kind_KIND_TOPIC && (entity.Deleted || !slices.Equal(old.Stores, entity.Stores)) {
			c.bringSubscriptions(entity, cmd)
		}
	}
	now, lastID := c.store.Now(), c.lastID
	for _, entity := range cmd.PutEntities {
		entity.Version++
		if entity.Updated = now; entity.Id == 0 {
			// Made from the time, so that even a catalog that was lost reuses none.
			lastID = max(lastID+1, uint64(now))
			entity.Id, entity.Created = lastID, now
		}
	}
	return cmd.PutEntities, c.commit(cmd)
}

func (c *Catalog) bringSubscriptions(topic *pb.Entity, cmd *pb.Command) {
	for _, other := range c.entities {
		switch {
		case other.Topic != topic.Id:
		case topic.Deleted:
			cmd.ForgetEntities = append(cmd.ForgetEntities, other.Id)
		default:
			next := other.CloneVT()
			next.Stores = topic.Stores
			cmd.PutEntities = append(cmd.PutEntities, next)
		}
	}
}

// Forget drops the records of deleted entities whose fragments all know of it.
func (c *Catalog) Forget(ids ...uint64) error { return c.commit(&pb.Command{ForgetEntities: ids}) }

func (c *Catalog) commit(cmd *pb.Command) error {
	if err := c.store.Err(); err != nil {
		return api.ErrStoreUnavailable.Withf("the catalog is down: %v", err)
	}
	cmd.Serial = max(c.serial+1, uint64(c.store.Now())) // like ids, from the time
	data, err := cmd.MarshalVT()
	if err == nil {
		_, err = c.store.Propose(&store.Proposal{Command: data})
	}
	if err != nil {
		return api.ErrStoreUnavailable.Withf("the catalog failed: %v", err).Unsure()
	}
	c.apply(cmd)
	return nil
}
