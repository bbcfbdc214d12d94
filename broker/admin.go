package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/routing"
)

// CreateEntity makes an entity. Fragments on a store that is down are made when it returns.
func (b *Broker) CreateEntity(request *api.CreateEntityRequest) (*api.Entity, error) {
	definition, err := b.define(request)
	if err != nil {
		return nil, err
	}
	if request.ValidateOnly {
		return describeDefinition(definition), nil
	}
	return askCatalog(b, cluster.OnceOnly, request, host.CreateEntity, pb.HostClient.CreateEntity)
}

func (h host) CreateEntity(_ context.Context, request *api.CreateEntityRequest) (*api.Entity, error) {
	b := h.Broker
	var created *entity
	err := b.change(func() error {
		definition, err := b.define(request)
		if err != nil {
			return err
		}
		if e := b.entityByName(definition.Name); e != nil {
			return api.ErrAlreadyExists.Withf("%s %q already exists", e.definition().Kind.Noun(), e.name())
		}
		if len(b.byID) >= api.MaxEntities { // only admin calls change the map
			return api.ErrLimitExceeded.Withf("there are %d entities, which is the limit", api.MaxEntities)
		}
		if err := cmp.Or(b.place(definition), b.checkTargets(request.Settings)); err != nil {
			return err
		}
		if err := b.checkForwardedRegions(definition); err != nil {
			return err
		}
		err = b.put(definition)
		created = b.entityByID(definition.Id)
		return err
	})
	return described(created, err)
}

// define checks all of a new entity that does not depend on others, but for those of its partition group.
func (b *Broker) define(request *api.CreateEntityRequest) (_ *catalogpb.Entity, err error) {
	if err := catalog.CheckName(request.Name); err != nil {
		return nil, err
	}
	definition := &catalogpb.Entity{Name: strings.Clone(request.Name), Kind: cmp.Or(request.Kind, api.Kind_KIND_QUEUE)}
	_, _, subscription := api.SplitSubscription(request.Name)
	if subscription {
		definition.Kind = cmp.Or(request.Kind, api.Kind_KIND_SUBSCRIPTION)
	}
	rules := request.Rules
	switch _, known := api.Kind_name[int32(definition.Kind)]; {
	case !known:
		return nil, api.ErrInvalidArgument.Withf("there is no kind %d", definition.Kind)
	case subscription != (definition.Kind == api.Kind_KIND_SUBSCRIPTION):
		return nil, api.ErrInvalidArgument.Withf("bad name %q for a %s: TOPIC/subscriptions/NAME is for subscriptions, and only them",
			request.Name, definition.Kind.Noun())
	case !subscription && len(rules) > 0:
		return nil, api.ErrInvalidArgument.Withf("only a subscription has rules")
	case subscription && len(rules) == 0 && !request.NoRules:
		rules = []*api.Rule{{Name: api.DefaultRule}}
	}
	if definition.Rules, err = catalog.ChangeRules(nil, nil, rules); err != nil {
		return nil, err
	}
	chosen, err := b.inherit(request.Name, request.Settings)
	if err != nil {
		return nil, err
	}
	if definition.Settings, err = catalog.NewSettings(definition.Kind, chosen); err == nil && !subscription {
		definition.Routing, err = routing.Plan(nil, definition.Settings, 0)
	}
	return definition, cmp.Or(err, b.checkRegionsExist(definition.Routing), checkTargetNames(definition.Name, request.Settings))
}

// place chooses a new entity's stores. A subscription has its topic's, and a member its group's.
func (b *Broker) place(definition *catalogpb.Entity) error {
	if members := b.partners(definition); len(members) > 0 {
		return join(definition, members)
	}
	name, subscription, ok := api.SplitSubscription(definition.Name)
	if !ok {
		return b.placeFragments(definition, routing.Width(definition.Routing))
	}
	topic, err := b.entityOf(api.Kind_KIND_TOPIC, name)
	if err != nil {
		return err
	}
	if len(topic.subscriptions) >= api.MaxSubscriptions {
		return api.ErrLimitExceeded.Withf("%q has %d subscriptions, which is the limit", topic.name(), api.MaxSubscriptions)
	}
	definition.Name = api.SubscriptionName(topic.name(), subscription)
	definition.Topic, definition.Stores = topic.definition().Id, topic.definition().Stores
	return cmp.Or(topic.checkActions(definition), topic.admitSubscription(definition))
}

// checkActions bounds the copies that one message of a topic can yield, given a subscription's next definition.
func (e *entity) checkActions(next *catalogpb.Entity) error {
	actions := func(definition *catalogpb.Entity) (n int) {
		for _, rule := range definition.Rules {
			if rule.Action != "" {
				n++
			}
		}
		return n
	}
	n := actions(next)
	if n == 0 {
		return nil
	}
	for _, subscription := range e.allSubscriptions() {
		if definition := subscription.definition(); definition.Id != next.Id {
			n += actions(definition)
		}
	}
	if n > api.MaxActions {
		return api.ErrLimitExceeded.Withf("%q would have %d rules with actions, limit is %d", e.name(), n, api.MaxActions)
	}
	return nil
}

