package azure

import (
	"net/http"

	"github.com/busd/busd/amqp"
	"github.com/busd/busd/api"
)

var mechanisms = []string{"MSSBCBS", "ANONYMOUS", "PLAIN"}

type claims struct{}

// Authenticate takes any credentials, since only a keyless node is served.
func (c *connection) Authenticate(string, []byte) bool { return true }

func (c *connection) watchClaims() (stop func() bool) {
	return c.Clock.AfterFunc(admissionTime, func() {
		if err := c.checkAdmitted(); err != nil {
			c.Close(linkError(err))
		}
	}).Stop
}

func (c *connection) checkAdmitted() error {
	keys, _, err := c.Broker.Keys()
	if err == nil && keys.Required() {
		return api.ErrUnauthenticated.Withf("this port serves only a node without a root key")
	}
	if err == nil {
		c.SetLimits(admittedLimits)
	}
	return err
}

func (c *connection) authorize(api.Right, address) error { return c.checkAdmitted() }

func (c *connection) guard(*amqp.Link, api.Right, address) error { return c.checkAdmitted() }

func (c *connection) serveTokens(link *amqp.Link) error {
	n := &node{
		connection: c, link: link, at: address{node: cbsNode}, maxBytes: maxTokenRequestBytes,
		statusKey: "status-code", descriptionKey: "status-description", conditionKey: "error-condition",
	}
	n.handle = func(*amqp.Message, string) (reply, error) {
		return reply{status: http.StatusAccepted}, c.checkAdmitted()
	}
	n.serve()
	return nil
}
