// Package topology reads and writes files that describe queues, topics,
// subscriptions and rules, and brings a broker in line with one.
//
// [Read] gives a [File], [File.Plan] checks it and finds what differs, and
// [Plan.Apply] makes the changes. [Export] is the reverse. The package serves busd
// and busctl, and is not public API.
//
// Files:
//
//	reading              file.go yaml.go json.go emulator.go problems.go
//	settings, both ways  settings.go keys.go value.go
//	planning             check.go plan.go partitions.go
//	acting               apply.go export.go
package topology
