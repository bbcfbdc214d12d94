package broker

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/routing"
)

// A version is one definition of an entity. latest ends when there is a newer.
type version struct {
	*catalogpb.Entity
	of *entity
	// table is nil for a subscription. previous and coming are those of a change of routing, if it has had or is having one.
	table, previous, coming *routing.Table
	published               time.Time
	latest                  context.Context
	replace                 context.CancelFunc
}

// outwait returns the version of the entity's queue or topic once that is not sealed, or else one that has been for too long.
func (e *entity) outwait(limit time.Duration, sealed func(*version) bool) (_ *version, open bool) {
	for {
		v := e.root().current.Load()
		if !sealed(v) {
			return v, true
		}
		select {
		case <-v.latest.Done():
		case <-time.After(limit - time.Since(v.published)):
			return v, false
		}
	}
}

// publish makes a version of an entity the one that requests see. It must be called with mu held.
func (b *Broker) publish(definition *catalogpb.Entity) {
	e := b.byID[definition.Id]
	next := &version{Entity: definition, published: time.Now()}
	next.latest, next.replace = context.WithCancel(context.Background())
	next.table, next.previous, next.coming = e.compile(definition.Routing), e.compile(definition.Previous), e.compile(definition.Handover.GetTo())
	if e != nil {
		for _, hub := range e.hubs {
			hub.grow(len(definition.Stores))
		}
		next.of = e
		last := e.current.Swap(next)
		last.replace()
		e.lookAfterMoves(last.Stores)
	} else if !definition.Deleted {
		e = &entity{broker: b, topic: b.byID[definition.Topic], subscriptions: map[uint64]*entity{}}
		next.of = e
		e.current.Store(next)
		for kind := range e.hubs {
			e.hubs[kind] = newHub(len(definition.Stores))
		}
		b.byID[definition.Id], b.byName[catalog.Fold(definition.Name)] = e, e
		if e.topic != nil {
			e.topic.subscriptions[definition.Id] = e
		}
	}
	switch {
	case e == nil:
	case definition.Deleted:
		b.withdraw(e)
	default:
		e.touch()
		b.pumps.wakeForwarding(e)
	}
}

// compile keeps the tables of the entity's current version, since few changes touch its routing. e is nil for a new one.
func (e *entity) compile(stored *catalogpb.Routing) *routing.Table {
	if stored == nil {
		return nil
	}
	if e != nil {
		switch v := e.current.Load(); {
		case proto.Equal(stored, v.Routing):
			return v.table
		case proto.Equal(stored, v.Previous):
			return v.previous
		}
	}
	return routing.New(stored)
}

func (b *Broker) withdraw(e *entity) {
	id := e.definition().Id
	delete(b.byID, id)
	if name := catalog.Fold(e.name()); b.byName[name] == e {
		delete(b.byName, name)
	}
	if e.topic != nil {
		delete(e.topic.subscriptions, id)
	}
	for _, subscription := range e.subscriptions {
		deleted := subscription.definition().CloneVT()
		deleted.Deleted = true
		b.publish(deleted)
	}
}
