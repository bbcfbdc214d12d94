// Package broker serves whole entities: it routes sends to fragments, fails them
// over, draws receives from every fragment, and keeps the fragments in line with
// the catalog. Every front door translates to and from it. It is not public API.
//
// Every error that it returns is an [*api.Error].
//
// Each call has two halves. The node that is asked checks and routes it. The host,
// which is the node that leads the fragment's store or the catalog, carries it out,
// and is called in the same way whether it is this node or another.
//
// Files:
//
//	the node             broker.go stores.go cluster.go connections.go memory.go tidy.go
//	calling a host       host.go each_fragment.go; writes go by writer.go, and to another node by uplink*.go
//	entities             entity.go version.go status.go quota.go names.go describe.go idle.go
//	the catalog          admin.go keys.go follow.go reconcile.go steward.go forget.go
//	sending              send*.go part.go route.go validate.go layout.go precheck.go
//	resending            relay.go whole.go resend.go reroute.go
//	receiving            receive.go draw.go take.go loan.go hub.go news.go choice.go numbered.go
//	settling             settle.go renew.go
//	sessions and groups  session*.go held.go group.go
//	transactions         transact*.go opentxn.go transfer.go
//	looking and fixing   peek*.go search.go fix.go purge.go redrive.go import.go
//	partitioning         strategy.go region.go partition_group*.go route_trial.go resize*.go move*.go
//	figures              count.go stats.go readings.go traffic.go hotkeys.go holders.go metrics*.go
//	backups              backup*.go crossing.go
//
// Lock order: Broker.admin, Broker.mu. Messages flow without
// the first, and so without the catalog. Fragments announce with their mutex
// held, so no fragment is called under Broker.mu.
package broker
