package broker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/catalog/catalogpb"
)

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

func (b *Broker) deleteAllIdle() {
	if !b.leadsCatalog() {
		return
	}
	for _, e := range b.allEntities() {
		if e.idle() {
			b.deleteIdle(e)
		}
	}
}

func (e *entity) idle() bool {
	limit := e.settings().AutoDeleteOnIdle.AsDuration()
	if limit == 0 || e.idleTime() < limit || e.usedElsewhere(limit) {
		return false
	}
	// Work that is pending, or cannot be seen, keeps it; and so does forwarding.
	pending := func(t *pb.Tally) bool {
		c := t.GetCounts()
		return t == nil || t.HasHolder || c.Scheduled+c.Locked+c.Retrying+c.Transfer > 0
	}
	forwards := func(c *entity) bool { return c.settings().GetForwardTo() != "" }
	all := e.consumers()
	if slices.ContainsFunc(all, forwards) || slices.ContainsFunc(slices.Concat(e.broker.count(append(all, e)...)...), pending) {
		e.touch()
		return false
	}
	return true
}

// idleTime is how long the entity has not been used through this node.
func (e *entity) idleTime() time.Duration {
	if e.waiting.Load() > 0 {
		return 0
	}
	return e.broker.opts.Clock.Since(time.Unix(0, e.lastUsed.Load()))
}

// usedElsewhere counts a node that cannot be asked as a user.
func (e *entity) usedElsewhere(within time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), followTime)
	defer cancel()
	nodes, all := e.broker.cluster.Contacts()
	for _, conn := range nodes {
		use, err := pb.NewHostClient(conn).GetUse(ctx, e.at(0))
		if idle := time.Duration(use.GetIdleNanos()); err != nil || idle < within {
			e.lastUsed.Store(e.broker.opts.Clock.Now().Add(-idle).UnixNano())
			return true
		}
	}
	return !all
}

func (h host) GetUse(_ context.Context, place *pb.Place) (*pb.Use, error) {
	e, err := h.find(place.Entity, place.Serial)
	if err != nil {
		return nil, err
	}
	return &pb.Use{IdleNanos: int64(e.idleTime())}, nil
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
