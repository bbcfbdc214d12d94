package main

import (
	"context"
	"errors"

	"github.com/busd/busd/client"
)

type queueUpdateCommand struct {
	queueName
	settingsFlags
}

func (queueUpdateCommand) Help() string {
	return `Settings that are not given stay as they are. Example:

	busctl queue update orders --lock 2m --max-deliveries 5`
}

func (cmd *queueUpdateCommand) AfterApply() error {
	if len(cmd.settings()) == 0 {
		return errors.New("give a setting to change, such as --lock 2m")
	}
	return nil
}

func (cmd *queueUpdateCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	q, err := c.Queues().Update(ctx, cmd.Name, cmd.settings()...)
	if err != nil {
		return err
	}
	view := viewQueue(q)
	return out.result(view, view.String())
}
