package api

import "google.golang.org/protobuf/reflect/protoreflect"

// MaxPartitionGroup is the most queues and topics that can be in one.
const MaxPartitionGroup = 64

// GroupSettings lists the fields of [Settings] that the members of a partition group share.
func GroupSettings() (shared []protoreflect.FieldDescriptor) {
	fields := (*Settings)(nil).ProtoReflect().Descriptor().Fields()
	for _, name := range []protoreflect.Name{"fragments", "key_expr", "partitioner", "pins", "hot_keys", "regions", "region_by"} {
		shared = append(shared, fields.ByName(name))
	}
	return shared
}
