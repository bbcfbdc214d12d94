package rest

import "github.com/busd/busd/api"

// checkKeyless refuses every caller once authentication is on, since this front door reads no tokens.
func (c *call) checkKeyless() error {
	keys, _, err := c.Broker.Keys()
	if err == nil && keys.Required() {
		return api.ErrUnauthenticated.Withf("this port serves only a node without a root key")
	}
	return err
}
