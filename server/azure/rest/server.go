package rest

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/jonboulle/clockwork"

	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
)

const (
	// maxHeaderBytes has room for a message's properties, and for tokens.
	maxHeaderBytes = api.MaxHeaderBytes + 4*api.MaxTokenBytes
	headerTime     = 10 * time.Second
	// transferTime is how long a body may take, in either direction.
	transferTime = 2 * time.Minute
	// drainTime is how long requests get to finish once the server is stopping.
	drainTime = 5 * time.Second

	webSocketPath = "$servicebus/websocket"
)

var errStopping = api.ErrUnavailable.Withf("the broker is shutting down")

// Options are all needed.
type Options struct {
	Broker *broker.Broker
	Clock  clockwork.Clock
	Logger *slog.Logger
	// Ready is what /health answers.
	Ready func() bool
	// Guard keeps web pages out.
	Guard func(http.Handler) http.Handler
	// AMQP serves a connection that has been upgraded to WebSocket, and closes it.
	AMQP func(_ net.Conn, secure bool)
}

// A Server serves one broker over HTTP.
type Server struct {
	Options
	started time.Time
	http    *http.Server
	handed  *handover
	drain   context.CancelCauseFunc
}

type connKey struct{}

// New returns a server that takes connections until Stop.
func New(opts Options) *Server {
	serving, drain := context.WithCancelCause(context.Background())
	s := &Server{Options: opts, started: opts.Clock.Now(), handed: newHandover(), drain: drain}
	s.http = &http.Server{
		Handler: opts.Guard(http.HandlerFunc(s.handle)), MaxHeaderBytes: maxHeaderBytes,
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

// ServeConn takes over a connection that is past TLS, if it is secure.
func (s *Server) ServeConn(conn net.Conn, secure bool) {
	s.handed.give(&recordingConn{Conn: conn, secure: secure})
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
	w      http.ResponseWriter
	secure bool
	// head is the request's line and headers, as they were sent.
	head  []byte
	path  string
	query url.Values

	// The parts of the path. An item is a rule or a lock token, and an address is an entity with its subqueue.
	entity, item, address string
	subqueue              api.Subqueue
	messages              bool
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	conn := r.Context().Value(connKey{}).(*recordingConn)
	c := &call{Server: s, Request: r, w: w, secure: conn.secure, head: conn.take(), path: strings.Trim(r.URL.Path, "/"), query: r.URL.Query()}
	// A message's body is its sender's, and must never run as a page.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "sandbox")
	var err error
	switch {
	case c.path == "health" && !c.isAdmin() && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		c.health()
	case strings.EqualFold(c.path, webSocketPath):
		err = c.upgrade()
	default:
		err = c.operate()
	}
	if err != nil {
		replyError(w, err)
	}
}

func (c *call) operate() error {
	op, err := c.route()
	if err != nil {
		return err
	}
	if err := c.checkKeyless(); err != nil {
		return err
	}
	err = op.run(c)
	if c.messages && api.ErrNotFound.Is(err) {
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

// upgrade leaves credentials to AMQP.
func (c *call) upgrade() error {
	if err := c.checkKeyless(); err != nil {
		return err
	}
	// The origin has been checked, where there are no keys to keep a page out.
	socket, err := websocket.Accept(c.w, c.Request, &websocket.AcceptOptions{Subprotocols: []string{"AMQPWSB10", "amqp"}, InsecureSkipVerify: true})
	if err == nil { // else it has answered
		c.AMQP(websocket.NetConn(context.Background(), socket, websocket.MessageBinary), c.secure)
	}
	return nil
}
