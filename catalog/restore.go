package catalog

import (
	pb "github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/store"
)

// TakeLayout removes the layout from a catalog that comes from a backup, so that the node
// founds a cluster of its own, and returns it. Stores keep their regions, so the node is in them all.
func TakeLayout(m *store.Mender, node string) *pb.Layout {
	layout := &pb.Layout{}
	m.Get(key(layoutKind, 0), layout)
	m.Delete(key(layoutKind, 0))
	if regions := layout.Regions(); len(regions) > 0 {
		here := []string{node}
		lone := &pb.Layout{Cluster: node, Nodes: []*pb.Node{{Id: node, Regions: regions}}, Catalog: &pb.Placement{Nodes: here}}
		for _, place := range layout.Stores {
			lone.Stores = append(lone.Stores, &pb.Placement{Nodes: here, Region: place.Region})
		}
		m.Put(key(layoutKind, 0), lone)
	}
	return layout
}
