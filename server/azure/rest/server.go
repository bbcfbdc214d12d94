package rest

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/busd/busd/access"
	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
	"github.com/busd/busd/budget"
	"github.com/busd/busd/gate"
	"github.com/busd/busd/server/azure/port"
)

const (
	// maxHeaderBytes has room for a message's properties, and for tokens.
	maxHeaderBytes = api.MaxHeaderBytes + 4*api.MaxTokenBytes
	headerTime     = 10 * time.Second
	// transferTime is how long a body may take, in either direction.
	transferTime = 2 * time.Minute
	// drainTime is how long requests get to finish once the server is stopping.
	drainTime = 5 * time.Second
)

var errStopping = api.ErrUnavailable.Withf("the broker is shutting down")

// Options are all needed.
type Options struct {
	Broker *broker.Broker
	Guard  *access.Guard
	Clock  clockwork.Clock
	Logger *slog.Logger
	// Ready is what /health answers.
	Ready func() bool
	// Screen keeps web pages out.
	Screen func(http.Handler) http.Handler
	// AMQP serves a connection that has been upgraded to WebSocket, and closes it.
	AMQP func(gate.Stranger)
}

// A Server serves one broker over HTTP.
type Server struct {
	Options
	started time.Time
	http    *http.Server
	handed  *gate.Handover
	drain   context.CancelCauseFunc
}

type connKey struct{}

// New returns a server that takes connections until Stop.
func New(opts Options) *Server {
	serving, drain := context.WithCancelCause(context.Background())
	s := &Server{Options: opts, started: opts.Clock.Now(), handed: gate.NewHandover(), drain: drain}
	s.http = &http.Server{
		Handler: http.HandlerFunc(s.handle), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTime, ReadTimeout: transferTime, IdleTimeout: transferTime,
		WriteTimeout: maxWaitSeconds*time.Second + transferTime,
		ErrorLog:     slog.NewLogLogger(opts.Logger.Handler(), slog.LevelError),
		BaseContext:  func(net.Listener) context.Context { return serving },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateIdle {
				conn.(*recordingConn).restart()
			}
		},
	}
	go func() { _ = s.http.Serve(s.handed) }() // it ends only by being stopped
	return s
}

// ServeConn takes over a connection.
func (s *Server) ServeConn(conn *port.Conn) {
	s.handed.Give(&recordingConn{Conn: conn, memory: s.Broker.Memory().Connections.Claim()})
}

// Stop answers the requests already taken, and closes the connections but for those that carry AMQP.
func (s *Server) Stop() {
	s.drain(errStopping)
	_ = s.handed.Close()
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	_ = s.http.Shutdown(ctx)
	_ = s.http.Close()
}

// A call is one request.
type call struct {
	*Server
	*http.Request
	w    http.ResponseWriter
	conn *recordingConn
	// head is the request's line and headers, as they were sent.
	head  []byte
	path  string
	query url.Values
	grant *access.Grant
	// revealed is whether the reply has the secret of a key.
	revealed bool
	// in holds the memory for its body, and out that for its reply's.
	in, out *budget.Hold

	// The parts of the path. An item is a rule or a lock token, and an address is an entity with its subqueue.
	entity, item, address string
	subqueue              api.Subqueue
	messages              bool
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	conn := r.Context().Value(connKey{}).(*recordingConn)
	c := &call{Server: s, Request: r, w: w, conn: conn, head: conn.take(), path: strings.Trim(r.URL.Path, "/"), query: r.URL.Query()}
	if !conn.Trusted() {
		w.Header().Set("Connection", "close") // or the gate would, perhaps in the middle of a later request
	}
	// A message's body is its sender's, and must never run as a page.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "sandbox")
	if c.isWebSocket() && s.Guard.Required() {
		c.serve() // a page that has a key is a client like any other
		return
	}
	s.Screen(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { c.serve() })).ServeHTTP(w, r)
}

func (c *call) serve() {
	switch {
	case c.path == "health" && !c.isAdmin() && (c.Method == http.MethodGet || c.Method == http.MethodHead):
		c.health()
	case !c.conn.Private():
		replyError(c.w, errClear)
	case c.isWebSocket():
		c.upgrade()
	default:
		if err := c.operate(); err != nil {
			replyError(c.w, err)
		}
	}
}

func (c *call) operate() error {
	op, err := c.route()
	if err != nil {
		return err
	}
	defer c.holdMemory()()
	if err = c.authorize(op.right); err == nil {
		err = op.run(c)
	}
	if op.audit != "" && c.grant != nil {
		c.audit(op.audit, err)
	} else if c.revealed {
		c.audit("ShowKeys", err)
	}
	if c.messages && errors.Is(err, api.ErrNotFound) {
		return refusal{http.StatusGone, err.Error()} // since 404 means that a lock is lost
	}
	return err
}

func (c *call) health() {
	status, body := http.StatusOK, `{"status":"healthy","message":"busd is ready"}`
	if !c.Ready() {
		status, body = http.StatusServiceUnavailable, `{"status":"unhealthy","message":"busd cannot take sends"}`
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_, _ = c.w.Write([]byte(body + "\n"))
}
