package topology

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/busd/busd/api"
)

// Apply makes the plan's changes. It is not atomic: after a failure, a new plan
// from the same file has the changes that are left.
//
// Forwarding begins only once all else is in place. That allows cycles, and keeps
// messages out of a topic whose subscriptions and rules are not yet there to take them.
func (p *Plan) Apply(ctx context.Context, b Broker) error {
	if err := p.repartition(ctx, b); err != nil {
		return err
	}
	for _, step := range []func(*Change, context.Context, Broker) error{
		(*Change).configure, (*Change).changeRules, (*Change).forward, (*Change).delete,
	} {
		for _, c := range p.Changes {
			if err := step(c, ctx, b); err != nil {
				return c.stopped(err)
			}
		}
	}
	return nil
}

func (c *Change) stopped(err error) error {
	return fmt.Errorf("stopped partway, at %q; apply the file again to go on: %w", c, err)
}

// repartition comes first, so that a group's new members find it as the file has it. An entity
// can gain a region only after those that it forwards to, so one that is refused gets further turns.
func (p *Plan) repartition(ctx context.Context, b Broker) error {
	waiting := slices.DeleteFunc(slices.Clone(p.Changes), func(c *Change) bool { return c.Action != Update })
	for len(waiting) > 0 {
		var refused []*Change
		var refusal error
		for _, c := range waiting {
			switch err := c.update(ctx, b, c.only(setting.partitions)); {
			case errors.Is(err, api.ErrNotAllowed):
				refused, refusal = append(refused, c), cmp.Or(refusal, c.stopped(err))
			case err != nil:
				return c.stopped(err)
			}
		}
		if len(refused) == len(waiting) {
			return refusal
		}
		waiting = refused
	}
	return nil
}

func (s setting) partitions() bool { return s.isShared() || s.key == groupKey }

func (c *Change) only(wanted func(setting) bool) *api.Settings {
	chosen := &api.Settings{}
	for _, s := range setIn(c.settings) {
		if wanted(s) {
			s.copy(chosen, c.settings)
		}
	}
	return chosen
}

func (c *Change) beginsForwarding(s setting) bool { return s.isTarget() && s.format(c.settings) != "" }

func (c *Change) configure(ctx context.Context, b Broker) error {
	rest := c.only(func(s setting) bool { return !c.beginsForwarding(s) && (c.Action == Create || !s.partitions()) })
	if c.Action == Create {
		return b.Create(ctx, &api.CreateEntityRequest{Name: c.Name, Kind: c.kind, Settings: rest, Rules: c.add, NoRules: c.ruled})
	}
	return c.update(ctx, b, rest)
}

func (c *Change) changeRules(ctx context.Context, b Broker) error {
	if c.Action != Update || len(c.add)+len(c.remove) == 0 {
		return nil
	}
	return b.ChangeRules(ctx, &api.ChangeRulesRequest{Subscription: c.Name, Remove: c.remove, Add: c.add})
}

func (c *Change) forward(ctx context.Context, b Broker) error {
	return c.update(ctx, b, c.only(c.beginsForwarding))
}

func (c *Change) update(ctx context.Context, b Broker, settings *api.Settings) error {
	if settings.SizeVT() == 0 {
		return nil
	}
	return b.Update(ctx, &api.UpdateEntityRequest{Name: c.Name, Kind: c.kind, Settings: settings})
}

func (c *Change) delete(ctx context.Context, b Broker) error {
	if c.Action != Delete {
		return nil
	}
	return b.Delete(ctx, &api.DeleteEntityRequest{Name: c.Name, Kind: c.kind})
}
