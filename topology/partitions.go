package topology

import (
	"maps"
	"slices"

	"github.com/busd/busd/api"
)

// What partition groups and regions ask of several entities at once.

const groupKey = "partition-group"

func (s setting) isShared() bool { return slices.Contains(api.GroupSettings(), s.field) }

// A group is a partition group, as it will be.
type group struct {
	// shared are the settings that the file or the broker gives it, and sources the member that gives each.
	shared  *api.Settings
	sources map[string]string
	// exists is set if any member does.
	exists bool
}

// groupOf names the group that an entity will be in, if any.
func (p *planner) groupOf(name string) string {
	if e := p.want[name]; e != nil && e.settings.PartitionGroup != nil {
		return fold(e.settings.GetPartitionGroup())
	}
	return fold(p.have[name].GetSettings().GetPartitionGroup())
}

// findGroups goes first by what the file says of members that exist, then by the broker, and last by new members.
func (p *planner) findGroups(entities []*entity) {
	p.groups = map[string]*group{}
	note := func(name string, values *api.Settings) {
		id := p.groupOf(fold(name))
		if id == "" {
			return
		}
		if p.groups[id] == nil {
			p.groups[id] = &group{shared: &api.Settings{}, sources: map[string]string{}}
		}
		g := p.groups[id]
		g.exists = g.exists || p.have[fold(name)] != nil
		for _, s := range setIn(values) {
			if s.isShared() && g.sources[s.key] == "" {
				g.sources[s.key] = name
				s.copy(g.shared, values)
			}
		}
	}
	for _, e := range entities {
		if p.have[fold(e.name)] != nil {
			note(e.name, e.settings)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.have)) {
		note(p.have[name].Name, p.have[name].Settings)
	}
	for _, e := range entities {
		note(e.name, e.settings)
	}
}

// alignWithGroup checks what an entity shares with its group. A new member takes that
// from the broker, where the others may have to change first, or else from the file.
func (p *planner) alignWithGroup(e *entity, c *Change) {
	g := p.groups[p.groupOf(fold(e.name))]
	if g == nil || e.kind == subscription {
		return
	}
	for _, s := range setIn(g.shared) {
		if e.settings.ProtoReflect().Has(s.field) && !s.same(e.settings, g.shared) {
			p.problems.addf(e.placeOf(s).line, "%s: the members of a partition group share it, and %q has %s", e.placeOf(s).key, g.sources[s.key], s.show(g.shared))
		}
		if c.Action == Create && g.exists {
			c.settings.ProtoReflect().Clear(s.field)
		} else if c.Action == Create {
			s.copy(c.settings, g.shared)
		}
	}
}

// fewerRegions reports whether a file names some of an entity's regions, and no other.
func fewerRegions(file, old *api.Settings) bool {
	named := file.GetRegions().GetItems()
	return len(named) > 0 && !slices.ContainsFunc(named, func(region string) bool { return !slices.Contains(old.GetRegions().GetItems(), region) })
}

// regionsOf gives those that an entity will have. A subscription has its topic's.
func (p *planner) regionsOf(name string) []string {
	if parent, _, ok := api.SplitSubscription(name); ok {
		name = parent
	}
	if g := p.groups[p.groupOf(name)]; g != nil {
		return g.shared.GetRegions().GetItems()
	}
	if e := p.want[name]; e != nil && e.settings.Regions != nil {
		return e.settings.Regions.Items
	}
	return p.have[name].GetSettings().GetRegions().GetItems()
}

// checkTargetRegions checks the forwarding that a change begins, which the broker would refuse only partway.
func (p *planner) checkTargetRegions(e *entity, c *Change) {
	forwarding := c.only(c.beginsForwarding)
	for _, s := range setIn(forwarding) {
		target := s.format(forwarding)
		if p.want[fold(target)] == nil && p.have[fold(target)] == nil {
			continue // which is a mistake of its own
		}
		theirs := p.regionsOf(fold(target))
		for _, region := range p.regionsOf(fold(e.name)) {
			if !slices.Contains(theirs, region) {
				p.problems.addf(e.placeOf(s).line, "%s: %q has no fragments in region %q, so that region's messages would leave it", e.placeOf(s).key, target, region)
				break
			}
		}
	}
}
