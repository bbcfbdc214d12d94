package broker

import (
	"cmp"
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

var errUnsettled = api.ErrNotAllowed.Withf("its last change is still under way")

// reroute is like edit, for a change of settings that may ask for another routing. It
// gives an earlier handover a moment to end, and its own a moment to take effect.
func (b *Broker) reroute(kind api.Kind, name string, edit func(*catalogpb.Entity) error) (e *entity, err error) {
	for began := time.Now(); ; time.Sleep(rerouteRest) {
		var busy bool
		e, err = b.edit(kind, name, func(definition *catalogpb.Entity) error {
			if err := edit(definition); err != nil {
				return err
			}
			err := b.planHandover(definition)
			busy = err == errUnsettled
			return err
		})
		if !busy {
			break
		}
		if time.Since(began) > briefly {
			return nil, errUnsettled.Withf("%q cannot change its routing again yet: %s", e.name(), e.handover().Summary())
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

// planRouting returns the routing that a definition's settings ask for, or nil if it has that or is on its way to it.
func (b *Broker) planRouting(definition *catalogpb.Entity) (*catalogpb.Routing, error) {
	if definition.Topic != 0 {
		return nil, nil
	}
	latest := cmp.Or(definition.Handover.GetTo(), definition.Routing)
	next, err := routing.Plan(latest, definition.Settings, uint32(len(definition.Stores)))
	if err != nil {
		return nil, api.AsError(err).Withf("%q: %v", definition.Name, err)
	}
	if proto.Equal(next, latest) {
		return nil, nil
	}
	if e := b.entityByID(definition.Id); e != nil { // a trial may meet a deletion
		if err := e.checkSessions(next); err != nil {
			return nil, err
		}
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
		return errUnsettled
	}
	if down := e.down(); len(down) > 0 {
		return e.checkUp(down[0]).Withf("its routing cannot change while %v", e.checkUp(down[0]))
	}
	definition.Handover = &catalogpb.Handover{To: next, Cohort: definition.Id}
	return b.placeFragments(definition, routing.Width(next))
}

// placeFragments gives a queue or topic fragments up to a number.
func (b *Broker) placeFragments(definition *catalogpb.Entity, width uint32) error {
	up, down := b.storesByHealth()
	if len(definition.Stores) > 0 {
		down = nil // the handover would wait for them
	}
	if len(up)+len(down) == 0 {
		return api.ErrStoreUnavailable.Withf("the cluster has not yet formed")
	}
	return b.placeAroundPins(definition, width, up, down)
}
