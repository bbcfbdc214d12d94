package broker

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/routing"
)

// An entity's routing changes in a handover. While sends go on, the new fragments are
// made and dedup records are copied to them. Sends are then sealed off for a moment,
// and go on by the new routing. Last, the old fragments drain the keys that have moved.

const (
	// briefly is how long a call waits for a step of a handover that is likely to be quick.
	briefly = 3 * time.Second
	// maxUndrained bounds the changes that can be draining at once.
	maxUndrained = 64
)

// unsettled is the error of a change that must wait for an entity's last.
type unsettled struct{ *entity }

func (unsettled) Error() string { return "its last change is still under way" }

// reroute is like edit, for a change of settings that may ask for another routing. It
// gives an earlier handover a moment to end, and its own a moment to take effect.
func (b *Broker) reroute(kind api.Kind, name string, edit func(*catalogpb.Entity) error) (e *entity, err error) {
	for began := time.Now(); ; time.Sleep(rerouteRest) {
		err = b.change(func() (err error) {
			if e, err = b.entityOf(kind, name); err != nil {
				return err
			}
			definition := e.definition().CloneVT()
			if err := edit(definition); err != nil {
				return err
			}
			definitions, err := b.planChange(definition)
			if err != nil {
				return err
			}
			return b.put(definitions...)
		})
		busy, isBusy := errors.AsType[unsettled](err)
		if !isBusy {
			break
		}
		if time.Since(began) > briefly {
			return nil, api.ErrNotAllowed.Withf("%q cannot change its routing again yet: %s", busy.name(), busy.handover().Summary())
		}
	}
	if err != nil {
		return nil, err
	}
	timeout := time.After(briefly)
	for v := e.current.Load(); v.Handover != nil && !v.Deleted; v = e.current.Load() {
		select {
		case <-v.latest.Done():
		case <-timeout:
			return e, nil
		}
	}
	return e, nil
}

// planChange returns all that must be recorded for an entity's next definition.
func (b *Broker) planChange(next *catalogpb.Entity) ([]*catalogpb.Entity, error) {
	if err := cmp.Or(b.checkRegrouping(next), b.planHandover(next)); err != nil {
		return nil, err
	}
	definitions, err := b.planPartners(next)
	definitions = append(definitions, next)
	for _, definition := range definitions {
		err = cmp.Or(err, b.checkForwardedRegions(definition))
	}
	return definitions, err
}

// planRouting returns the routing that a definition's settings ask for, or nil if it has that or is on its way to it.
func (b *Broker) planRouting(definition *catalogpb.Entity) (*catalogpb.Routing, error) {
	if definition.Topic != 0 {
		return nil, nil
	}
	latest := latestRouting(definition)
	next, err := routing.Plan(latest, definition.Settings, uint32(len(definition.Stores)))
	if err != nil {
		return nil, api.AsError(err).Withf("%q: %v", definition.Name, err)
	}
	if proto.Equal(next, latest) {
		return nil, nil
	}
	if e := b.entityByID(definition.Id); e != nil { // a trial may meet a deletion
		if err := e.checkSubscriptions(next); err != nil {
			return nil, err
		}
	}
	if err := b.checkRegionsExist(next); err != nil {
		return nil, err
	}
	return next, nil
}

// planHandover begins one if the definition's settings ask for another routing.
func (b *Broker) planHandover(definition *catalogpb.Entity) error {
	next, err := b.planRouting(definition)
	if next == nil {
		return err
	}
	if len(definition.Moves) > 0 {
		return api.ErrNotAllowed.Withf("%q cannot change its routing while fragment %d is moving to another store", definition.Name, definition.Moves[0].Fragment)
	}
	e := b.entityByID(definition.Id)
	// A session is in one place at a time, so it must have arrived before it can move on.
	hasSessions := slices.ContainsFunc(e.consumers(), func(c *entity) bool { return c.settings().GetSessions() })
	if definition.Handover != nil || definition.Undrained > 0 && hasSessions || definition.Undrained == maxUndrained {
		return unsettled{e}
	}
	if down := e.down(); len(down) > 0 {
		return e.checkUp(down[0]).Withf("its routing cannot change while %v", e.checkUp(down[0]))
	}
	definition.Handover = &catalogpb.Handover{To: next, Cohort: definition.Id}
	return b.placeFragments(definition, routing.Width(next))
}

// placeFragments gives a queue or topic fragments up to a number, each on a store of its region.
func (b *Broker) placeFragments(definition *catalogpb.Entity, width uint32) error {
	growing := len(definition.Stores) > 0
	for end := uint32(len(definition.Stores)); end < width; {
		region := regionOf(definition, end)
		for end < width && regionOf(definition, end) == region {
			end++
		}
		up, down := b.storesIn(region)
		if growing {
			down = nil // the handover would wait for them
		}
		switch {
		case len(up)+len(down) > 0:
		case region == "":
			return api.ErrStoreUnavailable.Withf("the cluster has not yet formed")
		default:
			return api.ErrStoreUnavailable.Withf("no store of region %s is up", region)
		}
		if err := b.placeAroundPins(definition, end, up, down); err != nil {
			return err
		}
	}
	return nil
}
