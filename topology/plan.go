package topology

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
)

// A Broker is what a file is applied to. Its errors are [*api.Error].
type Broker interface {
	// List gives the entities of every kind, in order of name.
	List(context.Context) ([]*api.Entity, error)
	Create(context.Context, *api.CreateEntityRequest) error
	Update(context.Context, *api.UpdateEntityRequest) error
	ChangeRules(context.Context, *api.ChangeRulesRequest) error
	Delete(context.Context, *api.DeleteEntityRequest) error
}

// A Plan is the difference between a file and a broker.
type Plan struct {
	Changes []*Change `json:"changes"`
	// Warnings name the rules and fragments that stay though the file lacks them.
	Warnings []string `json:"warnings"`
}

// An Action is what happens to an entity.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// A Change is all that happens to one entity.
type Change struct {
	Action  Action   `json:"action"`
	Kind    string   `json:"kind"`
	Name    string   `json:"name"`
	Details []string `json:"details"`
	// Destroys is set if the entity or one of its rules is deleted.
	Destroys bool `json:"destroys"`
	// Messages is how many a deletion destroys, on the fragments that are up.
	Messages uint64 `json:"messages"`

	kind     api.Kind
	settings *api.Settings
	ruled    bool
	add      []*api.Rule
	remove   []string
}

func (c *Change) String() string { return fmt.Sprintf("%s %s %s", c.Action, c.Kind, c.Name) }

func (c *Change) detailf(format string, args ...any) {
	c.Details = append(c.Details, fmt.Sprintf(format, args...))
}

// Destroys reports whether the plan deletes an entity or a rule.
func (p *Plan) Destroys() bool {
	return slices.ContainsFunc(p.Changes, func(c *Change) bool { return c.Destroys })
}

type planner struct {
	Plan
	broker Broker
	prune  bool
	// have and want are by folded name.
	have     map[string]*api.Entity
	want     map[string]*entity
	groups   map[string]*group
	problems problems
	// failure is the first error that is not the file's fault.
	failure error
}

// Plan checks the whole file against a broker, and changes nothing. With prune,
// the plan deletes the entities that the file lacks, and the rules that a list of
// rules lacks. If the file is at fault the error is [FileErrors].
func (f *File) Plan(ctx context.Context, b Broker, prune bool) (*Plan, error) {
	existing, err := b.List(ctx)
	if err != nil {
		if mistakes := f.problems.err(f.path); mistakes != nil {
			return nil, mistakes
		}
		return nil, err
	}
	p := &planner{broker: b, prune: prune, have: map[string]*api.Entity{}, want: map[string]*entity{}, problems: slices.Clone(f.problems)}
	for _, e := range existing {
		p.have[fold(e.Name)] = e
	}
	for _, e := range f.entities {
		p.want[fold(e.name)] = e
	}
	p.findGroups(f.entities)
	for _, e := range f.entities {
		p.compare(ctx, e)
	}
	p.checkLimits()
	if prune {
		p.deleteOthers(existing)
	}
	if err := p.problems.err(f.path); err != nil {
		return nil, err
	}
	if p.failure != nil {
		return nil, p.failure
	}
	return &p.Plan, nil
}

