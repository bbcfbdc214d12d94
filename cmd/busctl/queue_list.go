package main

import (
	"context"
	"fmt"

	"github.com/busd/busd/client"
)

type queueListCommand struct{}

func (queueListCommand) Help() string {
	return `Examples:

	busctl queue list
	busctl queue list --json | jq -r '.[].name'`
}

func (queueListCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	queues, err := c.Queues().List(ctx)
	if err != nil {
		return err
	}
	var t table
	t.add("NAME", "FRAGMENTS", "ACTIVE", "LOCKED", "DEAD-LETTER")
	views := make([]queueView, len(queues))
	for i, q := range queues {
		views[i] = viewQueue(q)
		fragments, counts := fmt.Sprint(len(q.Fragments)), views[i].Counts
		if down := len(views[i].down()); down > 0 {
			fragments += fmt.Sprintf(" (%d unavailable)", down)
		}
		t.add(q.Name, fragments, counts.Active, counts.Locked, counts.DeadLetter)
	}
	return out.result(views, t.String())
}
