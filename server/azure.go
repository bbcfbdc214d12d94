package server

import (
	"net"
	"net/http"
	"time"

	"github.com/jonboulle/clockwork"
	"golang.org/x/time/rate"

	"github.com/busd/busd/gate"
	"github.com/busd/busd/server/azure"
	"github.com/busd/busd/server/azure/port"
	"github.com/busd/busd/server/azure/rest"
)

// An azurePort is a listener for Azure's SDKs.
type azurePort struct {
	net.Listener
	address string
}

func (n *Node) listenAzure(c Config) error {
	for _, address := range c.Azure {
		l, bound, err := n.listen(address)
		if err != nil {
			return err
		}
		n.azure = append(n.azure, azurePort{l, bound})
	}
	return nil
}

func (n *Node) serveAzure(c Config, s *security) {
	if len(n.azure) == 0 {
		return
	}
	clock := c.Clock
	if clock == nil {
		clock = clockwork.NewRealClock()
	}
	amqp := azure.New(azure.Options{Broker: n.broker, Guard: s.guard, Clock: clock, Logger: c.Logger})
	n.onClose(amqp.Stop)
	web := rest.New(rest.Options{
		Broker: n.broker, Guard: s.guard, Clock: clock, Logger: c.Logger, Ready: n.ready, AMQP: amqp.ServeConn,
		Screen: func(next http.Handler) http.Handler { return screen(s.guard, next) },
	})
	n.onClose(web.Stop)

	complaints := rate.Sometimes{First: 5, Interval: 10 * time.Second}
	front := port.Port{HTTP: web.ServeConn, AMQP: func(conn *port.Conn) {
		if conn.Private() {
			amqp.ServeConn(conn)
			return
		}
		_ = conn.Close() // before it sends a credential
		complaints.Do(func() {
			c.Logger.Warn("refused AMQP without TLS from another machine; drop UseDevelopmentEmulator, or see --allow-plaintext", "from", conn.RemoteAddr())
		})
	}}
	// Most admin clients use TLS even on loopback, and a health probe from elsewhere does not.
	options := gate.Options{TLS: s.certificates.config("http/1.1"), AllowPlaintext: c.AllowPlaintext, Probes: true, Logger: c.Logger}
	options.TLS.NextProtos = nil // or an AMQP client that names its protocol would be refused
	for _, l := range n.azure {
		n.cleanups = append(n.cleanups, l.Close)
		go front.Serve(gate.Listen(l, options))
	}
}

// AzureAddrs are the addresses at which the node serves Azure's SDKs, in the order of [Config.Azure].
func (n *Node) AzureAddrs() (addresses []string) {
	for _, l := range n.azure {
		addresses = append(addresses, l.address)
	}
	return addresses
}

// Keyless reports whether the node asks for no credentials.
func (n *Node) Keyless() bool { return !n.security.guard.Required() }

// AuthorityFile is the certificate that clients must trust, or "" if the node issues none.
func (n *Node) AuthorityFile() string {
	if n.security.certificates == nil {
		return ""
	}
	return n.security.certificates.authorityPath
}
