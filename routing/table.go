package routing

import (
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/filter"
)

// A Table is a routing, ready for use. It is safe for concurrent use.
type Table struct {
	stored  *pb.Routing
	keyExpr *filter.KeyExpr
	shared  pool
	pins    pins
	regions regions
	spreads map[string]spread
	// named has the keys that are pinned whole or spread, by their hashes.
	named map[uint32][]string
}

type spread struct {
	*pb.Spread
	// by is nil for a key that has given up its order.
	by *filter.KeyExpr
}

// New compiles a routing that [Plan] made.
func New(stored *pb.Routing) *Table {
	t, err := compile(stored)
	if err == nil {
		t.regions, err = compileRegions(stored)
	}
	if err != nil {
		panic(fmt.Errorf("a stored routing no longer compiles: %w", err))
	}
	return t
}

func compile(stored *pb.Routing) (t *Table, err error) {
	t = &Table{stored: stored, shared: pool{fragments: stored.Shared, slots: dealSlots(stored.Steps)}, pins: newPins(stored.Pins)}
	if t.shared.partitioner, err = newPartitioner(stored.Partitioner, uint32(len(stored.Shared))); err != nil {
		return nil, err
	}
	if t.keyExpr, err = compileKey("key expression", stored.KeyExpr); err != nil {
		return nil, err
	}
	if len(stored.Pins)+len(stored.Spreads) == 0 {
		return t, nil
	}
	t.spreads, t.named = map[string]spread{}, map[uint32][]string{}
	name := func(key string) { t.named[api.KeyHash(key)] = append(t.named[api.KeyHash(key)], key) }
	for key := range t.pins.keys {
		name(key)
	}
	for _, s := range stored.Spreads {
		by, err := compileKey(fmt.Sprintf("the expression of hot key %q", s.Key), s.By)
		if err != nil {
			return nil, err
		}
		t.spreads[s.Key] = spread{s, by}
		name(s.Key)
	}
	return t, nil
}

func compileKey(part, text string) (*filter.KeyExpr, error) {
	if text == "" {
		return nil, nil
	}
	x, err := filter.CompileKey(part, text)
	if err == nil && x.Constant() {
		return nil, api.ErrInvalidArgument.Withf("%s is %s, which is the same for every message; a property's name has no single quotes", part, text)
	}
	return x, err
}

// ReadsProperties reports whether a message's route may depend on them. A nil table reads none.
func (t *Table) ReadsProperties() bool {
	return t != nil && (t.keyExpr != nil || t.regions.by != nil || len(t.spreads) > 0)
}

// A Route is where one message may go.
type Route struct {
	// Key is what its duplicates and its stored hash go by, and unless it is spread its order
	// and its transaction too. Spreading leaves it as it is, so that dedup records still count.
	Key   string
	Keyed bool
	// A spread key's messages are either Unordered, or in order within each Strand.
	Spread, Unordered bool
	Strand            string
	// If Fixed, it must go to Fragment. If not, it may go to any of Among, which must not be changed.
	Fixed    bool
	Fragment uint32
	Among    []uint32
	// Region is that of those fragments, if the entity has any.
	Region string
}

// routeLocally gives local numbers, and takes one for the fragment that the message names.
func (t *Table) routeLocally(m *api.Message, chosen *uint32) (r Route, _ *api.Error) {
	if err := t.findKey(m, &r); err != nil {
		return Route{}, err
	}
	switch {
	case chosen != nil:
		r.Fixed, r.Fragment = true, *chosen
		return r, t.checkChoice(r)
	case r.Keyed:
		r.Fixed = true
		err := t.place(m, &r)
		return r, err
	case t.Plain():
		r.Fixed = true
	default:
		r.Among = t.shared.fragments
	}
	return r, nil
}

func (t *Table) findKey(m *api.Message, r *Route) *api.Error {
	if t.keyExpr != nil {
		key, err := t.keyExpr.Key(m)
		if err != nil {
			return api.ErrInvalidArgument.Withf("the key expression fails: %v", err)
		}
		if r.Key, r.Keyed = key, key != ""; r.Keyed {
			return nil
		}
	}
	if r.Key, r.Keyed = m.RoutingKey(); !r.Keyed && t.stored.ById {
		r.Key, r.Keyed = m.Id, m.Id != ""
	}
	return nil
}

