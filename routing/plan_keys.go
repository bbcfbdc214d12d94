package routing

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

func checkKey(what, key string) error {
	if key == "" || !utf8.ValidString(key) || utf8.RuneCountInString(key) > api.MaxKeyChars {
		return api.ErrInvalidArgument.Withf("%s must be text of 1 to %d characters", what, api.MaxKeyChars)
	}
	return nil
}

func (p *planner) checkPartitioned() error {
	if IsPlain(p.next) || IsPlain(p.old) {
		return api.ErrInvalidArgument.Withf("with 1 fragment there is one order, and so no pins or hot keys; create it with more, or resize it first")
	}
	return nil
}

func sameStore(a, b *uint32) bool { return a == b || a != nil && b != nil && *a == *b }

// pin lets each pin keep the fragments that it has, and finds it the others.
func (p *planner) pin(settings *api.Settings) error {
	wanted := settings.GetPins().GetItems()
	total := uint64(len(p.next.Shared))
	for _, pin := range wanted {
		total += uint64(max(pin.GetFragments(), 1))
	}
	if total > api.MaxFragments {
		return api.ErrLimitExceeded.Withf("with its pins it would have %d fragments, limit is %d", total, api.MaxFragments)
	}
	p.next.Pins = nil
	for _, pin := range wanted {
		if err := cmp.Or(checkKey("a pin's key", pin.GetKey()), p.checkPartitioned()); err != nil {
			return err
		}
		if find(p.next.Pins, pin) != nil {
			return api.ErrInvalidArgument.Withf("the %s is pinned twice", pin.Label())
		}
		pin = pin.CloneVT()
		pin.Fragments = max(pin.Fragments, 1)
		p.next.Pins = append(p.next.Pins, &pb.Pinned{Pin: pin})
	}
	slices.SortFunc(p.next.Pins, func(a, b *pb.Pinned) int {
		return cmp.Or(strings.Compare(a.Pin.Key, b.Pin.Key), strings.Compare(a.Pin.Label(), b.Pin.Label()))
	})
	for _, was := range p.old.GetPins() {
		left := was.Fragments
		if now := find(p.next.Pins, was.Pin); now != nil && sameStore(now.Pin.Store, was.Pin.Store) {
			kept := min(len(left), int(now.Pin.Fragments))
			now.Fragments, left = slices.Clone(left[:kept]), left[kept:]
		}
		for _, fragment := range left {
			p.next.Spares = append(p.next.Spares, &pb.Spare{Fragment: fragment, Store: was.Pin.Store})
		}
	}
	for _, pinned := range p.next.Pins {
		for len(pinned.Fragments) < int(pinned.Pin.Fragments) {
			pinned.Fragments = append(pinned.Fragments, p.fragmentFor(pinned.Pin))
		}
	}
	if p.fresh > api.MaxFragments {
		return api.ErrLimitExceeded.Withf("with those that pins have left it would have %d fragments, limit is %d", p.fresh, api.MaxFragments)
	}
	return nil
}

func find(all []*pb.Pinned, pin *api.Pin) *pb.Pinned {
	if i := slices.IndexFunc(all, func(other *pb.Pinned) bool { return other.Pin.Covers(pin) }); i >= 0 {
		return all[i]
	}
	return nil
}

// fragmentFor takes a spare only from a pin that asked for the same store, which may be one of that pin's own.
func (p *planner) fragmentFor(pin *api.Pin) uint32 {
	i := slices.IndexFunc(p.next.Spares, func(spare *pb.Spare) bool { return sameStore(spare.Store, pin.Store) })
	if i < 0 {
		return p.newFragment()
	}
	fragment := p.next.Spares[i].Fragment
	p.next.Spares = slices.Delete(p.next.Spares, i, i+1)
	return fragment
}

