// Package port serves AMQP and HTTP, each in TLS or plain, on one port. The client
// speaks first in all three, so its first bytes tell them apart.
package port

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"
)

const (
	// greetingTime bounds the wait for a client's first bytes, with its TLS handshake.
	greetingTime = 10 * time.Second
	acceptPause  = 50 * time.Millisecond

	tlsHandshake = 0x16
	amqpMagic    = "AMQP"
)

// A Port hands each connection, with nothing consumed, to the function for its protocol, which must close it.
type Port struct {
	TLS        *tls.Config
	AMQP, HTTP func(_ net.Conn, secure bool)
}

// Serve takes connections until l is closed. It then closes those that have yet to say what they speak.
func (p Port) Serve(l net.Listener) {
	listening, stop := context.WithCancel(context.Background())
	defer stop()
	for {
		switch conn, err := l.Accept(); {
		case err == nil:
			go p.serve(listening, conn)
		case errors.Is(err, net.ErrClosed):
			return
		default: // most likely out of files
			time.Sleep(acceptPause)
		}
	}
}

func (p Port) serve(listening context.Context, raw net.Conn) {
	ctx, cancel := context.WithTimeout(listening, greetingTime)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn, err := greet(raw)
	secure := err == nil && conn.unread[0] == tlsHandshake
	if secure {
		conn, err = greet(tls.Server(conn, p.TLS))
	}
	switch {
	case !keep() || err != nil:
		_ = raw.Close()
	case string(conn.unread) == amqpMagic:
		p.AMQP(conn, secure)
	default:
		p.HTTP(conn, secure)
	}
}

// A greeted connection gives its first bytes again.
type greeted struct {
	net.Conn
	unread []byte
}

func greet(conn net.Conn) (*greeted, error) {
	g := &greeted{conn, make([]byte, len(amqpMagic))}
	_, err := io.ReadFull(conn, g.unread)
	return g, err
}

func (g *greeted) Read(p []byte) (int, error) {
	if len(g.unread) == 0 {
		return g.Conn.Read(p)
	}
	n := copy(p, g.unread)
	g.unread = g.unread[n:]
	return n, nil
}

func (g *greeted) CloseWrite() error { return CloseWrite(g.Conn) }

// CloseWrite closes the sending side of a connection, if that kind has sides.
func CloseWrite(conn net.Conn) error {
	if sided, ok := conn.(interface{ CloseWrite() error }); ok {
		return sided.CloseWrite()
	}
	return nil
}
