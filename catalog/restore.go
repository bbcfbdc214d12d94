package catalog

import (
	pb "github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/store"
)

// TakeLayout removes the layout from a catalog that comes from a backup, so that
// the node founds a cluster of its own, and returns it.
func TakeLayout(m *store.Mender) *pb.Layout {
	layout := &pb.Layout{}
	m.Get(key(layoutKind, 0), layout)
	m.Delete(key(layoutKind, 0))
	return layout
}
