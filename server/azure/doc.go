// Package azure serves a broker over AMQP 1.0, in the dialect of Azure Service Bus
// that its SDKs speak. It only translates: every delivery rule is the broker's.
//
// A link's address picks what serves it:
//
//	$cbs                  tokens (auth.go)
//	ENTITY/$management    requests and replies (management*.go)
//	ENTITY                sends (send.go), or deliveries and settlements (receive.go, settle.go)
//	a coordinator         transactions (transaction.go)
//
// Under those lie:
//
//	connections  server.go connection.go address.go memory.go limits.go errors.go
//	links        pipeline.go request.go session.go coordinator.go
//	messages     message_in.go message_out.go value.go go_values.go
//
// A connection's reader converts what arrives and queues it in the link's pipeline,
// which gives the broker all that has gathered in one call. Work that is part of a
// transaction is recorded by the reader itself, so that no commit can overtake it.
//
// Package port shares a listener between this and HTTP, which package rest serves.
package azure
