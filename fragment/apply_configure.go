package fragment

import (
	"bytes"

	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// configure brings the fragment up to a version of its entity.
func (a *applier) configure(entity *catalogpb.Entity) {
	switch {
	case a.directory == nil && entity.Deleted:
		return
	case a.directory == nil:
		var numbering pb.Numbering
		a.Get(numberingKey, &numbering)
		a.directory = &directory{header: &pb.Header{Counter: numbering.Floor}, tallies: map[List]*pb.Tally{}}
	case entity.Version <= a.entity.Version:
		return
	}
	a.entity = entity.CloneVT() // the command's strings would pin the whole log entry
	a.Put(a.id.definitionKey(), entity)
	if entity.Deleted {
		a.header.NextDue = a.Time
	}
	a.headerChanged = true
}

// dropStep removes part of a deleted fragment, and its directory after the last part.
func (a *applier) dropStep() {
	from := a.header.DroppedThrough
	if from == nil {
		from = a.id.key(dataSpace, 0)
	}
	budget := sweepBudget
	for key, value := range a.Scan(from, a.id.key(dataSpace, 0xff)) {
		if budget--; budget < 0 {
			a.header.DroppedThrough = bytes.Clone(key)
			return
		}
		if _, kind := parseKey(key); kind == runKind {
			var run pb.Run
			a.Decode(value, &run)
			a.free(run.Blobs)
		}
		a.Delete(key)
	}
	a.free(a.header.Staged)
	for key := range a.Scan(a.id.key(directorySpace, 0), a.id.key(directorySpace, 0xff)) {
		a.Delete(key)
	}
	a.directory = nil
}
