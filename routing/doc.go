// Package routing says which fragment a message goes to, as a pure function of the
// message and its entity's stored routing. It is not public API.
//
// [Plan] turns settings into a routing, a [Table] applies one, and a [Change]
// says which keys move between two. docs/partitioning.md has the rules.
//
// Files:
//
//	making a routing  plan*.go receiving.go group.go
//	applying it       table.go pool.go slots.go partitioner.go region.go explain.go
//	changing it       change.go
package routing
