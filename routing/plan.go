package routing

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

// Plan gives the routing that settings ask for, or says why it cannot follow the
// old one, which is nil for a new entity. Fragments from number `have` on are new.
// A topic's must also pass [CheckReceiving] for each subscription.
func Plan(old *pb.Routing, settings *api.Settings, have uint32) (*pb.Routing, error) {
	p := &planner{old: old, next: old.CloneVT(), fresh: have / uint32(max(len(old.GetRegions()), 1))}
	if old == nil {
		p.next = &pb.Routing{ById: settings.GetDedupWindow().AsDuration() > 0}
	}
	for _, step := range []func(*api.Settings) error{p.strategy, p.nameRegions, p.share, p.pin, p.spread, p.fillRegions, p.checkGroup, p.check} {
		if err := step(settings); err != nil {
			return nil, err
		}
	}
	if old != nil && (!same(old.Pins, p.next.Pins) || !same(old.Spreads, p.next.Spreads)) {
		p.next.Revised = true
	}
	return p.next, nil
}

func same[M proto.Message](a, b []M) bool {
	return slices.EqualFunc(a, b, func(a, b M) bool { return proto.Equal(a, b) })
}

type planner struct {
	old, next *pb.Routing
	// fresh is the local number of the next new fragment.
	fresh uint32
}

func (p *planner) newFragment() uint32 {
	p.fresh++
	return p.fresh - 1
}

func (p *planner) strategy(settings *api.Settings) error {
	keyExpr, partitioner := strings.TrimSpace(settings.GetKeyExpr()), strings.TrimSpace(settings.GetPartitioner())
	if name := strings.ToLower(partitioner); name == api.ConsistentHash {
		partitioner = ""
	} else if slices.Contains(partitionerNames, name) {
		partitioner = name
	}
	switch keyless := strings.ToLower(cmp.Or(settings.GetKeyless(), api.RoundRobin)); {
	case keyless != api.RoundRobin && keyless != api.Sticky:
		return api.ErrInvalidArgument.Withf("keyless is %.40q, and must be %s or %s", keyless, api.RoundRobin, api.Sticky)
	case p.old != nil && keyExpr != p.old.KeyExpr:
		return api.ErrInvalidArgument.Withf("the key expression is fixed at creation, since the order and the duplicates of what is stored go by its keys" + makeAnother)
	case p.old != nil && partitioner != p.old.Partitioner:
		return api.ErrInvalidArgument.Withf("the partitioner is fixed at creation, since nearly every key would move" + makeAnother)
	default:
		p.next.KeyExpr, p.next.Partitioner, p.next.Sticky = keyExpr, partitioner, keyless == api.Sticky
		return nil
	}
}

const makeAnother = "; make another entity, and forward this one to it"

func (p *planner) share(settings *api.Settings) error {
	switch count, shared := settings.GetFragments(), uint32(len(p.next.Shared)); {
	case count < shared:
		return api.ErrNotAllowed.Withf("it has %d fragments, and they can only be added", shared)
	case count > shared && p.old.GetPartitioner() != "":
		return api.ErrNotAllowed.Withf("the partitioner %q names each key's fragment, so a resize would move nearly every key"+makeAnother, p.old.Partitioner)
	case count > shared:
		for range count - shared {
			p.next.Shared = append(p.next.Shared, p.newFragment())
		}
		p.next.Steps = append(p.next.Steps, count)
	}
	return nil
}

// check refuses settings that do not go together.
func (p *planner) check(settings *api.Settings) error {
	next := p.next
	switch steered, chosen := len(next.Pins)+len(next.Spreads) > 0, next.Partitioner == api.SenderChooses; {
	case steered && chosen:
		return api.ErrInvalidArgument.Withf("with the partitioner %q there are no pins or hot keys, since each sender chooses", api.SenderChooses)
	case next.ById && chosen:
		return api.ErrInvalidArgument.Withf("the partitioner %q does not go with duplicate detection, since a duplicate could be sent to another fragment", api.SenderChooses)
	}
	for _, s := range next.Spreads {
		if next.ById && s.By != "" {
			return api.ErrInvalidArgument.Withf("under duplicate detection the hot key %q cannot be spread by an expression, since a duplicate "+
				"with another value of %s would go to another fragment; spread it without order, or pin it", s.Key, s.By)
		}
	}
	return CheckReceiving(next, settings)
}
