package broker

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/busd/busd/api"
)

// layout stands for all that a client goes by in choosing a stream. It is never 0.
func (v *version) layout() uint64 {
	described := binary.BigEndian.AppendUint64(make([]byte, 0, 128), v.Id)
	described = binary.BigEndian.AppendUint32(described, v.generation())
	for _, store := range v.Stores {
		described = binary.AppendUvarint(described, uint64(store))
	}
	return xxhash.Sum64(described) | 1
}

// Layout is that of the sender's entity, as in [api.SendResponse], or 0 if there is none.
func (s *Sender) Layout() uint64 {
	if e := s.broker.entityByName(s.entity); e != nil {
		return e.root().current.Load().layout()
	}
	return 0
}

func (v *version) describeLayout(located *api.LocateResponse) {
	located.Layout, located.Stores, located.Shared, located.Slots = v.layout(), v.Stores, v.table.Shared(), v.table.Slots()
	located.RoutesById, located.HasKeyExpr, located.Sticky = v.Routing.ById, v.Routing.KeyExpr != "", v.Routing.Sticky
	located.SenderChooses = v.table.SenderChooses()
	for index := 0; len(v.Routing.Regions) > 0 && index < len(v.Stores); index++ {
		located.Regions = append(located.Regions, regionOf(v.Entity, uint32(index)))
	}
}