// spread gives each hot key fragments that lie far apart in its pool, since neighbours may share a store.
func (p *planner) spread(settings *api.Settings) error {
	wanted := settings.GetHotKeys().GetItems()
	if len(wanted) > api.MaxHotKeys {
		return api.ErrLimitExceeded.Withf("it would have %d hot keys, limit is %d", len(wanted), api.MaxHotKeys)
	}
	p.next.Spreads = nil
	t, err := compile(p.next)
	if err != nil {
		return err
	}
	for _, hot := range wanted {
		if err := cmp.Or(checkKey("a hot key", hot.GetKey()), p.checkPartitioned()); err != nil {
			return err
		}
		among := t.poolOf(hot.Key)
		size := uint32(len(among.fragments))
		switch {
		case spreadOf(p.next, hot.Key) != nil:
			return api.ErrInvalidArgument.Withf("the hot key %q is listed twice", hot.Key)
		case hot.Fragments < 2:
			return api.ErrInvalidArgument.Withf("the hot key %q must be spread over 2 fragments or more", hot.Key)
		case hot.Fragments > size && among.pin != nil:
			return api.ErrInvalidArgument.Withf("the hot key %q is to be spread over %d fragments, and the pin of %s has %d", hot.Key, hot.Fragments, among.pin.Label(), size)
		case hot.Fragments > size:
			return api.ErrInvalidArgument.Withf("the hot key %q is to be spread over %d fragments, and there are %d", hot.Key, hot.Fragments, size)
		}
		positions := slices.Clone(spreadOf(p.old, hot.Key).GetPositions())
		if len(positions) != int(hot.Fragments) || slices.Max(positions) >= size {
			home, _ := among.position(hot.Key) // a key that the partitioner fails on begins at 0
			positions = nil
			for i := range hot.Fragments {
				positions = append(positions, (home+i*size/hot.Fragments)%size)
			}
		}
		p.next.Spreads = append(p.next.Spreads, &pb.Spread{Key: hot.Key, By: strings.TrimSpace(hot.By), Positions: positions})
	}
	slices.SortFunc(p.next.Spreads, func(a, b *pb.Spread) int { return strings.Compare(a.Key, b.Key) })
	_, err = compile(p.next)
	return err
}

// ReleaseSpare is for a fragment that is to change stores. If a pin has left it, it no longer counts as on that pin's store.
func ReleaseSpare(stored *pb.Routing, fragment uint32) {
	_, fragment = locateStored(stored, fragment)
	for _, spare := range stored.Spares {
		if spare.Fragment == fragment {
			spare.Store = nil
		}
	}
}

func spreadOf(stored *pb.Routing, key string) *pb.Spread {
	if i := slices.IndexFunc(stored.GetSpreads(), func(s *pb.Spread) bool { return s.Key == key }); i >= 0 {
		return stored.Spreads[i]
	}
	return nil
}

// ChangeKeys makes changes to the pins and hot keys of some settings, which [Plan] must then check.
func ChangeKeys(settings *api.Settings, changes *api.KeyChanges) error {
	if changes.SizeVT() == 0 {
		return nil
	}
	if settings.Fragments == nil {
		return api.ErrInvalidArgument.Withf("a subscription has no pins or hot keys; its topic has")
	}
	changes = changes.CloneVT()
	type pinned struct {
		key    string
		prefix bool
	}
	gonePins, goneKeys := map[pinned]bool{}, map[string]bool{}
	for _, pin := range slices.Concat(changes.RemovePins, changes.PutPins) {
		gonePins[pinned{pin.GetKey(), pin.GetPrefix()}] = true
	}
	for _, key := range changes.RemoveHotKeys {
		goneKeys[key] = true
	}
	for _, hot := range changes.PutHotKeys {
		goneKeys[hot.GetKey()] = true
	}
	pins := slices.DeleteFunc(settings.GetPins().GetItems(), func(pin *api.Pin) bool { return gonePins[pinned{pin.GetKey(), pin.GetPrefix()}] })
	hotKeys := slices.DeleteFunc(settings.GetHotKeys().GetItems(), func(hot *api.HotKey) bool { return goneKeys[hot.GetKey()] })
	settings.Pins = &api.Pins{Items: append(pins, changes.PutPins...)}
	settings.HotKeys = &api.HotKeys{Items: append(hotKeys, changes.PutHotKeys...)}
	return nil
}
