package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/busd/busd/access"
	"github.com/busd/busd/api"
	"github.com/busd/busd/gate"
)

func (n *Node) newHTTPServer(metrics prometheus.Gatherer, console http.Handler, guard *access.Guard) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !n.ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
	mux.Handle("GET /metrics", needing(guard, access.Monitor, promhttp.HandlerFor(metrics, promhttp.HandlerOpts{})))
	mux.Handle("/", console)
	return &http.Server{
		Handler: screen(guard, mux), MaxHeaderBytes: 32 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
}

type connKey struct{}

// gatedConn is nil on a node that has no gate.
func gatedConn(r *http.Request) *gate.Conn {
	conn, _ := r.Context().Value(connKey{}).(*gate.Conn)
	return conn
}

// screen keeps web pages out: those that ask across origins and, where no
// credential would stop them, those whose own name has been pointed at this machine.
func screen(guard *access.Guard, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn := gatedConn(r); conn != nil && !conn.Trusted() {
			w.Header().Set("Connection", "close") // or the gate would, perhaps in the middle of a later probe
		}
		host := (&url.URL{Host: r.Host}).Hostname()
		switch origin := r.Header.Get("Origin"); {
		case !guard.Required() && !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback():
			http.Error(w, "the Host header must be localhost or a loopback address", http.StatusForbidden)
		case origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host:
			http.Error(w, "requests from another origin are refused", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// needing serves the requests that have a right on the namespace. They show a token
// or, since Prometheus cannot sign one, a key's name and secret by basic authentication.
func needing(guard *access.Guard, right api.Right, next http.Handler) http.Handler {
	return private(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		grant, err := guard.AuthenticateRequest(r, access.Namespace)
		if err == nil {
			err = grant.Check(access.Namespace, right)
		}
		switch {
		case err == nil:
			trust(w, r)
			next.ServeHTTP(w, r)
		case errors.Is(err, api.ErrUnauthenticated):
			w.Header().Set("WWW-Authenticate", `Basic realm="busd"`)
			http.Error(w, err.Error(), http.StatusUnauthorized)
		case errors.Is(err, api.ErrPermissionDenied):
			http.Error(w, err.Error(), http.StatusForbidden)
		default:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}))
}

// private serves only the connections that a credential may cross.
func private(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn := gatedConn(r); conn != nil && !conn.Private() {
			// With no challenge, so that a browser is not led to send a secret in clear.
			http.Error(w, "this needs a credential, and so https", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// trust lifts the gate's limits from a connection that has shown a credential.
func trust(w http.ResponseWriter, r *http.Request) {
	if conn := gatedConn(r); conn != nil {
		conn.Trust()
		w.Header().Del("Connection")
	}
}
