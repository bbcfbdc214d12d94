package broker

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// redrawWait is how long a fragment whose leader is in doubt is left alone.
const redrawWait = 20 * time.Millisecond

// A drawer takes messages or a session from whichever fragments have them.
type drawer interface {
	// draw takes from some fragments of one store, which are the first of so many candidates.
	draw(route *cluster.Route, indexes []uint32, candidates int) (visit, *api.Error)
	// ready may wait, before a round of draws, and rest follows it. One that is not ready is found and sated.
	ready() bool
	rest()
	found() bool
	sated() bool
}

// await queues for a subqueue's announcements, and draws after each until that finds
// something or ctx ends. Then it draws once more, so it never gives up while there is a message.
func (e *entity) await(ctx context.Context, kind fragment.Kind, from *choice, d drawer) error {
	defer e.wait()()
	if err := e.awaitNews(ctx, kind, from, d); err != nil || d.found() {
		return err
	}
	if err := e.checkReceivable(kind); err != nil {
		return err
	}
	if e.gather(kind, from, d); d.found() {
		return nil
	}
	if kind == fragment.Main {
		e.hasten()
	}
	// A caller whose time is up is still there, and waits out an election sooner than be told that there is nothing.
	patient := errors.Is(ctx.Err(), context.DeadlineExceeded)
	var patience cluster.Patience
	for {
		for index := range e.fragments() {
			if !e.broker.alone() && from.has(index) && e.up(index) { // another node's announcement may still be on its way
				e.hubs[kind].announce(index)
			}
		}
		v := e.root().current.Load()
		missed := e.gather(kind, from, d)
		if d.found() || from.refused() || !patient || !e.missedMove(v) && (missed == nil || !patience.Again(missed.Group)) {
			return from.refusal()
		}
	}
}

func (e *entity) awaitNews(ctx context.Context, kind fragment.Kind, from *choice, d drawer) error {
	hub := e.hubs[kind]
	if from == nil {
		select {
		case hub.front <- struct{}{}:
			defer func() { <-hub.front }()
		case <-ctx.Done():
		}
	}
	for ctx.Err() == nil {
		current := e.current.Load()
		if err := cmp.Or(e.checkReceivable(kind), e.checkInTouch(from)); err != nil {
			return err
		}
		if e.gather(kind, from, d); d.found() || from.refused() {
			return from.refusal()
		}
		if from != nil {
			hub.awaitChosen(ctx, from, current)
			continue
		}
		select {
		case <-hub.news:
		case <-current.latest.Done():
		case <-ctx.Done():
		}
	}
	return nil
}

// checkInTouch fails if the chosen fragments are all down for this node, and another node may reach one.
// Each change of a store's standing announces its fragments, so no receiver sleeps through this.
func (e *entity) checkInTouch(from *choice) error {
	if fault := e.outage(from); fault.GetNodeIsolated() {
		return fault
	}
	return nil
}

// gather draws from the fragments that may have something, in rotation, until the
// drawer has enough or none has more. It returns a store that was between leaders, if one was.
func (e *entity) gather(kind fragment.Kind, from *choice, d drawer) (missed *storeSlot) {
	var buffer [api.MaxFragments]uint32
	hub := e.hubs[kind]
	defer d.rest()
	for more := true; more && !d.sated(); {
		stores := e.definition().Stores
		candidates := hub.candidatesOf(from, uint32(len(stores)), buffer[:0])
		more = false
		for n := 0; len(candidates) > 0 && !d.sated() && d.ready(); candidates = candidates[n:] {
			for n = 1; n < min(len(candidates), maxVisit) && stores[candidates[n]] == stores[candidates[0]]; {
				n++
			}
			indexes := candidates[:n]
			hub.visit(from, indexes, func() visit {
				slot := e.slot(indexes[0]) // only now, so that a move after it counts as news
				standing := slot.Standing()
				if standing.Route.Usable() {
					v, err := d.draw(standing.Route, indexes, len(candidates))
					if from.drew(err); from.refused() {
						return visit{}
					}
					if err == nil {
						more = true
						return v
					}
					if err.Is(fragment.ErrCrowded) { // it still has messages
						hub.announceLater(slices.Clone(indexes))
						return visit{fragments: n, more: math.MaxUint64}
					}
				}
				if standing.Expected() {
					missed = slot
				}
				if standing.Route != nil { // or its next route announces it
					hub.announceLater(slices.Clone(indexes))
				}
				return visit{fragments: n}
			})
		}
	}
	return missed
}

func (h *hub) announceLater(indexes []uint32) {
	time.AfterFunc(redrawWait, func() {
		for _, index := range indexes {
			h.announce(index)
		}
	})
}

func (e *entity) takeRequest(indexes []uint32, right fragment.Right) *pb.TakeRequest {
	return &pb.TakeRequest{Place: e.at(indexes[0]), Fragments: indexes, Node: e.broker.cluster.ID(), Epoch: right.Epoch, AfterLoss: right.AfterLoss}
}

func visitOf(taken *pb.Taken) visit { return visit{int(taken.GetVisited()), taken.GetMore()} }
