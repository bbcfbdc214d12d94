// Package port serves AMQP and HTTP on one port. The client speaks first in both, so
// its first bytes tell them apart. TLS, and the bounds on strangers, are the gate's work.
package port

import (
	"context"
	"io"
	"net"

	"github.com/busd/busd/gate"
)

const amqpMagic = "AMQP"

// A Port hands each connection, with nothing consumed, to the function for its protocol.
// That must close it, and must trust it once it has shown a credential.
type Port struct {
	AMQP, HTTP func(*Conn)
}

// Serve takes connections from a gate until that is closed. It then closes those that have yet to say what they speak.
func (p Port) Serve(gated net.Listener) {
	listening, stop := context.WithCancel(context.Background())
	defer stop()
	gate.Serve(gated, func(conn net.Conn) { go p.serve(listening, &Conn{conn.(*gate.Conn), make([]byte, len(amqpMagic))}) })
}

func (p Port) serve(listening context.Context, conn *Conn) {
	keep := context.AfterFunc(listening, func() { _ = conn.Close() })
	switch _, err := io.ReadFull(conn.Conn, conn.unread); {
	case !keep() || err != nil:
		_ = conn.Close()
	case string(conn.unread) == amqpMagic:
		p.AMQP(conn)
	default:
		p.HTTP(conn)
	}
}

// A Conn gives its first bytes again.
type Conn struct {
	*gate.Conn
	unread []byte
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
