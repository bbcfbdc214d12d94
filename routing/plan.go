package routing

import (
	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

// Plan gives the routing that settings ask for, or says why it cannot follow the
// old one, which is nil for a new entity. Fragments from number `have` on are new.
func Plan(old *pb.Routing, settings *api.Settings, have uint32) (*pb.Routing, error) {
	next := old.CloneVT()
	if old == nil {
		next = &pb.Routing{ById: settings.GetDedupWindow().AsDuration() > 0}
	}
	count := settings.GetFragments()
	switch shared := uint32(len(next.Shared)); {
	case count < shared:
		return nil, api.ErrNotAllowed.Withf("it has %d fragments, and they can only be added", shared)
	case count > shared:
		for fresh := range count - shared {
			next.Shared = append(next.Shared, have+fresh)
		}
		next.Steps = append(next.Steps, count)
	}
	return next, nil
}
