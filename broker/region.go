package broker

import (
	"slices"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/routing"
)

// A fragment lies only on a store of its own region, or of none if it has none. A message
// goes from a region's fragment only to one of the same region.

// reasonOtherRegion dead-letters a transfer that would break that.
const reasonOtherRegion = "MessageWouldLeaveRegion"

// regionOf gives the region of one of the entity's fragments, or "".
func (e *entity) regionOf(index uint32) string { return regionOf(e.root().definition(), index) }

func regionOf(root *catalogpb.Entity, index uint32) string {
	return routing.RegionOf(latestRouting(root), index)
}

// latestRouting is the one that a queue or topic has, or is on its way to.
func latestRouting(root *catalogpb.Entity) *catalogpb.Routing {
	if root.Handover != nil {
		return root.Handover.To
	}
	return root.Routing
}

func regionLabel(region string) string {
	if region == "" {
		return "no region"
	}
	return "region " + region
}

// storesIn is like storesByHealth, for one region or for none.
func (b *Broker) storesIn(region string) (up, down []uint32) {
	up, down = b.storesByHealth()
	stores := b.cluster.Layout().GetStores()
	elsewhere := func(id uint32) bool { return stores[id].Region != region }
	return slices.DeleteFunc(up, elsewhere), slices.DeleteFunc(down, elsewhere)
}

// checkRegionsExist refuses a routing that names a region without stores.
func (b *Broker) checkRegionsExist(stored *catalogpb.Routing) error {
	known := b.cluster.Layout().Regions()
	for _, region := range routing.Regions(stored) {
		switch {
		case slices.Contains(known, region):
		case len(known) == 0:
			return api.ErrInvalidArgument.Withf("region %q has no stores, nor has any other; start busd with --region %[1]s, and run `busctl cluster add-stores 2 --region %[1]s`", region)
		default:
			return api.ErrInvalidArgument.Withf("region %q has no stores; those that have are %s", region, strings.Join(known, ", "))
		}
	}
	return nil
}

// checkStaysIn says why an entity that routes by source cannot hand its messages to a target.
func checkStaysIn(source *catalogpb.Routing, target *catalogpb.Entity) *api.Error {
	theirs := latestRouting(target)
	for _, region := range routing.Regions(source) {
		switch {
		case !slices.Contains(routing.Regions(theirs), region):
			return api.ErrNotAllowed.Withf("%q has no fragments in region %q, so that region's messages would leave it", target.Name, region)
		case theirs.RegionBy != "" && theirs.RegionBy != source.RegionBy:
			return api.ErrNotAllowed.Withf("%q has another region-by, %s, so messages could leave their region", target.Name, theirs.RegionBy)
		}
	}
	return nil
}

// checkForwardedRegions checks the targets that a definition has gained, or all if it has gained a region.
func (b *Broker) checkForwardedRegions(next *catalogpb.Entity) error {
	root, e := next, b.entityByID(next.Id)
	if next.Topic != 0 {
		root = b.entityByID(next.Topic).definition()
	}
	names := targets(next.Settings)
	switch {
	case e == nil:
	case len(next.Settings.GetRegions().GetItems()) > len(e.settings().GetRegions().GetItems()):
		for _, subscription := range e.allSubscriptions() {
			names = append(names, targets(subscription.settings())...)
		}
	default: // an old target may have been made anew, which must not hold up other changes
		names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(targets(e.settings()), name) })
	}
	for _, name := range names {
		target := b.entityByName(name)
		if target == nil || inOneGroup(root, target.definition()) {
			continue
		}
		if err := checkStaysIn(latestRouting(root), target.definition()); err != nil {
			return err.Withf("%q cannot forward there: %v", next.Name, err)
		}
	}
	return nil
}

// checkRegion refuses a transaction's send that is not of the region in which the transaction is stored.
func (c *commit) checkRegion(target *entity, m *api.Message) *api.Error {
	here, v := c.entity.regionOf(c.Fragment.Index), target.current.Load()
	if here == "" && len(v.Routing.Regions) == 0 {
		return nil
	}
	route, err := v.route(m)
	if err == nil && route.Region != here {
		return api.ErrNotAllowed.Withf("a transaction is stored in one place, with all that it sends: this one belongs to %s, and its message for %q to %s",
			regionLabel(here), v.Name, regionLabel(route.Region))
	}
	return err
}

// firstRegion gives that of the first message that a transaction sends, if it has one.
func (c *commit) firstRegion(own *version) string {
	work := c.request.Work
	if len(work.Sends) > 0 {
		route, _ := own.route(work.Sends[0]) // or its plan refuses it
		return route.Region
	}
	for _, via := range work.SendsVia {
		if target, _ := c.entity.broker.entity(via.GetEntity()); target != nil && len(via.Messages) > 0 {
			route, _ := target.root().current.Load().route(via.Messages[0]) // likewise
			return route.Region
		}
	}
	return ""
}

// route says where a message of the pump's goes in its target. One that is refused has a
// route too, to a fragment that records the refusal.
func (p pump) route(target *version, m *api.Message) (route routing.Route, refusal *api.Error) {
	here := p.source.regionOf(p.index)
	if p.list.LeadsHome() {
		route, refusal = target.table.RouteFrom(p.index, m)
	} else {
		route, refusal = target.route(m)
	}
	switch {
	case refusal != nil:
		refusal = &api.Error{Code: reasonUnroutable, Message: refusal.Message}
	case here != "" && route.Region != here:
		refusal = (&api.Error{Code: reasonOtherRegion}).Withf("it belongs to region %s, and in %q it would belong to %s", here, target.Name, regionLabel(route.Region))
	default:
		return route, nil
	}
	return routing.Route{Among: target.table.SharedIn(here)}, refusal
}
