package routing

import (
	"slices"
	"strings"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/filter"
)

// An entity with regions routes alike in each. The rest of its routing numbers fragments
// as if there were one region, and each region has a fragment for each of those local numbers.

type region struct {
	*pb.Region
	// shared are its fragments that no pin has.
	shared []uint32
}

type regions struct {
	// by is nil if there is at most one, and messages need not name it.
	by     *filter.KeyExpr
	byName map[string]*region
	// of and local are by fragment, and shared is of them all.
	of            []*region
	local, shared []uint32
}

func compileRegions(stored *pb.Routing) (all regions, err error) {
	if len(stored.Regions) == 0 {
		return regions{shared: stored.Shared}, nil
	}
	width := Width(stored)
	all = regions{byName: map[string]*region{}, of: make([]*region, width), local: make([]uint32, width)}
	for _, r := range stored.Regions {
		in := &region{Region: r}
		for local, fragment := range r.Fragments {
			all.of[fragment], all.local[fragment] = in, uint32(local)
		}
		in.shared = in.number(stored.Shared)
		all.byName[r.Name], all.shared = in, append(all.shared, in.shared...)
	}
	slices.Sort(all.shared)
	all.by, err = compileKey("region-by", stored.RegionBy)
	return all, err
}

// number gives the fragments that have some local numbers. A nil region stands for an entity without any.
func (r *region) number(locals []uint32) []uint32 {
	if r == nil {
		return locals
	}
	fragments := make([]uint32, len(locals))
	for i, local := range locals {
		fragments[i] = r.Fragments[local]
	}
	return fragments
}

// locate gives a fragment's region and local number. One that does not exist has neither.
func (t *Table) locate(fragment uint32) (*region, uint32) {
	switch {
	case t.regions.of == nil:
		return nil, fragment
	case int(fragment) >= len(t.regions.of):
		return nil, api.MaxFragments
	}
	return t.regions.of[fragment], t.regions.local[fragment]
}

func (t *Table) findRegion(m *api.Message) (*region, *api.Error) {
	if t.regions.by == nil {
		return t.regions.of[0], nil
	}
	name, err := t.regions.by.Key(m)
	if err != nil {
		return nil, api.ErrInvalidArgument.Withf("its region cannot be told: %v", err)
	}
	if in := t.regions.byName[api.FoldRegion(name)]; in != nil {
		return in, nil
	}
	known := strings.Join(Regions(t.stored), ", ")
	if name == "" {
		return nil, api.ErrInvalidArgument.Withf("the message names no region: %s is missing or empty, and must be one of %s", t.stored.RegionBy, known)
	}
	return nil, api.ErrInvalidArgument.Withf("unknown region: %s is %.80q, and must be one of %s", t.stored.RegionBy, name, known)
}

// Route fails for a message that has no place.
func (t *Table) Route(m *api.Message) (Route, *api.Error) {
	if t.regions.of == nil {
		return t.routeLocally(m, m.Fragment)
	}
	in, err := t.findRegion(m)
	if err != nil {
		return Route{}, err
	}
	return t.routeIn(in, m)
}

// RouteFrom is for a message that a fragment of the entity holds. That stays in
// its region, whatever a rule or a receiver has since done to its properties.
func (t *Table) RouteFrom(fragment uint32, m *api.Message) (Route, *api.Error) {
	if in, _ := t.locate(fragment); in != nil {
		return t.routeIn(in, m)
	}
	return t.Route(m)
}

func (t *Table) routeIn(in *region, m *api.Message) (Route, *api.Error) {
	chosen := m.Fragment
	if chosen != nil {
		there, local := t.locate(*chosen)
		if chosen = &local; there != in {
			return Route{}, api.ErrNotAllowed.Withf("the message names fragment %d, and its region %q has %s", *m.Fragment, in.Name, listed(in.shared))
		}
	}
	r, err := t.routeLocally(m, chosen)
	if err != nil {
		return Route{}, err
	}
	if r.Region = in.Name; r.Fixed {
		r.Fragment = in.Fragments[r.Fragment]
	} else {
		r.Among = in.shared
	}
	return r, nil
}

