package fragment

import (
	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

var (
	// ErrCopyLost means that a copy must be begun again, as a later attempt.
	ErrCopyLost = api.ErrOutOfOrder.Withf("the copy was interrupted")
	// ErrClearing refuses the first parcel for as long as an earlier copy is being removed.
	ErrClearing = api.ErrRerouted.Withf("an earlier copy is being removed")

	errOccupied = api.ErrAlreadyExists.Withf("the store has a copy that a repair has left; cancel the move to remove it")
)

// takeParcel applies each parcel of one attempt once, and in order.
func (a *applier) takeParcel(p *pb.Parcel, blobs []*pb.Blob) {
	if p.Number == 0 {
		a.result.err = a.beginCopy(p.Attempt)
		return
	}
	if !a.inert() || a.residence.Version != p.Attempt || a.residence.NextParcel != p.Number {
		if a.free(blobs); !a.inert() || a.residence.Version != p.Attempt || a.residence.NextParcel < p.Number {
			a.result.err = ErrCopyLost
		}
		return
	}
	for i, blob := range blobs {
		if _, known := a.alias(p.Blobs[i]); known {
			a.free(blobs[i : i+1])
		} else {
			a.PutHot(a.id.aliasKey(p.Blobs[i]), blob)
		}
	}
	for _, record := range p.Records {
		a.importRecord(record)
	}
	for _, id := range p.Freed {
		if blob, known := a.alias(id); known {
			a.Delete(a.id.aliasKey(id))
			a.Delete(a.id.sharingKey(blob.Id))
			a.free([]*pb.Blob{blob})
		}
	}
	a.reside(&pb.Residence{Stay: pb.Stay_STAY_ARRIVING, Version: p.Attempt, NextParcel: p.Number + 1, Partial: !p.Last, Locks: p.Locks})
}

func (a *applier) beginCopy(attempt uint64) *api.Error {
	switch {
	case a.directory == nil:
	case attempt < a.residence.GetVersion():
		return ErrCopyLost
	case !a.inert():
		return errOccupied
	case a.residence.Stay == pb.Stay_STAY_CLEARING:
		return ErrClearing
	case a.residence.Stay == pb.Stay_STAY_ARRIVING && attempt == a.residence.Version:
		return nil
	case a.residence.Stay == pb.Stay_STAY_ARRIVING:
		a.clear(attempt)
		return ErrClearing
	}
	a.reside(&pb.Residence{Stay: pb.Stay_STAY_ARRIVING, Version: attempt, NextParcel: 1, Partial: true})
	return nil
}

// alias gives this store's blob for one of the source's.
func (a *applier) alias(id uint64) (blob *pb.Blob, known bool) {
	blob = &pb.Blob{}
	return blob, a.Get(a.id.aliasKey(id), blob)
}

// importRecord leaves out a record whose blob was freed before it could be read.
// That record has changed since, so a later parcel has it.
func (a *applier) importRecord(record *pb.Record) {
	known := true
	key, value := renameBlobs(a.Reader, record.Key, record.Value, func(id uint64, _ uint32) uint64 {
		blob, found := a.alias(id)
		known = known && found
		return blob.Id
	})
	if value == nil || !known {
		a.Delete(key)
	} else {
		a.Put(key, value)
	}
}

// renameBlobs returns a record with other ids for its blobs, and a nil value for
// none. It is all that a move knows of the kinds of record, so each kind that
// names a blob must be here. A size of 0 may be unknown.
func renameBlobs(r store.Reader, key, value []byte, rename func(id uint64, size uint32) uint64) ([]byte, store.Record) {
	id, consumer, kind := parseKey(key)
	if key[0] == dataSpace && kind == sharingKind {
		key = id.sharingKey(rename(bigEndian.Uint64(key[kindOffset+1:]), 0))
	}
	switch {
	case value == nil:
		return key, nil
	case key[0] == directorySpace && kind == headerKind:
		header := &pb.Header{}
		r.Decode(value, header)
		header.Staged = nil // no append is under way at a seal
		return key, header
	case key[0] == dataSpace && kind == runKind:
		run := &pb.Run{}
		r.Decode(value, run)
		for _, blob := range run.Blobs {
			blob.Id = rename(blob.Id, blob.Size)
		}
		return key, run
	case key[0] == dataSpace && kind == sessionKind:
		if state := id.sessions(consumer).StateAt(r, key, value); state != nil {
			state.Blob = rename(state.Blob, state.Size)
			return key, state
		}
	}
	return key, new(store.Raw(value))
}
