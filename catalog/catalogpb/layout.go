// Package catalogpb has the catalog's records, as they are stored. It is not public API.
package catalogpb

import "slices"

// In reports whether a node may have a replica of a region's stores. Any may have those of no region.
func (n *Node) In(region string) bool { return region == "" || slices.Contains(n.GetRegions(), region) }

// Regions lists those that have stores, in order.
func (l *Layout) Regions() (regions []string) {
	for _, place := range l.GetStores() {
		if place.Region != "" {
			regions = append(regions, place.Region)
		}
	}
	slices.Sort(regions)
	return slices.Compact(regions)
}
