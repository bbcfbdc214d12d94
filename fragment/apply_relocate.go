package fragment

import (
	"bytes"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// A store's copy of a fragment follows the catalog's record of a move:
//
//	source   home -> sealed -> clearing -> gone      or from sealed back home
//	target   arriving -> home                        or arriving -> clearing -> gone

// ErrMoved refuses a call on a fragment that is sealed, or is not at home on this store.
var ErrMoved = api.ErrRerouted.Withf("it is moving to another store")

// IsMoved tells [ErrMoved] from a change of routing, after which a call may be for another fragment.
func IsMoved(err *api.Error) bool { return err.Is(ErrMoved) && err.Message == ErrMoved.Message }

// away reports whether the copy refuses calls.
func (d *directory) away() bool { return d != nil && d.residence.GetStay() != pb.Stay_STAY_HOME }

// inert reports whether the copy's records, its definitions among them, are not to be gone by.
func (d *directory) inert() bool { return d != nil && isInert(d.residence.GetStay()) }

func isInert(stay pb.Stay) bool { return stay != pb.Stay_STAY_HOME && stay != pb.Stay_STAY_SEALED }

// keepJournal comes before each command, and records what changes in a fragment that may be being copied from here.
func (a *applier) keepJournal() {
	if a.journal == nil && a.directory != nil && !a.inert() && a.entity().MoveOf(a.id.Index) != nil {
		a.journal = &store.Journal{}
		a.result.journal = a.journal
	}
	a.Journal = a.journal
}

// reside replaces the Residence, which results share and so is never changed.
func (a *applier) reside(r *pb.Residence) {
	if a.directory == nil {
		a.directory = newDirectory()
	}
	a.residence, a.result.residence = r, r
	a.Put(a.id.residenceKey(), r)
}

func (a *applier) relocate(cmd *pb.Relocate) {
	entity, old := cmd.Entity, &pb.Residence{}
	if a.directory != nil {
		if a.residence != nil {
			old = a.residence
		}
		if a.result.residence = old; entity.Version <= old.Version || entity.Version < a.entity().GetVersion() {
			return
		}
	}
	switched := entity.MoveOf(a.id.Index).GetStage() == catalogpb.Move_STAGE_SWITCHED
	switch {
	case cmd.Stay == pb.Stay_STAY_CLEARING:
		a.clear(entity.Version)
	case cmd.Stay == pb.Stay_STAY_HOME && old.Stay == pb.Stay_STAY_ARRIVING && !old.Partial:
		a.arrive(entity)
	case cmd.Stay == pb.Stay_STAY_HOME && switched && (a.directory == nil || a.inert()):
		a.clear(entity.Version) // a repair has cost it the copy, so the move goes back to its source
	case !a.inert() || old.Stay == pb.Stay_STAY_GONE && !entity.Deleted:
		if old.Stay == pb.Stay_STAY_GONE {
			a.directory = nil
		}
		if a.configure(entity); a.directory != nil {
			a.reside(&pb.Residence{Stay: cmd.Stay, Version: entity.Version, Aliased: old.Aliased, ClearedThrough: old.ClearedThrough})
		}
	}
}

// arrive puts a whole copy into service.
func (a *applier) arrive(entity *catalogpb.Entity) {
	from, to := a.id.span(directorySpace, 0)
	a.directory = readDirectories(a.Reader, from, to, a.known)[a.id]
	locks := a.residence.Locks
	a.reside(&pb.Residence{Version: entity.Version, Aliased: true})
	a.describe(a.result)
	a.result.locks = locks
	a.configure(entity)
}

// clear begins to remove the copy.
func (a *applier) clear(version uint64) {
	next := &pb.Residence{Stay: pb.Stay_STAY_GONE, Version: version}
	if a.directory != nil {
		a.saveDirectory()
		if next.Partial = a.residence.GetPartial(); a.residence.GetStay() != pb.Stay_STAY_GONE {
			next.Stay = pb.Stay_STAY_CLEARING
		}
		if !a.inert() {
			a.free(a.header.Staged)
		}
		for _, entity := range a.definitions {
			delete(a.known, entity.Id)
		}
	}
	clear(a.changed)
	a.directory, a.headerChanged = nil, false
	a.reside(next)
}

// owesClearing reports whether a move has left records that are yet to be removed.
func (d *directory) owesClearing() bool {
	return d != nil && (d.residence.GetStay() == pb.Stay_STAY_CLEARING || d.residence.GetAliased() && !d.away())
}

// clearStep removes some of those.
func (a *applier) clearStep() {
	r, spaces, budget := a.residence.CloneVT(), []byte{directorySpace, dataSpace, aliasSpace}, sweepBudget
	if r.Stay == pb.Stay_STAY_HOME {
		spaces = []byte{aliasSpace}
	}
	for _, space := range spaces {
		from, to := a.id.span(space, 0)
		if bytes.Compare(r.ClearedThrough, to) >= 0 {
			continue
		}
		if bytes.Compare(r.ClearedThrough, from) > 0 {
			from = r.ClearedThrough
		}
		for key, value := range a.Scan(from, to) {
			if budget--; budget < 0 {
				r.ClearedThrough = bytes.Clone(key)
				a.reside(r)
				return
			}
			a.clearRecord(key, value, r.Partial)
		}
	}
	if r.Stay == pb.Stay_STAY_CLEARING {
		r.Stay, a.directory = pb.Stay_STAY_GONE, nil
	}
	a.reside(&pb.Residence{Stay: r.Stay, Version: r.Version})
}

func (a *applier) clearRecord(key, value []byte, partial bool) {
	switch {
	case key[0] == dataSpace && !partial:
		a.dropRecord(key, value)
		return
	case key[0] == aliasSpace && partial:
		blob := &pb.Blob{}
		a.Decode(value, blob)
		a.free([]*pb.Blob{blob})
	}
	a.Delete(key) // the Residence too, which is put back after each step
}
