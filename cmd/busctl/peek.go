package main

import (
	"context"
	"slices"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type peekCommand struct {
	Entity string `arg:"" help:"The queue, TOPIC/subscriptions/NAME, or a topic for its scheduled messages."`
	Count  count  `short:"n" default:"10" placeholder:"N" help:"Print up to this many (default ${default})."`
	subqueueFlags
	selectionFlags
}

func (peekCommand) Help() string {
	return `Lists the oldest messages of all fragments, locked or not and in any state, and changes nothing. With flags that select, the broker searches, and lists the matches fragment by fragment. Examples:

	busctl peek orders
	busctl peek events/subscriptions/audit --session cust-9
	busctl peek orders --dlq --where "qty > 5" --since 2h
	busctl peek orders --dlq --count 1000 --json > dead.jsonl`
}

func (cmd *peekCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	list, printed := listing{out: out}, 0
	read := cmd.browse
	if cmd.selects() {
		read = cmd.search
	}
	scan, err := read(ctx, c, func(messages []*client.Stored) error { return list.print(messages, func() { printed++ }) })
	if err != nil {
		return err
	}
	if printed == 0 && !out.json {
		out.notef("found no messages in %s", cmd.describe(cmd.Entity))
	}
	out.noteScan(scan)
	return nil
}

func (cmd *peekCommand) browse(ctx context.Context, c *client.Client, show func([]*client.Stored) error) (*api.Scan, error) {
	var cursor []byte
	var down []uint32
	for left := int(cmd.Count); left > 0; {
		page, err := c.Peek(ctx, cmd.Entity, cursor, left, cmd.options()...)
		if err != nil {
			return nil, err
		}
		cursor, down, left = page.Cursor, append(down, page.UnavailableFragments...), left-len(page.Messages)
		if len(page.Messages) == 0 {
			break
		}
		if err := show(page.Messages); err != nil {
			return nil, err
		}
	}
	slices.Sort(down)
	return &api.Scan{UnavailableFragments: slices.Compact(down)}, nil
}

func (cmd *peekCommand) search(ctx context.Context, c *client.Client, show func([]*client.Stored) error) (scan *api.Scan, _ error) {
	for page, err := range c.Find(ctx, cmd.Entity, cmd.selection(), int(cmd.Count), cmd.options()...) {
		if err == nil {
			err = show(page.Messages)
		}
		if err != nil {
			return nil, err
		}
		scan = page.Scan
	}
	return scan, nil
}
