package main

import (
	"slices"

	"github.com/busd/busd/client"
)

// The wide rows look for cliffs, so they have no goals: each is a ratio to the plain flow, or to its small twin.
var wideRows = slices.Concat(scaleRows, interfaceRows, lifecycleRows, bulkRows)

// twin makes a flow of 1 KiB by some setup, shown as a ratio to the row over.
func twin(name, title, over string, s setup, changes ...func(*row)) row {
	r := row{
		name: name, title: title, workload: (*trial).flow, size: 1024, setups: map[string]setup{busd: s},
		lines: append(ratio(over, 0), line{metric: serverCPU}),
	}
	for _, change := range changes {
		change(&r)
	}
	return r
}

func large(r *row)     { r.size = 1 << 20 }
func oneByOne(r *row)  { r.workload = (*trial).callers }
func azurePort(r *row) { r.azure = true }
func adminPort(r *row) { r.admin = true }
func secured(r *row)   { r.secure = true }

// crowded is for a row with so many streams or rules that its first messages are slow.
func crowded(r *row) { r.warmUp, r.lines = 5000, append(r.lines, line{metric: peakMemory}) }

// delayed lets the sender go on while its messages wait to come due.
func delayed(r *row) { r.ahead = 64 * window }

var scaleRows = []row{
	twin("fragments-1", "1 fragment", "flow-1k", plan{}.with(client.Fragments(1)).setup()),
	twin("fragments-256", "256 fragments", "flow-1k", plan{}.with(client.Fragments(256)).setup()),
	twin("fragments-1-keyed", "1 fragment, keyed", "keyed", keyed.with(client.Fragments(1)).setup()),
	twin("fragments-256-keyed", "256 fragments, keyed", "keyed", keyed.with(client.Fragments(256)).setup()),

	twin("queues-16", "16 queues", "flow-1k", overQueues(16, 16).setup(), crowded),
	twin("queues-10k", "10,000 queues, 16 in use", "queues-16", overQueues(10_000, 16).setup(), crowded),
	twin("queues-10k-busy", "10,000 queues, 1,000 in use", "queues-16", overQueues(10_000, 1000).setup(), crowded),
	twin("receivers-50", "50 receivers", "flow-1k", plan{receivers: 50}.setup(), crowded),
	twin("receivers-5k", "5,000 receivers", "receivers-50", plan{receivers: 5000}.setup(), crowded),

	twin("properties", "50 properties", "flow-1k", withProperties(50).setup()),
	twin("sql-equal", "2,000 SQL filters of equality", "flow-1k", sqlFiltered(filters, sqlEqual).setup(), crowded),
	twin("sql-range-20", "20 SQL filters of a range", "flow-1k", sqlFiltered(20, sqlRange).setup(), crowded),
	twin("sql-range", "2,000 SQL filters of a range", "sql-range-20", sqlFiltered(filters, sqlRange).setup(), crowded),
	twin("sql-like", "2,000 SQL filters with LIKE", "flow-1k", sqlFiltered(filters, sqlLike).setup(), crowded),
	twin("session-each", "a session for each message", "flow-1k", inSessionsOf(1).setup()),
	{
		name: "behind-backlog", title: "128 B held, flow through them", workload: (*trial).flowBehindBacklog, size: 128, backlogs: 10, setups: busdAlone,
		lines: append(ratio("flow-128", 0), line{metric: serverCPU}, line{metric: peakMemory}),
	},

	twin("tls", "TLS and keys", "flow-1k", partitioned, secured),
	twin("tls-callers", "TLS and keys, 64 callers", "callers", partitioned, secured, oneByOne),
	twin("tls-1m", "TLS and keys, 1 MiB", "flow-1m", partitioned, secured, large),
}

var interfaceRows = []row{
	twin("grpc", "unary gRPC, 64 callers", "callers", inCalls(plan{}, 1, unaryGRPC)),
	twin("grpc-batches", "unary gRPC, batches of 256", "flow-1k", inCalls(plan{}, 256, unaryGRPC)),
	twin("grpc-1m", "unary gRPC, 1 MiB", "flow-1m", inCalls(plan{}, 1, unaryGRPC), large),

	twin("http", "HTTP, 64 callers", "callers", inCalls(plan{}, 1, httpMessaging), azurePort),
	twin("http-batches", "HTTP, sending batches of 256", "flow-1k", inCalls(textual, 256, httpBatches), azurePort, func(r *row) { r.size = rawTextBytes }),
	twin("http-1m", "HTTP, 1 MiB", "flow-1m", inCalls(plan{}, 1, httpMessaging), azurePort, large),

	twin("console", "the console's bridge, 64 callers sending", "callers", inCalls(plan{}, 1, consoleSends), adminPort),
	twin("console-1m", "the console's bridge, sending 1 MiB", "flow-1m", inCalls(plan{}, 1, consoleSends), adminPort, large),

	twin("azure-1m", "Azure SDK, 1 MiB", "flow-1m", plan{}.throughAzure(), azurePort, large),
	twin("azure-sessions", "Azure SDK, sessions of 64", "azure-batches", inSessionsOf(azureSessionLength).throughAzure(), azurePort, func(r *row) { r.ahead = 2 * sessionsHeld * azureSessionLength }),
	twin("azure-scheduled", "Azure SDK, scheduled messages coming due", "azure-batches", comingDue.throughAzure(), azurePort, delayed),
	twin("azure-topic", "Azure SDK, deliveries to 10 subscriptions", "azure-batches", fannedOut.throughAzure(), azurePort, func(r *row) { r.extraCopies = fanOut - 1 }),
}

var lifecycleRows = []row{
	twin("abandon", "each message abandoned 3 times", "flow-1k", abandoned.setup()),
	twin("scheduled", "scheduled messages coming due", "flow-1k", comingDue.setup(), delayed),
	twin("expiry", "messages expiring to dead letters", "flow-1k", expiring.setup(), delayed),
	twin("defer", "each message deferred, and received by number", "flow-1k", inCalls(plan{}, 256, deferring)),
	twin("dead-letter", "each message dead-lettered, and received there", "flow-1k", inCalls(plan{}, 256, deadLettering)),
	twin("receive-and-delete", "receive-and-delete", "flow-1k", inCalls(plan{}, 256, deleting)),
	twin("forward", "forwarding", "flow-1k", plan{others: 1, forwards: true}.setup()),
	twin("send-via", "send-via, 16 to a transaction", "flow-1k", inCalls(plan{others: 1}, 16, sendingVia)),
	twin("session-state", "session state read and set for each message", "callers", stateful.setup()),
}

var bulkRows = []row{
	bulkRow("peek", "messages peeked", readAll(peekParked("", client.StateActive))),
	bulkRow("azure-peek", "messages peeked by Azure's SDK", readAll(peekThroughAzure), azurePort),
	bulkRow("console-find", "messages listed by the console's bridge", readAll(findThroughConsole)),
	bulkRow("purge", "messages purged", purge),
	bulkRow("export-import", "messages through a file", exportAndImport, shows(exportRate, importRate)),
	bulkRow("backup-restore", "messages through a backup", backUpAndRestore, shows(backupRate, restoreRate)),
}
