// Package client is the Go SDK of busd.
//
//	c, err := client.New("localhost:7420")
//	result, err := c.Sender("orders").Send(ctx, &client.Message{PartitionKey: "cust-9", Body: body})
//	err = c.Process(ctx, "orders", handle, client.Concurrency(32))
//
// Everything here is safe for concurrent use, and the simple call is the fast
// one: concurrent sends and settlements share frames, and so share fsyncs.
//
// Calls ride out a restart of the broker. Every error is or holds an [*Error],
// which says whether to try again and whether the outcome is unknown.
package client

// Files:
//
//	connecting           client.go dial.go tokens.go nodes.go discovery.go layout.go retry.go errors.go
//	frames on streams    pipeline*.go lanes.go shared.go
//	sending              message.go send*.go partitioner.go transaction.go
//	receiving            source.go receiver.go received.go stream.go prefetch.go locks.go choice.go options.go
//	settling             outcome.go settle.go
//	handlers             process*.go crew.go group.go assignment.go trace.go
//	sessions             accept.go session*.go
//	looking and fixing   peek.go find.go fix.go redrive.go import.go watch.go
//	administration       admin.go settings.go rules.go keys.go strategy.go resize.go moves.go regions.go cluster.go backup.go version.go