// targets are the entities that settings forward to.
func targets(s *api.Settings) []string {
	return slices.DeleteFunc([]string{s.GetForwardTo(), s.GetForwardDeadLettersTo()}, func(name string) bool { return name == "" })
}

// checkTargetNames checks all of the forward targets being set that does not depend on their existing.
func checkTargetNames(source string, chosen *api.Settings) error {
	topic, _, _ := api.SplitSubscription(source)
	for _, name := range targets(chosen) {
		if err := catalog.CheckName(name); err != nil {
			return cannotForward(err)
		}
		if strings.EqualFold(name, source) || strings.EqualFold(name, topic) {
			return api.ErrInvalidArgument.Withf("%q cannot forward to itself or its own topic", source)
		}
		if _, _, subscription := api.SplitSubscription(name); subscription {
			return api.ErrInvalidArgument.Withf("cannot forward to the subscription %q; forward to a queue or topic", name)
		}
	}
	return nil
}

func (b *Broker) checkTargets(chosen *api.Settings) error {
	for _, name := range targets(chosen) {
		if _, err := b.entity(name); err != nil {
			return cannotForward(err)
		}
	}
	return nil
}

func cannotForward(err error) error { return api.AsError(err).Withf("cannot forward there: %v", err) }

// UpdateEntity changes the settings that the request sets.
func (b *Broker) UpdateEntity(request *api.UpdateEntityRequest) (*api.Entity, error) {
	if !request.ValidateOnly {
		return askCatalog(b, cluster.Repeatable, request, host.UpdateEntity, pb.HostClient.UpdateEntity)
	}
	e, err := b.entityOf(request.Kind, request.Name)
	if err != nil {
		return nil, err
	}
	definition := e.definition().CloneVT()
	if err := update(definition, request); err != nil {
		return nil, err
	}
	if _, err := b.planRouting(definition); err != nil {
		return nil, err
	}
	return describeDefinition(definition), nil
}

func (h host) UpdateEntity(_ context.Context, request *api.UpdateEntityRequest) (*api.Entity, error) {
	return described(h.reroute(request.Kind, request.Name, func(definition *catalogpb.Entity) error {
		return cmp.Or(update(definition, request), h.checkTargets(request.Settings))
	}))
}

func update(definition *catalogpb.Entity, request *api.UpdateEntityRequest) (err error) {
	chosen := request.Settings
	if definition.Settings.GetFragments() == 1 && chosen.GetFragments() > 1 && !request.Partition {
		return api.ErrNotAllowed.Withf("%q has one fragment, and gets more only by a resize that is confirmed (busctl %s resize), since %s",
			definition.Name, definition.Kind.Noun(), api.PartitioningWarning)
	}
	definition.Settings, err = catalog.ChangeSettings(definition.Kind, definition.Settings, chosen)
	return cmp.Or(err, routing.ChangeKeys(definition.Settings, request.Keys), checkTargetNames(definition.Name, chosen))
}

// ChangeRules removes and adds a subscription's rules, all at once.
func (b *Broker) ChangeRules(request *api.ChangeRulesRequest) (*api.Entity, error) {
	return askCatalog(b, cluster.OnceOnly, request, host.ChangeRules, pb.HostClient.ChangeRules)
}

func (h host) ChangeRules(_ context.Context, request *api.ChangeRulesRequest) (*api.Entity, error) {
	return described(h.edit(api.Kind_KIND_SUBSCRIPTION, request.Subscription, func(definition *catalogpb.Entity) (err error) {
		definition.Rules, err = catalog.ChangeRules(definition.Rules, request.Remove, request.Add)
		return cmp.Or(err, h.entityByID(definition.Topic).checkActions(definition))
	}))
}

// DeleteEntity removes an entity and its messages, and returns the fragments that must wait for their store.
func (b *Broker) DeleteEntity(kind api.Kind, name string) (pending []uint32, _ error) {
	response, err := askCatalog(b, cluster.OnceOnly, &api.DeleteEntityRequest{Kind: kind, Name: name}, host.DeleteEntity, pb.HostClient.DeleteEntity)
	return response.GetPendingFragments(), err
}

func (h host) DeleteEntity(_ context.Context, request *api.DeleteEntityRequest) (*api.DeleteEntityResponse, error) {
	e, err := h.edit(request.Kind, request.Name, func(definition *catalogpb.Entity) error {
		definition.Deleted = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &api.DeleteEntityResponse{PendingFragments: e.down()}, nil
}

func (b *Broker) edit(kind api.Kind, name string, edit func(*catalogpb.Entity) error) (e *entity, _ error) {
	err := b.change(func() (err error) {
		if e, err = b.entityOf(kind, name); err != nil {
			return err
		}
		definition := e.definition().CloneVT()
		if err := edit(definition); err != nil {
			return err
		}
		return b.put(definition)
	})
	return e, err
}
