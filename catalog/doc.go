// Package catalog holds the entities with their settings and placement, the access
// keys and the cluster's layout, as the state of a small store of its own, of which
// every node has a replica. It is not public API.
//
// Files:
//
//	the state              catalog.go restore.go
//	what an entity may be  name.go settings.go rules.go problems.go
//	access keys            key*.go
//	fragments on stores    placement.go balance.go
package catalog
