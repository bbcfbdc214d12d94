package routing

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

// Conflict names a setting in which two members of a partition group would route differently, or is nil.
// The group's settings must be whole, and any that the other's lack are taken from them.
func Conflict(group, other *api.Settings) protoreflect.FieldDescriptor {
	// Plans are compared, since settings can say one thing in several ways.
	want, _ := Plan(nil, group, 0) // an entity has them
	for _, field := range api.GroupSettings() {
		if !other.ProtoReflect().Has(field) {
			continue
		}
		trial := group.CloneVT()
		trial.ProtoReflect().Set(field, other.ProtoReflect().Get(field))
		if got, _ := Plan(nil, trial, 0); !proto.Equal(got, want) {
			return field
		}
	}
	return nil
}

// Join gives the routing of a new entity that routes as another does, with the table that that has grown to.
func Join(theirs *pb.Routing, settings *api.Settings) (*pb.Routing, error) {
	own := theirs.CloneVT()
	own.Generation, own.Since, own.Revised, own.ById = 0, 0, false, settings.GetDedupWindow().AsDuration() > 0
	return Plan(own, settings, Width(own))
}

// Alike reports whether two routings give each key the same fragment.
func Alike(a, b *pb.Routing) bool {
	a = a.CloneVT()
	a.Generation, a.Since, a.Revised, a.ById, a.Sticky = b.Generation, b.Since, b.Revised, b.ById, b.Sticky
	return proto.Equal(a, b)
}

// checkGroup refuses what would put equal keys of a group's members on different fragments.
func (p *planner) checkGroup(settings *api.Settings) error {
	for _, s := range p.next.Spreads {
		if s.By == "" && settings.GetPartitionGroup() != "" {
			return api.ErrInvalidArgument.Withf("in a partition group the hot key %q must be spread by an expression, or its messages would not meet those of the other members", s.Key)
		}
	}
	return nil
}
