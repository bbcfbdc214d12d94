package fragment

import (
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// discarded reports whether a copy is one that no definition can put into service.
func (d *directory) discarded() bool {
	return d.inert() && (d.residence.Stay != pb.Stay_STAY_ARRIVING || d.residence.Partial)
}

// hasArrived reports whether a copy's definition is of after the switch, and so its Residence is stale.
func (d *directory) hasArrived(index uint32) bool {
	entity := d.entity()
	if d.residence.Stay != pb.Stay_STAY_ARRIVING || entity.GetVersion() <= d.residence.Version {
		return false
	}
	move := entity.MoveOf(index)
	return move == nil || entity.Stores[index] == move.To
}

// mendMoves removes the discarded copies, and ends the attempts that were under way. A
// whole copy stays, since the catalog may have switched to it.
func mendMoves(m *store.Mender, directories map[ID]*directory) {
	for key := range m.Scan([]byte{aliasSpace}, []byte{aliasSpace + 1}) {
		m.Delete(key)
	}
	for id, d := range directories {
		if d.residence == nil {
			continue
		}
		mended := &pb.Residence{Stay: d.residence.Stay, Version: d.residence.Version}
		if d.hasArrived(id.Index) {
			mended.Stay = pb.Stay_STAY_HOME
		} else if d.discarded() {
			mended.Stay = pb.Stay_STAY_GONE
			for _, space := range []byte{directorySpace, dataSpace} {
				for key := range m.Scan(id.span(space, 0)) {
					m.Delete(key)
				}
			}
		}
		d.residence = mended
		m.Put(id.residenceKey(), mended)
	}
}
