package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
)

const tidyEvery = time.Second

// touch notes that an entity is in use. A subscription's use is its topic's too.
// It is kept in memory only, so a restart begins the idle time anew.
func (e *entity) touch() {
	now := e.broker.opts.Clock.Now().UnixNano()
	e.lastUsed.Store(now)
	e.root().lastUsed.Store(now)
}

// noteArrival counts a message's becoming ready as use, or one that was scheduled
// could be deleted with its entity the moment after.
func (e *entity) noteArrival() {
	if e.settings().AutoDeleteOnIdle.AsDuration() > 0 {
		e.touch()
	}
}

// wait notes a receiver that waits, until the function returned is called.
func (e *entity) wait() (done func()) {
	e.waiting.Add(1)
	e.root().waiting.Add(1)
	return func() {
		e.touch()
		e.waiting.Add(-1)
		e.root().waiting.Add(-1)
	}
}

// tidy deletes idle entities and rolls back old transactions, until ctx ends.
func (b *Broker) tidy(ctx context.Context, ticker clockwork.Ticker) {
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.Chan():
		}
		b.transactions.Expire()
		b.deleteAllIdle()
	}
}

func (b *Broker) deleteAllIdle() {
	b.mu.RLock()
	entities := slices.Collect(maps.Values(b.byID))
	b.mu.RUnlock()
	for _, e := range entities {
		if e.idle() {
			b.deleteIdle(e)
		}
	}
}

func (e *entity) idle() bool {
	limit := e.settings().AutoDeleteOnIdle.AsDuration()
	if limit == 0 || e.waiting.Load() > 0 || e.broker.opts.Clock.Since(time.Unix(0, e.lastUsed.Load())) < limit {
		return false
	}
	// Work that is pending, or cannot be seen, keeps it; and so does forwarding.
	counts := e.describe().Counts
	busy := func(c *entity) bool { return c.settings().GetForwardTo() != "" || c.hasHolder() }
	if counts.Scheduled+counts.Locked+counts.Retrying+counts.Transfer > 0 || len(e.down()) > 0 || slices.ContainsFunc(e.consumers(), busy) {
		e.touch()
		return false
	}
	return true
}

func (e *entity) hasHolder() bool {
	_, consumer := e.place()
	for index := range e.fragments() {
		if leader := e.leader(index); leader != nil && leader.HasHolder(e.id(index), consumer) {
			return true
		}
	}
	return false
}

var errInUse = errors.New("it is in use again")

func (b *Broker) deleteIdle(e *entity) {
	_, err := b.edit(api.Kind_KIND_UNSPECIFIED, e.name(), func(definition *catalogpb.Entity) error {
		if definition.Deleted = true; definition.Id != e.definition().Id || !e.idle() {
			return errInUse
		}
		return nil
	})
	if err == nil {
		b.opts.Logger.Info("deleted an idle entity", "entity", e.name())
	}
}
