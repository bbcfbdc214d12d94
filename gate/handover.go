package gate

import (
	"errors"
	"net"
	"sync"
	"time"
)

// acceptPause follows a failure to accept, which is most likely for want of descriptors.
const acceptPause = 50 * time.Millisecond

// Serve gives each connection to take, which must not wait, until the listener is closed.
func Serve(l net.Listener, take func(net.Conn)) {
	for {
		switch conn, err := l.Accept(); {
		case err == nil:
			take(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(acceptPause)
		}
	}
}

// A Handover is a listener whose connections were accepted elsewhere, for a server that shares its port.
type Handover struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// NewHandover returns one that is open.
func NewHandover() *Handover {
	return &Handover{conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Give waits until the connection is accepted. If the handover is closed first, so is the connection.
func (h *Handover) Give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.closed:
		_ = conn.Close()
	}
}

// Accept implements [net.Listener].
func (h *Handover) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

// Close implements [net.Listener].
func (h *Handover) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

// Addr implements [net.Listener].
func (h *Handover) Addr() net.Addr { return &net.TCPAddr{} }
