package server

import (
	"crypto/tls"
	"net"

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

func (n *Node) serveAzure(c Config) {
	if len(n.azure) == 0 {
		return
	}
	amqp := func(conn net.Conn, _ bool) { _ = conn.Close() }
	clock := c.Clock
	if clock == nil {
		clock = clockwork.NewRealClock()
	}
	web := rest.New(rest.Options{Broker: n.broker, Clock: clock, Logger: c.Logger, Ready: n.ready, Guard: localOnly, AMQP: amqp})
	n.onClose(web.Stop)
	for _, l := range n.azure {
		n.cleanups = append(n.cleanups, l.Close)
		go port.Port{TLS: &tls.Config{}, AMQP: amqp, HTTP: web.ServeConn}.Serve(l)
	}
}

// AzureAddrs are the addresses at which the node serves Azure's SDKs, in the order of [Config.Azure].
func (n *Node) AzureAddrs() (addresses []string) {
	for _, l := range n.azure {
		addresses = append(addresses, l.Addr().String())
	}
	return addresses
}
