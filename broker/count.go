package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
)

// count tallies each fragment of some entities, with one call to each store. One that is down has nil.
func (b *Broker) count(entities ...*entity) [][]*pb.Tally {
	all := b.countOnce(entities)
	for i, e := range entities {
		for d := (detour{}); slices.ContainsFunc(all[i], (*pb.Tally).GetMoved); {
			if all[i] = b.countOnce(entities[i : i+1])[0]; slices.ContainsFunc(all[i], (*pb.Tally).GetMoved) && !d.again(e) {
				break
			}
		}
		for index, tally := range all[i] {
			if tally.GetMoved() {
				all[i][index] = nil
			}
		}
	}
	return all
}

func (b *Broker) countOnce(entities []*entity) [][]*pb.Tally {
	type call struct {
		pb.CountRequest
		into []**pb.Tally
	}
	all, byStore := make([][]*pb.Tally, len(entities)), map[*storeSlot]*call{}
	for i, e := range entities {
		all[i] = make([]*pb.Tally, e.fragments())
		for index := range uint32(len(all[i])) {
			slot := e.slot(index)
			if byStore[slot] == nil {
				byStore[slot] = &call{CountRequest: pb.CountRequest{Store: slot.ID()}}
			}
			c := byStore[slot]
			c.Places, c.into = append(c.Places, e.at(index)), append(c.into, &all[i][index])
		}
	}
	var counting sync.WaitGroup
	for slot, c := range byStore {
		counting.Go(func() {
			counted, _ := askGroup(b, slot.Group, cluster.Repeatable, &c.CountRequest, host.Count, pb.HostClient.Count)
			for i, tally := range counted.GetTallies() {
				*c.into[i] = tally
			}
		})
	}
	counting.Wait()
	return all
}

func (h host) Count(_ context.Context, request *pb.CountRequest) (*pb.Counted, error) {
	counted := &pb.Counted{Tallies: make([]*pb.Tally, len(request.Places))}
	for i, place := range request.Places {
		f, err := h.reach(place)
		if f.entity != nil && err != errBehind && f.entity.slot(place.Fragment).ID() != request.Store {
			counted.Tallies[i] = &pb.Tally{Moved: true}
			continue
		}
		if err.Is(api.ErrNotFound) {
			counted.Tallies[i] = &pb.Tally{Counts: &api.Counts{}}
			continue
		}
		if err != nil {
			return nil, err
		}
		counted.Tallies[i] = &pb.Tally{Counts: f.Counts(f.id, f.consumer), Size: f.Size(f.id), HasHolder: f.HasHolder(f.id, f.consumer)}
		counted.Tallies[i].Moved = f.Departed(f.id)
		if f.Frozen() { // and so it counted nothing
			return nil, errNotLed
		}
	}
	return counted, nil
}

// measureEvery is how stale the size of an entity may be, where other nodes have some of it.
const measureEvery = 50 * time.Millisecond

// A measurement is an entity's size, and its released from just before that was read.
type measurement struct {
	stored, released int64
	at               time.Time
}

// measure counts the fragments that are up. It never goes by an old count that has the entity at its limit.
func (e *entity) measure(limit int64) measurement {
	m := measurement{released: e.released.Load()}
	if e.broker.alone() {
		for index := range e.fragments() {
			if leader := e.leader(index); leader != nil {
				m.stored += int64(leader.Size(e.id(index)))
			}
		}
		return m
	}
	if last := e.measured.Load(); last != nil && time.Since(last.at) < measureEvery && last.stored+e.claimed.Load()-last.released < limit {
		return *last
	}
	m.at = time.Now()
	for _, tally := range e.broker.count(e)[0] {
		m.stored += int64(tally.GetSize())
	}
	e.measured.Store(&m)
	return m
}
