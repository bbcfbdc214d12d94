package main

import (
	"context"

	"github.com/busd/busd/client"
)

type queueShowCommand struct{ queueName }

func (queueShowCommand) Help() string {
	return `Counts leave out the fragments that are unavailable. Examples:

	busctl queue show orders
	busctl queue show orders --json | jq .counts.active`
}

func (cmd *queueShowCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	q, err := c.Queues().Get(ctx, cmd.Name)
	if err != nil {
		return err
	}
	view := viewQueue(q)
	return out.result(view, view.String())
}