// SharedIn is like [Table.Shared], for a region. For one that the entity lacks it gives them all.
func (t *Table) SharedIn(region string) []uint32 {
	if in := t.regions.byName[region]; in != nil {
		return in.shared
	}
	return t.Shared()
}

// Homes lists each fragment that a message with a key may go to, in any region.
func (t *Table) Homes(key string) (homes []uint32) {
	locals := t.localHomes(key)
	if t.regions.of == nil {
		return locals
	}
	for _, r := range t.stored.Regions {
		homes = append(homes, t.regions.byName[r.Name].number(locals)...)
	}
	return homes
}

// SameRegion reports whether two fragments are in one region, or both in none.
func (t *Table) SameRegion(a, b uint32) bool {
	return t.regions.of == nil || t.regions.of[a] == t.regions.of[b]
}

// Regions lists an entity's, if it has any.
func Regions(stored *pb.Routing) (names []string) {
	for _, r := range stored.GetRegions() {
		names = append(names, r.Name)
	}
	slices.Sort(names)
	return names
}

// RegionOf gives a fragment's region, or "".
func RegionOf(stored *pb.Routing, fragment uint32) string {
	name, _ := locateStored(stored, fragment)
	return name
}

func locateStored(stored *pb.Routing, fragment uint32) (region string, local uint32) {
	for _, r := range stored.GetRegions() {
		if local := slices.Index(r.Fragments, fragment); local >= 0 {
			return r.Name, uint32(local)
		}
	}
	return "", fragment
}

// nameRegions records the regions, which get their fragments once the rest is planned.
func (p *planner) nameRegions(settings *api.Settings) error {
	names, err := api.FoldRegions(settings.GetRegions().GetItems())
	by, had := strings.TrimSpace(settings.GetRegionBy()), Regions(p.old)
	switch {
	case err != nil:
		return err
	case p.old != nil && (len(had) == 0) != (len(names) == 0):
		return api.ErrInvalidArgument.Withf("whether it has regions is fixed at creation, since its messages are stored already" + makeAnother)
	case p.old != nil && by != p.old.RegionBy:
		return api.ErrInvalidArgument.Withf("region-by is fixed at creation, since its messages are stored by it" + makeAnother)
	case by != "" && len(names) == 0:
		return api.ErrInvalidArgument.Withf("region-by needs regions, the list of those that it may give")
	case by == "" && len(names) > 1 && p.old != nil:
		return api.ErrInvalidArgument.Withf("it was made without region-by, and so can have only one region" + makeAnother)
	case by == "" && len(names) > 1:
		return api.ErrInvalidArgument.Withf("several regions need region-by, the property whose value is a message's region")
	case IsPlain(p.old) && len(names) > 1:
		return api.ErrInvalidArgument.Withf("with 1 fragment there is one order, which another region would end; resize it first")
	}
	for _, name := range had {
		if !slices.Contains(names, name) {
			return api.ErrInvalidArgument.Withf("it has fragments in region %q, and regions can only be added", name)
		}
	}
	for _, name := range names {
		if !slices.Contains(had, name) {
			p.next.Regions = append(p.next.Regions, &pb.Region{Name: name})
		}
	}
	p.next.RegionBy = by
	return nil
}

// fillRegions gives each region a fragment for each local number.
func (p *planner) fillRegions(*api.Settings) error {
	count := uint32(len(p.next.Regions))
	if count == 0 {
		return nil
	}
	if i := slices.IndexFunc(p.next.Pins, func(pinned *pb.Pinned) bool { return pinned.Pin.Store != nil }); i >= 0 && count > 1 {
		return api.ErrInvalidArgument.Withf("the pin of %s has fragments in every region, and so cannot name one store", p.next.Pins[i].Pin.Label())
	}
	if total := count * p.fresh; total > api.MaxFragments {
		return api.ErrLimitExceeded.Withf("with %d in each of %d regions it would have %d fragments, limit is %d", p.fresh, count, total, api.MaxFragments)
	}
	next := Width(p.old)
	for _, r := range p.next.Regions {
		for ; uint32(len(r.Fragments)) < p.fresh; next++ {
			r.Fragments = append(r.Fragments, next)
		}
	}
	_, err := compileRegions(p.next)
	return err
}
