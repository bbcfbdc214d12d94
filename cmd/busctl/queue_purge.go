package main

import (
	"context"

	"github.com/busd/busd/client"
)

type queuePurgeCommand struct {
	queueName
	subqueueFlag
	confirmFlag
}

func (queuePurgeCommand) Help() string {
	return `Locked messages stay, and so do those of fragments that are down. Examples:

	busctl queue purge orders
	busctl queue purge orders --dlq --yes`
}

func (cmd *queuePurgeCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	if err := cmd.confirm(out, "Remove the messages in "+cmd.describe(cmd.Name)+"?"); err != nil {
		return err
	}
	response, err := c.Queues().Purge(ctx, cmd.Name, cmd.options()...)
	if err != nil {
		return err
	}
	defer out.noteDown(response.UnavailableFragments, "they keep their messages")
	return out.result(struct {
		Name        string   `json:"name"`
		Purged      uint64   `json:"purged"`
		Unavailable []uint32 `json:"unavailable_fragments"`
	}{cmd.Name, response.Purged, response.UnavailableFragments},
		linef("Removed %s from %s.", plural(response.Purged, "message"), cmd.describe(cmd.Name)))
}
