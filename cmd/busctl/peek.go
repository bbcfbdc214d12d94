package main

import (
	"context"
	"slices"

	"github.com/busd/busd/client"
)

type peekCommand struct {
	Entity  string  `arg:"" help:"The queue, TOPIC/subscriptions/NAME, or a topic for its scheduled messages."`
	Count   count   `short:"n" default:"10" placeholder:"N" help:"Print up to this many (default ${default})."`
	Session *string `placeholder:"S" help:"Print only this session's messages."`
	subqueueFlags
}

func (peekCommand) Help() string {
	return `Lists the oldest messages of all fragments, locked or not and in any state, and changes nothing. Examples:

	busctl peek orders
	busctl peek events/subscriptions/audit --session cust-9
	busctl peek orders --dlq --count 1000 --json > dead.jsonl`
}

func (cmd *peekCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	list := listing{out: out}
	options := cmd.options()
	if cmd.Session != nil {
		options = append(options, client.InSession(*cmd.Session))
	}
	var cursor []byte
	var down []uint32
	left := int(cmd.Count)
	for left > 0 {
		page, err := c.Peek(ctx, cmd.Entity, cursor, left, options...)
		if err != nil {
			return err
		}
		cursor, down = page.Cursor, append(down, page.UnavailableFragments...)
		if len(page.Messages) == 0 {
			break
		}
		if err := list.print(page.Messages, func() { left-- }); err != nil {
			return err
		}
	}
	if left == int(cmd.Count) && !out.json {
		out.notef("found no messages in %s", cmd.describe(cmd.Entity))
	}
	slices.Sort(down)
	out.noteDown(slices.Compact(down), "their messages are left out")
	return nil
}
