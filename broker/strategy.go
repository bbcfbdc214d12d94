package broker

import (
	"slices"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/routing"
)

// checkSubscriptions says why the order that one of a topic's subscriptions promises rules out a routing.
func (e *entity) checkSubscriptions(next *catalogpb.Routing) error {
	checked := map[[2]bool]bool{} // since there may be thousands
	for _, subscription := range e.consumers() {
		settings := subscription.settings()
		promise := [2]bool{settings.GetSessions(), settings.GetOrderedByKey()}
		if checked[promise] {
			continue
		}
		checked[promise] = true
		if err := routing.CheckReceiving(next, settings); err != nil {
			return api.AsError(err).Withf("%q rules that out: %v", subscription.name(), err)
		}
	}
	return nil
}

// admitSubscription says why a topic's routing rules out the order that a new subscription would promise.
func (e *entity) admitSubscription(subscription *catalogpb.Entity) error {
	topic := e.definition()
	for _, stored := range []*catalogpb.Routing{topic.Routing, latestRouting(topic)} {
		if err := routing.CheckReceiving(stored, subscription.Settings); err != nil {
			return api.AsError(err).Withf("the topic %q: %v", e.name(), err)
		}
	}
	return nil
}

// placeAroundPins puts a pin's new fragments on the store that it asks for, and keeps
// the others off such stores while any other is up.
func (b *Broker) placeAroundPins(definition *catalogpb.Entity, width uint32, up, down []uint32) error {
	stored, usable := latestRouting(definition), slices.Concat(up, down)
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
