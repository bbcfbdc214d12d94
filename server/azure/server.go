package azure

import (
	"context"
	"log/slog"
	"sync"

	"github.com/jonboulle/clockwork"

	"github.com/busd/busd/access"
	"github.com/busd/busd/amqp"
	"github.com/busd/busd/broker"
	"github.com/busd/busd/gate"
)

// Options describe a server. All must be set.
type Options struct {
	Broker *broker.Broker
	Guard  *access.Guard
	// Clock times authentication, transactions and the wait for a session.
	Clock  clockwork.Clock
	Logger *slog.Logger
}

// A Server serves one broker over AMQP.
type Server struct {
	Options
	running context.Context
	stop    context.CancelFunc

	// mu keeps a connection from being counted after Stop has begun to wait.
	mu      sync.Mutex
	serving sync.WaitGroup
}

// New returns a server that has no connections yet.
func New(options Options) *Server {
	s := &Server{Options: options}
	s.running, s.stop = context.WithCancel(context.Background())
	return s
}

var errStopping = amqp.Errorf(amqp.ConnectionForced, "the broker is shutting down")

// ServeConn serves a connection, from which nothing has been read, until it closes.
func (s *Server) ServeConn(socket gate.Stranger) {
	if !s.enter() {
		_ = socket.Close()
		return
	}
	defer s.serving.Done()
	c := newConnection(s, socket)
	defer context.AfterFunc(s.running, func() { c.Close(errStopping) })()
	c.serve()
}

func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running.Err() == nil {
		s.serving.Add(1)
	}
	return s.running.Err() == nil
}

// Stop answers the sends and settlements already taken, and closes the connections.
func (s *Server) Stop() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.serving.Wait()
}
