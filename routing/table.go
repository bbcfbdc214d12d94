package routing

import (
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

// A Table is a routing, ready for use. It is safe for concurrent use.
type Table struct {
	stored *pb.Routing
	slots  slots
}

// New compiles a routing that [Plan] made.
func New(stored *pb.Routing) *Table { return &Table{stored: stored, slots: dealSlots(stored.Steps)} }

// A Route is where one message may go.
type Route struct {
	// Key is what its order, its duplicates and its transaction go by.
	Key   string
	Keyed bool
	// If Fixed, it must go to Fragment. If not, it may go to any of Among, which must not be changed.
	Fixed    bool
	Fragment uint32
	Among    []uint32
}

// Route fails for a message that has no place.
func (t *Table) Route(m *api.Message) (r Route, _ *api.Error) {
	if r.Key, r.Keyed = m.RoutingKey(); !r.Keyed && t.stored.ById {
		r.Key, r.Keyed = m.Id, m.Id != ""
	}
	switch {
	case t.Plain():
		r.Fixed = true
	case r.Keyed:
		r.Fixed, r.Fragment = true, t.owner(api.KeyHash(r.Key))
	default:
		r.Among = t.stored.Shared
	}
	return r, nil
}

// Session gives the fragment that keeps a session, which is where all its messages go.
func (t *Table) Session(id string) (uint32, *api.Error) {
	r, err := t.Route(&api.Message{SessionId: &id})
	return r.Fragment, err
}

// Homes lists each fragment that a message with a key may go to.
func (t *Table) Homes(key string) []uint32 { return []uint32{t.owner(api.KeyHash(key))} }

// Keeps reports whether every message whose key has an [api.KeyHash], and that a
// fragment may hold, would surely go there now.
func (t *Table) Keeps(fragment, hash uint32) bool { return t.owner(hash) == fragment }

func (t *Table) owner(hash uint32) uint32 { return t.stored.Shared[t.slots.owner(hash%api.Slots)] }

// Plain reports whether the entity has one fragment, and so one order.
func (t *Table) Plain() bool { return IsPlain(t.stored) }

// IsPlain is [Table.Plain] for a routing as it is stored.
func IsPlain(stored *pb.Routing) bool { return Width(stored) == 1 }

// Width is how many fragments the entity must have.
func Width(stored *pb.Routing) uint32 {
	if stored == nil { // a salvaged fragment has yet to hear from the catalog
		return 0
	}
	return slices.Max(stored.Shared) + 1
}

// Shared lists the fragments that take messages with no place of their own. It must not be changed.
func (t *Table) Shared() []uint32 { return t.stored.Shared }
