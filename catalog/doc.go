// Package catalog holds the entities with their settings and placement, the access
// keys and the cluster's layout, as the state of a small store of its own, of which
// every node has a replica. It is not public API.
package catalog
