package client

import (
	"context"

	"github.com/busd/busd/api"
)

// ServerVersion names the release of the node that answers.
func (c *Client) ServerVersion(ctx context.Context) (string, error) {
	response, err := invoke(ctx, c, c.messaging.GetVersion, &api.GetVersionRequest{}, repeatable)
	return response.GetVersion(), err
}
