package main

import (
	"context"
	"fmt"

	"github.com/busd/busd/client"
)

type queueDeleteCommand struct {
	queueName
	confirmFlag
}

func (queueDeleteCommand) Help() string {
	return `Example:

	busctl queue delete orders --yes`
}

func (cmd *queueDeleteCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	if err := cmd.confirm(out, fmt.Sprintf("Delete queue %q and all its messages?", cmd.Name)); err != nil {
		return err
	}
	response, err := c.Queues().Delete(ctx, cmd.Name)
	if err != nil {
		return err
	}
	defer out.noteDown(response.PendingFragments, "their data is removed when they return")
	return out.result(struct {
		Name    string   `json:"name"`
		Pending []uint32 `json:"pending_fragments"`
	}{cmd.Name, response.PendingFragments}, linef("Deleted queue %q.", cmd.Name))
}
