package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/routing"
)

// A partition group is only the queues and topics that name it. Each keeps its own
// copy of the routing and stores, and every change to those is recorded for all at once.

func inOneGroup(a, b *catalogpb.Entity) bool {
	group := a.Settings.GetPartitionGroup()
	return group != "" && strings.EqualFold(group, b.Settings.GetPartitionGroup())
}

// partners lists the other members of an entity's group, oldest first.
func (b *Broker) partners(definition *catalogpb.Entity) (others []*catalogpb.Entity) {
	if definition.Settings.GetPartitionGroup() == "" {
		return nil
	}
	for _, e := range b.allEntities() {
		if other := e.definition(); other.Id != definition.Id && inOneGroup(definition, other) {
			others = append(others, other)
		}
	}
	slices.SortFunc(others, func(a, b *catalogpb.Entity) int { return cmp.Compare(a.Id, b.Id) })
	return others
}

func namesOf(definitions []*catalogpb.Entity) (names []string) {
	for _, definition := range definitions {
		names = append(names, definition.Name)
	}
	return names
}

// ReachesPartners reports whether an update may change other entities too.
func (b *Broker) ReachesPartners(request *api.UpdateEntityRequest) bool {
	if request.Keys.SizeVT() == 0 && !slices.ContainsFunc(api.GroupSettings(), request.Settings.ProtoReflect().Has) {
		return false
	}
	_ = b.catchUp() // without the catalog the update fails anyway
	e := b.entityByName(request.Name)
	return e != nil && e.settings().GetPartitionGroup() != ""
}

func withGroupSettings(own, group *api.Settings) *api.Settings {
	own, group = own.CloneVT(), group.CloneVT()
	for _, field := range api.GroupSettings() {
		own.ProtoReflect().Set(field, group.ProtoReflect().Get(field))
	}
	return own
}

func cannotJoin(name string, settings *api.Settings, err *api.Error) error {
	return err.Withf("%q cannot join partition group %q: %v", name, settings.GetPartitionGroup(), err)
}

// inherit gives the settings of a new entity, with those of its group if that has members.
func (b *Broker) inherit(name string, chosen *api.Settings) (*api.Settings, error) {
	members := b.partners(&catalogpb.Entity{Settings: chosen})
	if _, _, subscription := api.SplitSubscription(name); len(members) == 0 || subscription {
		return chosen, nil
	}
	first := members[0]
	if field := routing.Conflict(first.Settings, chosen); field != nil {
		return nil, cannotJoin(name, chosen, api.ErrInvalidArgument.Withf("its members share their %s, and %q has %s; leave that out, to take the group's",
			strings.ReplaceAll(string(field.Name()), "_", "-"), first.Name, showSetting(first.Settings, field)))
	}
	return withGroupSettings(chosen, first.Settings), nil
}

func showSetting(settings *api.Settings, field protoreflect.FieldDescriptor) string {
	switch value := settings.ProtoReflect().Get(field).Interface(); {
	case field.Message() != nil:
		return "others"
	case value == "":
		return "none"
	default:
		return fmt.Sprint(value)
	}
}

// checkJoinable says why a group cannot take another member now.
func checkJoinable(members []*catalogpb.Entity) *api.Error {
	if len(members) >= api.MaxPartitionGroup {
		return api.ErrLimitExceeded.Withf("it has %d members, which is the limit", len(members))
	}
	for _, member := range members {
		if member.Handover != nil || len(member.Moves) > 0 {
			return api.ErrNotAllowed.Withf("the fragments of %q are being changed or moved; try again when that has ended", member.Name)
		}
	}
	return nil
}

// join gives a new entity the routing and stores of its group.
func join(definition *catalogpb.Entity, members []*catalogpb.Entity) (err error) {
	if err := checkJoinable(members); err != nil {
		return cannotJoin(definition.Name, definition.Settings, err)
	}
	definition.Stores = members[0].Stores
	definition.Routing, err = routing.Join(members[0].Routing, definition.Settings)
	return err
}

// checkRegrouping lets an entity that exists leave its group, or found one. It can join
// another only if it is laid out as that is, since its messages stay where they are.
func (b *Broker) checkRegrouping(next *catalogpb.Entity) error {
	old, members := b.entityByID(next.Id).definition(), b.partners(next)
	if inOneGroup(old, next) || len(members) == 0 {
		return nil
	}
	err, first := checkJoinable(append(members, old)), members[0]
	if err == nil && (!routing.Alike(old.Routing, first.Routing) || !slices.Equal(old.Stores, first.Stores)) {
		err = api.ErrInvalidArgument.Withf("its keys are not on the fragments and stores where %q has them; make a new entity in the group, and forward this one to it", first.Name)
	}
	if err != nil {
		return cannotJoin(next.Name, next.Settings, err)
	}
	return nil
}

// planPartners returns the next definitions of the other members, if one has begun a handover that they must share.
func (b *Broker) planPartners(leader *catalogpb.Entity) (definitions []*catalogpb.Entity, _ error) {
	for _, partner := range b.partners(leader) {
		if routing.Alike(latestRouting(partner), latestRouting(leader)) {
			continue
		}
		next := partner.CloneVT()
		next.Settings = withGroupSettings(next.Settings, leader.Settings)
		if err := b.planHandover(next); errors.As(err, &unsettled{}) {
			return nil, err
		} else if err != nil {
			return nil, api.AsError(err).Withf("partition group %q changes as one, and %v", leader.Settings.GetPartitionGroup(), err)
		}
		if next.Handover != nil {
			next.Handover.Cohort, next.Stores = leader.Id, leader.Stores
		}
		definitions = append(definitions, next)
	}
	return definitions, nil
}
