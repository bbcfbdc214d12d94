// Package amqp is the listening end of OASIS AMQP 1.0: the type system, messages,
// SASL, and the connection, session and link state machines.
//
// A [Value] is kept as its encoding, checked once by [Cut] and read in place, so
// what a user sent can be passed on byte for byte. An [Encoder] writes values.
//
// A [Conn] serves one peer. It reads on one goroutine and writes on another, and
// gives each link that the peer attaches to [Handler.ServeLink] on a goroutine of
// its own. Links are not resumed, and this end never begins a session or a link.
//
// Files:
//
//	types               syntax.go value.go encoder.go composite.go
//	what they make up   message.go terminus.go state.go error.go
//	connections         handshake.go conn.go frame.go output.go memory.go
//	sessions and links  session.go link.go incoming.go delivery.go outgoing.go
package amqp
