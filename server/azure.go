package server

import (
	"crypto/tls"
	"net"
	"net/http"

	"github.com/jonboulle/clockwork"

	"github.com/busd/busd/server/azure/port"
	"github.com/busd/busd/server/azure/rest"
)

// listenAzure binds the ports for Azure's SDKs.
func (n *Node) listenAzure(c Config) error {
	for _, address := range c.Azure {
		l, _, err := n.listen(address)
		if err != nil {
			return err
		}
		n.azure = append(n.azure, l)
	}
	return nil
}

func (n *Node) serveAzure(c Config, s *security) {
	if len(n.azure) == 0 {
		return
	}
	amqp := func(conn net.Conn, _ bool) { _ = conn.Close() }
	clock := c.Clock
	if clock == nil {
		clock = clockwork.NewRealClock()
	}
	web := rest.New(rest.Options{Broker: n.broker, Clock: clock, Logger: c.Logger, Ready: n.ready, Guard: s.keylessOnly, AMQP: amqp})
	n.onClose(web.Stop)
	for _, l := range n.azure {
		n.cleanups = append(n.cleanups, l.Close)
		go port.Port{TLS: &tls.Config{}, AMQP: amqp, HTTP: web.ServeConn}.Serve(l)
	}
}

// keylessOnly closes a front door that checks no tokens, once authentication is on.
func (s *security) keylessOnly(next http.Handler) http.Handler {
	return screen(s.guard, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.guard.Required() {
			http.Error(w, "this port serves only a node without authentication", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}))
}

// AzureAddrs are the addresses at which the node serves Azure's SDKs, in the order of [Config.Azure].
func (n *Node) AzureAddrs() (addresses []string) {
	for _, l := range n.azure {
		addresses = append(addresses, l.Addr().String())
	}
	return addresses
}
