package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/busd/busd/fragment"
)

// forgetLeftovers removes what fragments keep for finished imports and deleted entities.
func (b *Broker) forgetLeftovers(ctx context.Context) {
	for _, slot := range b.slots() {
		if leader := slot.leader.Load(); leader != nil && ctx.Err() == nil {
			leader.Forget(b.needless(leader.Leftovers()))
		}
	}
}

// needless keeps the leftovers whose entity the catalog has forgotten, as it does once all its stores have dropped it.
func (b *Broker) needless(leftovers []fragment.Leftover) []fragment.Leftover {
	if len(leftovers) == 0 {
		return nil
	}
	// A store that has not been heard may have an entity that the catalog has only lost.
	sure := b.catchUp() == nil && !slices.ContainsFunc(b.slots(), func(s *storeSlot) bool { return !s.heard.Load() })
	b.admin.Lock()
	defer b.admin.Unlock()
	return slices.DeleteFunc(leftovers, func(left fragment.Leftover) bool {
		// A topic's subscriptions leave the catalog before it does.
		known := b.catalog.Entity(cmp.Or(left.Consumer, left.Entity)) != nil || b.catalog.Entity(left.Entity).GetDeleted()
		return left.Entity != 0 && (known || !sure)
	})
}
