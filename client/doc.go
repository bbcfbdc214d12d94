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
