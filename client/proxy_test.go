package client_test

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// A proxy stands between a client and a node, as a network that can fail.
type proxy struct {
	listener net.Listener
	// While deaf, the node's replies are swallowed. Only a cut ends that, since the connection is spoilt.
	deaf    atomic.Bool
	running sync.WaitGroup

	mu     sync.Mutex
	target string // empty while connections are refused
	conns  []net.Conn
}

func newProxy(t *testing.T) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &proxy{listener: listener}
	p.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			p.connect(conn)
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.sever()
		p.running.Wait()
	})
	return p
}

func (p *proxy) addr() string { return p.listener.Addr().String() }

// point sets where new connections lead.
func (p *proxy) point(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// cut breaks every connection.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = nil
	p.deaf.Store(false)
}

// sever breaks every connection, and refuses new ones.
func (p *proxy) sever() {
	p.point("")
	p.cut()
}

func (p *proxy) connect(front net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.target == "" {
		_ = front.Close()
		return
	}
	back, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = front.Close()
		return
	}
	p.conns = append(p.conns, front, back)
	p.running.Go(func() { relay(back, front, new(atomic.Bool)) })
	p.running.Go(func() { relay(front, back, &p.deaf) })
}

func relay(to, from net.Conn, swallow *atomic.Bool) {
	defer func() { _ = to.Close() }()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err == nil && !swallow.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}
