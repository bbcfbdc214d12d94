package main

import (
	"context"

	"github.com/busd/busd/client"
)

type queueCreateCommand struct {
	queueName
	settingsFlags
}

func (queueCreateCommand) Help() string {
	return `Examples:

	busctl queue create jobs
	busctl queue create orders --fragments 4 --dedup-window 10m
	busctl queue create scans --lock 5m --max-message-size 20MiB`
}

func (cmd *queueCreateCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	q, err := c.Queues().Create(ctx, cmd.Name, cmd.settings()...)
	if err != nil {
		return err
	}
	view, stores := viewQueue(q), map[uint32]bool{}
	for _, f := range view.Fragments {
		stores[f.Store] = true
	}
	fragments := plural(len(view.Fragments), "fragment")
	err = out.result(view, linef("Created queue %q with %s on %s.", q.Name, fragments, plural(len(stores), "store")))
	if len(stores) < len(view.Fragments) {
		out.notef("%s share %s, and a store that fails stops all of its fragments; `busd --stores N` sets how many a new node has",
			fragments, plural(len(stores), "store"))
	}
	out.noteDown(view.down(), "they take messages once their stores return")
	return err
}
