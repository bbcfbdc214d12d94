package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/busd/busd/client"
)

type cancelCommand struct {
	Entity    string     `arg:"" help:"The queue or topic."`
	Sequences []sequence `arg:"" name:"sequence" help:"The sequence numbers that send printed, or that peek shows."`
}

func (cancelCommand) Help() string {
	return `It tries them all, and fails if one has become active or was canceled before. Examples:

	busctl cancel orders 562949953421313
	busctl cancel orders $(busctl send orders 'remind me' --delay 1h --json | jq -r .sequence)`
}

func (cmd *cancelCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	numbers := slices.Compact(slices.Sorted(slices.Values(numbersOf(cmd.Sequences))))
	if err := c.Sender(cmd.Entity).CancelScheduled(ctx, numbers...); err != nil {
		if len(numbers) > 1 {
			return fmt.Errorf("not all were canceled: %w", err)
		}
		return err
	}
	return out.result(struct {
		Canceled int `json:"canceled"`
	}{len(numbers)}, linef("Canceled %s.", plural(len(numbers), "scheduled message")))
}
