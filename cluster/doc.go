// Package cluster makes nodes into one broker. It knows nothing of messages, and
// is not public API. A node without peers is a cluster of one.
//
// The catalog holds the layout: the nodes, and where each store's replicas belong.
// Every node watches every other, and so has a survey of how things stand. Three
// parties close the gap between the two, each by a pure function of the survey:
//
//   - The catalog's leader changes the layout (placement.go).
//   - A store's leader changes its members (tend.go), and hands over to another (succession.go).
//   - Each node makes, rebuilds and erases its own replicas (keep.go).
//
// A [Group] routes requests to a store's leader, and holds them through an election.
//
// Files:
//
//	the node             cluster.go ready.go join.go
//	links                link.go port.go peer.go
//	the way to a leader  group.go office.go
//	the layout           layout.go region.go steward.go placement.go
//	closing the gap      survey.go tend.go succession.go keep.go
//	for operators        describe.go recover.go
//
// Lock order: Cluster.stewarding, Cluster.adopting, Cluster.mu. Under mu a keeper is only asked for its status.
package cluster
