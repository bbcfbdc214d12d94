package fragment

import (
	"bytes"
	"maps"

	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// configure brings the fragment, or one subscription in it, up to a version of its entity.
func (a *applier) configure(entity *catalogpb.Entity) {
	_, consumer := Locate(entity, a.id.Index)
	if a.directory == nil {
		if entity.Deleted || consumer != 0 {
			return
		}
		var numbering pb.Numbering
		a.Get(numberingKey, &numbering)
		a.directory = newDirectory()
		a.header.Counter, a.header.OutboxCounter = numbering.Floor, numbering.Floor
	}
	old := a.definitions[consumer]
	if a.inert() || entity.Version <= old.GetVersion() || old.GetDeleted() || old == nil && entity.Deleted || consumer != 0 && !a.alive(0) {
		return
	}
	entity = a.known.share(entity.CloneVT()) // the command's strings would pin the whole log entry
	a.definitions[consumer] = entity
	a.result.defined = append(a.result.defined, entity)
	a.Put(a.id.definitionKey(consumer), entity)
	if a.compile(consumer); consumer == 0 {
		a.reroute(old, entity)
	}
	a.headerChanged = true
	switch {
	case entity.Deleted && consumer == 0:
		a.header.Dropping, a.header.DroppedThrough = []uint64{0}, nil
	case entity.Deleted:
		a.header.Dropping = append(a.header.Dropping, consumer)
	}
}

// nextDue is when the fragment next needs a sweep; 0 for never.
func (d *directory) nextDue() int64 {
	if d.away() && !d.owesClearing() {
		return 0
	}
	if len(d.header.Dropping) > 0 || d.owesClearing() {
		return longAgo
	}
	return earliest(d.header.NextDue, d.header.DedupPass.GetDue())
}

// dropStep removes part of a deleted fragment or subscription, and its directory after the last part.
func (a *applier) dropStep() {
	consumer := a.header.Dropping[0]
	from, to := a.id.span(dataSpace, consumer)
	if a.header.DroppedThrough != nil {
		from = a.header.DroppedThrough
	}
	budget := sweepBudget
	for key, value := range a.Scan(from, to) {
		if budget--; budget < 0 {
			a.header.DroppedThrough = bytes.Clone(key)
			return
		}
		a.dropRecord(key, value)
	}

	for key := range a.Scan(a.id.span(directorySpace, consumer)) {
		a.Delete(key)
	}
	if consumer == 0 {
		for number := range a.definitions {
			delete(a.known, number)
		}
		a.free(a.header.Staged)
		a.directory = nil
		return
	}
	a.header.Dropping, a.header.DroppedThrough = a.header.Dropping[1:], nil
	delete(a.definitions, consumer)
	maps.DeleteFunc(a.tallies, func(list List, _ *pb.Tally) bool { return list.Consumer == consumer })
	a.result.dropped = append(a.result.dropped, consumer)
}

func (a *applier) dropRecord(key, value []byte) {
	switch _, consumer, kind := parseKey(key); kind {
	case runKind:
		var run pb.Run
		a.Decode(value, &run)
		a.release(&run)
		if run.Timer != 0 {
			a.Delete(a.id.runTimerKey(run.Timer, key))
		}
	case sessionKind:
		a.freeState(a.id.sessions(consumer).StateAt(a.Reader, key, value))
	}
	a.Delete(key)
}