func (t *Table) place(m *api.Message, r *Route) *api.Error {
	p := t.poolOf(r.Key)
	s, isSpread := t.spreads[r.Key]
	if !isSpread {
		position, err := p.position(r.Key)
		if err != nil {
			return api.ErrInvalidArgument.Withf("the partitioner is %q, and fails for key %q: %v", t.stored.Partitioner, r.Key, err)
		}
		r.Fragment = p.fragments[position]
		return nil
	}
	// By its id, so that a retry or a duplicate meets its first copy.
	chooser := m.Id
	if r.Spread, r.Unordered = true, s.by == nil; !r.Unordered {
		var err error
		if r.Strand, err = s.by.Key(m); err != nil {
			return api.ErrInvalidArgument.Withf("the expression of hot key %q fails: %v", r.Key, err)
		}
		chooser = r.Strand
	}
	r.Fragment = p.fragments[s.Positions[xxhash.Sum64String(chooser)%uint64(len(s.Positions))]]
	return nil
}

// checkChoice says why a message may not name its fragment.
func (t *Table) checkChoice(r Route) *api.Error {
	switch width := Width(t.stored); {
	case r.Fragment >= width:
		return api.ErrInvalidArgument.Withf("there is no fragment %d; they are numbered from 0 to %d", r.Fragment, width-1)
	case t.stored.ById:
		return api.ErrNotAllowed.Withf("a message cannot name its fragment under duplicate detection, since its duplicate could name another")
	case r.Keyed && !t.SenderChooses():
		return api.ErrNotAllowed.Withf("a message with a key cannot name its fragment, since the key's order, sessions and "+
			"transactions rest on the partitioner's choice; leave out the key, or use an entity whose partitioner is %q", api.SenderChooses)
	case !slices.Contains(t.shared.fragments, r.Fragment):
		return api.ErrNotAllowed.Withf("fragment %d is kept for pinned keys", r.Fragment)
	}
	return nil
}

// Session gives the fragment that keeps a session, which is where all its messages go if [CheckReceiving] passes.
func (t *Table) Session(id string) (uint32, *api.Error) {
	r, err := t.Route(&api.Message{SessionId: &id})
	return r.Fragment, err
}

func (t *Table) localHomes(key string) (homes []uint32) {
	p := t.poolOf(key)
	if s, isSpread := t.spreads[key]; isSpread {
		for _, position := range s.Positions {
			homes = append(homes, p.fragments[position])
		}
		return homes
	}
	if position, err := p.position(key); err == nil {
		return []uint32{p.fragments[position]}
	}
	return slices.Clone(p.fragments)
}

// Keeps reports whether every message whose key has an [api.KeyHash], and that a
// fragment may hold, would surely go there now. The hash of no key is 0.
func (t *Table) Keeps(fragment, hash uint32) bool {
	_, fragment = t.locate(fragment)
	switch {
	case hash == 0:
		return true
	case t.shared.partitioner != nil || t.pinned(fragment):
		return !t.stored.Revised // nothing else moves their keys
	case t.stored.Revised && (len(t.pins.prefixes) > 0 || t.named[hash] != nil):
		return false
	}
	return t.shared.owner(hash) == fragment
}

func (t *Table) pinned(fragment uint32) bool {
	return len(t.stored.Pins) > 0 && !slices.Contains(t.shared.fragments, fragment)
}

// Plain reports whether the entity has one fragment, and so one order.
func (t *Table) Plain() bool { return IsPlain(t.stored) }

// IsPlain is [Table.Plain] for a routing as it is stored.
func IsPlain(stored *pb.Routing) bool {
	return len(stored.GetShared()) == 1 && len(stored.Regions) <= 1
}

// Width is how many fragments the entity must have. It is 0 for a salvaged fragment that has yet to hear from the catalog.
func Width(stored *pb.Routing) uint32 {
	width := len(stored.GetShared()) + len(stored.GetSpares())
	for _, pinned := range stored.GetPins() {
		width += len(pinned.Fragments)
	}
	return uint32(width * max(len(stored.GetRegions()), 1))
}

// PinOf gives the pin that has a fragment, or nil. Its Store is the one that the fragment asks for.
func PinOf(stored *pb.Routing, fragment uint32) *api.Pin {
	_, fragment = locateStored(stored, fragment)
	for _, pinned := range stored.GetPins() {
		if slices.Contains(pinned.Fragments, fragment) {
			return pinned.Pin
		}
	}
	return nil
}

// Shared lists the fragments that take messages with no place of their own. It must not be changed.
func (t *Table) Shared() []uint32 { return t.regions.shared }

// SenderChooses reports whether messages with keys name their fragments.
func (t *Table) SenderChooses() bool { return t.stored.Partitioner == api.SenderChooses }

// Slots gives the shared fragment of each slot, or nil if a slot does not decide that.
func (t *Table) Slots() (owners []byte) {
	for slot := uint32(0); t.shared.partitioner == nil && len(t.stored.Regions) <= 1 && slot < api.Slots; slot++ {
		owners = append(owners, byte(t.shared.owner(slot)))
	}
	return owners
}
