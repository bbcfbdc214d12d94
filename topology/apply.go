package topology

import (
	"context"
	"fmt"

	"github.com/busd/busd/api"
)

// Apply makes the plan's changes. It is not atomic: after a failure, a new plan
// from the same file has the changes that are left.
//
// Forwarding begins only once all else is in place. That allows cycles, and keeps
// messages out of a topic whose subscriptions and rules are not yet there to take them.
func (p *Plan) Apply(ctx context.Context, b Broker) error {
	for _, step := range []func(*Change, context.Context, Broker) error{
		(*Change).configure, (*Change).changeRules, (*Change).forward, (*Change).delete,
	} {
		for _, c := range p.Changes {
			if err := step(c, ctx, b); err != nil {
				return fmt.Errorf("stopped partway, at %q; apply the file again to go on: %w", c, err)
			}
		}
	}
	return nil
}

// split parts the settings that begin forwarding from the rest.
func (c *Change) split() (forwarding, rest *api.Settings) {
	forwarding, rest = &api.Settings{}, &api.Settings{}
	for _, s := range setIn(c.settings) {
		if s.isTarget() && s.format(c.settings) != "" {
			s.copy(forwarding, c.settings)
		} else {
			s.copy(rest, c.settings)
		}
	}
	return forwarding, rest
}

func (c *Change) configure(ctx context.Context, b Broker) error {
	_, rest := c.split()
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
	forwarding, _ := c.split()
	return c.update(ctx, b, forwarding)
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
