package broker

import (
	"cmp"
	"slices"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/routing"
)

// checkSessions says why a topic's subscriptions with sessions rule out a routing.
func (e *entity) checkSessions(next *catalogpb.Routing) error {
	for _, subscription := range e.consumers() {
		if !subscription.settings().GetSessions() {
			continue
		}
		if err := routing.CheckSessions(next); err != nil {
			return api.AsError(err).Withf("%q has sessions: %v", subscription.name(), err)
		}
		break
	}
	return nil
}

// admitSessions says why a topic cannot have a new subscription with sessions.
func (e *entity) admitSessions(subscription *catalogpb.Entity) error {
	topic := e.definition()
	for _, stored := range []*catalogpb.Routing{topic.Routing, topic.Handover.GetTo()} {
		if stored == nil || !subscription.Settings.GetSessions() {
			continue
		}
		if err := routing.CheckSessions(stored); err != nil {
			return api.AsError(err).Withf("the topic %q: %v", e.name(), err)
		}
	}
	return nil
}

// placeAroundPins puts a pin's new fragments on the store that it asks for, and keeps
// the others off such stores while any other is up.
func (b *Broker) placeAroundPins(definition *catalogpb.Entity, width uint32, up, down []uint32) error {
	stored, usable := cmp.Or(definition.Handover.GetTo(), definition.Routing), slices.Concat(up, down)
	asked := func(store uint32) bool {
		return slices.ContainsFunc(stored.Pins, func(p *catalogpb.Pinned) bool { return p.Pin.Store != nil && *p.Pin.Store == store })
	}
	if others := slices.DeleteFunc(slices.Clone(up), asked); len(others) > 0 {
		up, down = others, slices.DeleteFunc(down, asked)
	}
	for index := uint32(len(definition.Stores)); index < width; index = uint32(len(definition.Stores)) {
		switch pin := routing.PinOf(stored, index); {
		case pin == nil:
			for index < width && routing.PinOf(stored, index) == nil {
				index++
			}
			definition.Stores = b.catalog.Place(definition.Stores, index, up, down)
		case pin.Store == nil:
			definition.Stores = b.catalog.Place(definition.Stores, index+1, up, down)
		case slices.Contains(usable, *pin.Store):
			definition.Stores = append(definition.Stores, *pin.Store)
		default:
			return api.ErrInvalidArgument.Withf("the pin of the %s asks for store %d, and the stores that can take it are %v",
				pin.Label(), *pin.Store, slices.Sorted(slices.Values(usable)))
		}
	}
	return nil
}

// checkSplit refuses a sender who goes by the layout of a former entity of the name.
func (e *entity) checkSplit(frame *api.SendFrame) *api.Error {
	if frame.SplitByKey && e.definition().Routing.GetKeyExpr() != "" {
		return api.ErrUnavailable.Withf("%q has been made anew with a key expression, whose order this sender would not have kept; send again", e.name())
	}
	return nil
}

// encodeRouted is like encode, and also refuses a message that has no place.
func (e *entity) encodeRouted(m, decoded *api.Message) ([]byte, *api.Error) {
	encoded, err := e.encode(m, decoded)
	if err == nil {
		_, err = e.root().current.Load().route(decoded)
	}
	return encoded, err
}
