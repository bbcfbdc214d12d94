package main

import (
	"context"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/client"
)

type countCommand struct {
	Entity string `arg:"" help:"The queue, TOPIC/subscriptions/NAME, or a topic for its scheduled messages."`
	subqueueFlags
	selectionFlags
}

func (countCommand) Help() string {
	return `The broker scans the messages, locked or not and in any state, and changes nothing. Examples:

	busctl count orders --where "region = 'eu'"
	busctl count orders --dlq --since 2h --contains cust-9`
}

func (cmd *countCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	totals, err := c.Count(ctx, cmd.Entity, cmd.selection(), cmd.options()...)
	if err != nil {
		return err
	}
	scan := totals.Scan
	defer out.noteScan(scan)
	return out.result(struct {
		Count       uint64   `json:"count"`
		Bytes       uint64   `json:"bytes"`
		Failed      uint64   `json:"filter_failures"`
		Unavailable []uint32 `json:"unavailable_fragments"`
	}{scan.Matched, scan.MatchedBytes, scan.Failed, scan.UnavailableFragments},
		linef("%s (%s) in %s.", plural(scan.Matched, "message"), humanize.IBytes(scan.MatchedBytes), cmd.describe(cmd.Entity)))
}
