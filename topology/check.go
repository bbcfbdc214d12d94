package topology

import (
	"context"
	"errors"
	"slices"

	"github.com/busd/busd/api"
)

// check has the broker check a change. If that refuses, it is asked about each
// setting and rule alone, which gives every mistake and its line.
func (p *planner) check(ctx context.Context, e *entity, c *Change, kept []*api.Rule) {
	try := func(name string, settings *api.Settings, rules ...*api.Rule) error {
		switch {
		case p.failure != nil:
			return nil
		case c.Action == Update && settings != nil:
			return p.refusal(p.broker.Update(ctx, &api.UpdateEntityRequest{Name: name, Kind: e.kind, Settings: settings, ValidateOnly: true}))
		}
		return p.refusal(p.broker.Create(ctx, &api.CreateEntityRequest{Name: name, Kind: e.kind, Settings: settings, Rules: rules, ValidateOnly: true}))
	}
	name := e.name
	if err := try(name, c.settings); err != nil {
		if badName := try(name, nil); badName != nil {
			p.problems.addf(e.line, "%v", badName)
			name = standIn[e.kind]
			err = try(name, c.settings)
		}
		before := len(p.problems)
		for _, s := range setIn(c.settings) {
			alone := &api.Settings{}
			if s.copy(alone, c.settings); s.isList() { // they need fragments to go on
				if alone.Fragments, alone.Pins = c.settings.Fragments, c.settings.Pins; len(p.problems) > before {
					continue
				}
			}
			if s.key == regionsKey || s.key == "region-by" { // each needs the other
				if alone.Regions, alone.RegionBy = c.settings.Regions, c.settings.RegionBy; len(p.problems) > before {
					continue
				}
			}
			if err := try(name, alone); err != nil {
				p.problems.addf(e.placeOf(s).line, "%s: %v", e.placeOf(s).key, err)
			}
		}
		if err != nil && len(p.problems) == before {
			p.problems.addf(e.line, "%v", err)
		}
	}
	if len(c.add) == 0 {
		return
	}
	if err := try(name, nil, slices.Concat(kept, c.add)...); err != nil {
		before := len(p.problems)
		for _, r := range e.rules {
			if err := try(name, nil, r.Rule); err != nil {
				p.problems.addf(r.line, "%v", err)
			}
		}
		if len(p.problems) == before {
			p.problems.addf(e.line, "%v", err)
		}
	}
}

// checkOrder tries a topic's strategy on a queue that has a subscription's sessions or
// ordering by key, since the topic or the subscription may be yet to come.
func (p *planner) checkOrder(ctx context.Context, e *entity, old *api.Entity) {
	parent, _, ok := api.SplitSubscription(fold(e.name))
	sessions, byKey := e.settings.GetSessions() || old.GetSettings().GetSessions(), e.settings.GetOrderedByKey() || old.GetSettings().GetOrderedByKey()
	if !ok || p.want[parent] == nil || sessions == byKey { // to have both is another mistake
		return
	}
	trial := &api.Settings{}
	for _, s := range settings {
		for _, from := range []*api.Settings{p.have[parent].GetSettings(), p.want[parent].settings} {
			if (s.isList() || slices.Contains(strategyKeys, s.key)) && from.ProtoReflect().Has(s.field) {
				s.copy(trial, from)
			}
		}
	}
	try := func(ordered bool) error {
		trial.Sessions, trial.OrderedByKey = new(ordered && sessions), new(ordered && byKey)
		return p.refusal(p.broker.Create(ctx, &api.CreateEntityRequest{Name: standIn[queue], Settings: trial, ValidateOnly: true}))
	}
	if err := try(true); err != nil && try(false) == nil { // or it is the topic's own mistake
		p.problems.addf(e.line, "its topic's strategy rules it out: %v", err)
	}
}

var strategyKeys = []string{"fragments", "key-expr", "partitioner", "region-by"}

// standIn has good names, under which the rest of an entity with a bad one is checked.
var standIn = map[api.Kind]string{queue: "q", topic: "t", subscription: api.SubscriptionName("t", "s")}

// refusal returns an error that is the file's fault, and records any other.
func (p *planner) refusal(err error) error {
	refusals := []error{api.ErrInvalidArgument, api.ErrTooLarge, api.ErrLimitExceeded, api.ErrNotAllowed}
	if err == nil || slices.ContainsFunc(refusals, func(kind error) bool { return errors.Is(err, kind) }) {
		return err
	}
	p.failure = err
	return nil
}

// checkTargets checks that an entity's forward targets will exist, which the broker cannot know.
func (p *planner) checkTargets(e *entity, old *api.Entity, c *Change) {
	for _, s := range settings {
		if !s.isTarget() {
			continue
		}
		target, at := s.format(old.GetSettings()), e.placeOf(s)
		changed := c.settings.ProtoReflect().Has(s.field)
		if _, given := e.places[s.key]; given {
			target = s.format(e.settings)
		}
		listed, exists := p.want[fold(target)] != nil, p.have[fold(target)] != nil
		_, _, toSubscription := api.SplitSubscription(target)
		switch {
		case target == "":
		case p.prune && exists && !listed:
			p.problems.addf(at.line, `%s: %q forwards to %q, which --prune would delete; list that, or write %[1]s: ""`, at.key, e.name, target)
		case changed && !listed && !exists && !toSubscription: // the broker refuses a subscription by its name
			p.problems.addf(at.line, "%s: there is no queue or topic %.300q, in the file or on the broker", at.key, target)
		}
	}
}

// checkLimits counts what there will be before anything is pruned, since that comes last.
func (p *planner) checkLimits() {
	entities, added := len(p.have), map[string]int{}
	for _, c := range p.Changes {
		if c.Action != Create {
			continue
		}
		line := p.want[fold(c.Name)].line
		if entities++; entities == api.MaxEntities+1 {
			p.problems.addf(line, "there would be more than %d entities, which is the limit", api.MaxEntities)
		}
		if parent, _, ok := api.SplitSubscription(fold(c.Name)); ok {
			if added[parent]++; int(p.have[parent].GetSubscriptions())+added[parent] == api.MaxSubscriptions+1 {
				p.problems.addf(line, "%.300q would have more than %d subscriptions, which is the limit", parent, api.MaxSubscriptions)
			}
		}
	}
}
