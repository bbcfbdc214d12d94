package gate

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A Stranger is a [Conn], or a connection that runs over one.
type Stranger interface {
	net.Conn
	Trust()
}

// A Conn is a stranger until [Conn.Trust] is called. It reads and writes clear
// text, whether or not the client uses TLS.
type Conn struct {
	net.Conn
	listener *listener
	source   netip.Prefix
	local    bool
	arrived  time.Time
	timeout  *time.Timer

	trusted atomic.Bool
	// settled is closed when the connection is trusted or closed.
	settled chan struct{}
	// stream gives what to read and write through, after any handshake.
	stream func() (net.Conn, error)
}

func newConn(l *listener, raw net.Conn) *Conn {
	address := raw.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	c := &Conn{
		Conn: raw, listener: l, source: sourceOf(address), local: address.IsLoopback(), arrived: time.Now(), settled: make(chan struct{}),
	}
	c.stream = sync.OnceValues(c.negotiate)
	return c
}

// Trust lifts the limits on a connection that has shown a credential.
func (c *Conn) Trust() {
	if !c.trusted.Swap(true) {
		c.settle()
	}
}

// Trusted reports whether Trust has been called.
func (c *Conn) Trusted() bool { return c.trusted.Load() }

func (c *Conn) settle() (wasStranger bool) {
	if wasStranger = c.listener.forget(c); wasStranger {
		close(c.settled)
	}
	return wasStranger
}

// dismiss closes the connection if it is still a stranger.
func (c *Conn) dismiss() {
	if c.settle() {
		_ = c.Conn.Close() // its server finds out by reading
	}
}

// Close never waits for the client, and so sends no TLS alert.
func (c *Conn) Close() error {
	c.settle()
	return c.Conn.Close()
}

// Handshake waits for the client to begin, and refuses one that may not connect
// as it does. The first Read or Write calls it.
func (c *Conn) Handshake() error {
	_, err := c.stream()
	return err
}

// CloseWrite lets a refusal reach a client who is still sending. Like Close, it sends no TLS alert.
func (c *Conn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

// Private reports whether a credential may cross this connection.
func (c *Conn) Private() bool { return c.Encrypted() || c.local || c.listener.AllowPlaintext }

// Encrypted reports whether the client uses TLS.
func (c *Conn) Encrypted() bool {
	stream, _ := c.stream()
	_, encrypted := stream.(*tls.Conn)
	return encrypted
}

func (c *Conn) Read(p []byte) (int, error) {
	stream, err := c.stream()
	if err != nil {
		return 0, err
	}
	return stream.Read(p)
}

func (c *Conn) Write(p []byte) (int, error) {
	stream, err := c.stream()
	if err != nil {
		return 0, err
	}
	return stream.Write(p)
}

// tlsHandshake is the first byte that a TLS client sends.
const tlsHandshake = 0x16

var (
	errPlaintext = errors.New("it is from another machine, and does not use TLS")
	errNoTLS     = errors.New("it uses TLS, which this node does not serve")
	errTooMuch   = fmt.Errorf("it sent %d KiB and no valid credential", MaxStrangerBytes>>10)
)

func (c *Conn) negotiate() (net.Conn, error) {
	wire := &metered{Conn: c.Conn, owner: c, left: MaxStrangerBytes - 1, first: make([]byte, 1)}
	if _, err := io.ReadFull(c.Conn, wire.first); err != nil {
		return nil, err
	}
	switch l := c.listener; {
	case wire.first[0] != tlsHandshake && !c.local && !l.AllowPlaintext && !l.Probes:
		return nil, c.complain(errPlaintext)
	case wire.first[0] != tlsHandshake:
		return wire, nil
	case l.TLS == nil:
		return nil, errNoTLS // no complaint: the SDK tries TLS first
	}
	secured := tls.Server(wire, c.listener.TLS)
	switch err := secured.Handshake(); {
	case err == nil:
		return secured, nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return nil, err // no complaint: a short-lived client leaves while it still dials other nodes
	default:
		return nil, c.complain(err)
	}
}

// complain logs what the client cannot be told.
func (c *Conn) complain(cause error) error {
	c.listener.complaints.Do(func() { c.listener.Logger.Warn("refused a connection", "from", c.RemoteAddr(), "cause", cause) })
	return cause
}

// metered reads from the socket, and stops a stranger at its limit.
type metered struct {
	net.Conn
	owner *Conn
	// first has been read already.
	first []byte
	left  int
}

// lastWords is how long a stranger at its limit has left: to read why it was
// refused, or to be trusted for what it has sent.
const lastWords = time.Second

func (m *metered) Read(p []byte) (int, error) {
	if len(m.first) > 0 {
		n := copy(p, m.first)
		m.first = m.first[n:]
		return n, nil
	}
	if m.left == 0 && !m.owner.Trusted() {
		select {
		case <-m.owner.settled:
		case <-time.After(lastWords):
		}
	}
	switch {
	case m.owner.Trusted():
		return m.Conn.Read(p)
	case m.left == 0:
		m.owner.dismiss()
		return 0, m.owner.complain(errTooMuch)
	}
	n, err := m.Conn.Read(p[:min(len(p), m.left)])
	m.left -= n
	return n, err
}