func (p *planner) compare(ctx context.Context, e *entity) {
	old := p.have[fold(e.name)]
	if old != nil && old.Kind != e.kind {
		p.problems.addf(e.line, "%q exists as a %s; delete that, or name the %s otherwise", old.Name, old.Kind.Noun(), e.kind.Noun())
		return
	}
	c := &Change{Action: Update, Kind: e.kind.Noun(), Name: e.name, kind: e.kind, settings: &api.Settings{}, ruled: e.ruled}
	if old == nil {
		c.Action = Create
	}
	for _, s := range setIn(e.settings) {
		switch {
		case old == nil:
			c.detailf("%s: %s", s.key, s.show(e.settings))
		case s.same(old.Settings, e.settings):
			continue
		case s.key == "fragments" && e.settings.GetFragments() < old.Settings.GetFragments(): // or a resize would stop the next start
			p.Warnings = append(p.Warnings, fmt.Sprintf("%q keeps its %d fragments, though the file gives it fewer", old.Name, old.Settings.GetFragments()))
			continue
		case s.key == regionsKey && fewerRegions(e.settings, old.Settings): // likewise
			p.Warnings = append(p.Warnings, fmt.Sprintf("%q keeps its regions %s, though the file gives it fewer", old.Name, s.show(old.Settings)))
			continue
		default:
			c.detailf("%s: %s -> %s", s.key, s.show(old.Settings), s.show(e.settings))
		}
		s.copy(c.settings, e.settings)
	}
	var kept []*api.Rule
	if e.ruled {
		kept = p.compareRules(c, e, old.GetRules())
	} else if c.Action == Create && e.kind == subscription {
		c.detailf("add rule %s %s", api.DefaultRule, showRule(&api.Rule{}))
	}
	p.alignWithGroup(e, c)
	p.checkTargets(e, old, c)
	p.checkTargetRegions(e, c)
	p.checkOrder(ctx, e, old)
	if c.Action == Create || len(c.Details) > 0 {
		p.Changes = append(p.Changes, c)
		p.check(ctx, e, c, kept)
	}
}

// compareRules returns the old rules that stay.
func (p *planner) compareRules(c *Change, e *entity, old []*api.Rule) (kept []*api.Rule) {
	unlisted := map[string]*api.Rule{}
	for _, r := range old {
		unlisted[fold(r.Name)] = r
	}
	for _, r := range e.rules {
		was := unlisted[fold(r.Name)]
		delete(unlisted, fold(r.Name))
		switch {
		case was == nil:
			c.add = append(c.add, r.Rule)
			c.detailf("add rule %s %s", r.Name, showRule(r.Rule))
		case sameRule(was, r.Rule):
			kept = append(kept, was)
		default:
			c.remove, c.add = append(c.remove, was.Name), append(c.add, r.Rule)
			c.detailf("change rule %s %s -> %s", r.Name, showRule(was), showRule(r.Rule))
		}
	}
	for _, r := range old {
		switch {
		case unlisted[fold(r.Name)] == nil:
		case p.prune:
			c.remove, c.Destroys = append(c.remove, r.Name), true
			c.detailf("delete rule %s %s", r.Name, showRule(r))
		default:
			kept = append(kept, r)
			gets := "also gets what that selects"
			if r.Filter == nil {
				gets = "still gets every message"
			}
			p.Warnings = append(p.Warnings, fmt.Sprintf(
				"%s keeps the rule %s, which the file lacks, and so %s; busctl apply --prune deletes the rule", e.name, r.Name, gets))
		}
	}
	if c.Action == Create && len(e.rules) == 0 {
		c.detailf("no rules (selects no message)")
	}
	return kept
}

func sameRule(a, b *api.Rule) bool {
	a = a.CloneVT()
	a.Name = b.Name // they may differ in case
	return proto.Equal(a, b)
}

func (p *planner) deleteOthers(existing []*api.Entity) {
	// Backwards, so that a subscription goes before its topic.
	for _, old := range slices.Backward(existing) {
		if p.want[fold(old.Name)] != nil {
			continue
		}
		c := &Change{Action: Delete, Kind: old.Kind.Noun(), Name: old.Name, kind: old.Kind, Destroys: true, Messages: total(old.Counts)}
		if old.Kind == topic { // its subscriptions' are counted where they are listed
			c.Messages = old.Counts.GetScheduled()
		}
		c.detailf("messages destroyed: %d", c.Messages)
		for _, f := range old.Fragments {
			if !f.Available {
				c.detailf("and all in fragment %d, which is down and cannot be counted", f.Id)
			}
		}
		p.Changes = append(p.Changes, c)
	}
}

func total(c *api.Counts) uint64 {
	return c.GetActive() + c.GetLocked() + c.GetScheduled() + c.GetDeferred() + c.GetRetrying() +
		c.GetDeadLetter() + c.GetTransfer() + c.GetTransferDeadLetter()
}
