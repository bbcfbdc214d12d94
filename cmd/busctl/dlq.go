package main

import (
	"cmp"
	"context"
	"time"

	"github.com/busd/busd/client"
)

type dlqCommands struct {
	Reasons reasonsCommand       `cmd:"" help:"Group the dead letters by reason."`
	Redrive redriveCommand       `cmd:"" help:"Put dead letters back, or move them to another entity."`
	Status  redriveStatusCommand `cmd:"" help:"Show how far the latest redrive has come."`
	Cancel  redriveCancelCommand `cmd:"" help:"Stop a redrive."`
}

type deadLettersOf struct {
	Entity      string `arg:"" help:"The queue, or TOPIC/subscriptions/NAME."`
	TransferDLQ bool   `name:"transfer-dlq" help:"Use the transfer dead-letter queue, which has the messages that could not be forwarded or sent on."`
}

func (d deadLettersOf) subqueue() subqueueFlags {
	return subqueueFlags{DLQ: !d.TransferDLQ, TransferDLQ: d.TransferDLQ}
}

type reasonsCommand struct {
	deadLettersOf
	selectionFlags
}

func (reasonsCommand) Help() string {
	return `Shows for each reason how many there are, and when the first and last were dead-lettered. Examples:

	busctl dlq reasons orders
	busctl dlq reasons events/subscriptions/audit --since 1h`
}

type reasonView struct {
	Reason      string    `json:"reason"`
	Count       uint64    `json:"count"`
	First       time.Time `json:"first_at"`
	Last        time.Time `json:"last_at"`
	Description string    `json:"description"`
}

func (cmd *reasonsCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	totals, err := c.Count(ctx, cmd.Entity, cmd.selection(), cmd.subqueue().options()...)
	if err != nil {
		return err
	}
	defer out.noteScan(totals.Scan)
	if totals.Scan.Matched == 0 && !out.json {
		out.notef("found no messages in %s", cmd.subqueue().describe(cmd.Entity))
		return nil
	}
	var views []reasonView
	var t table
	t.add("REASON", "COUNT", "FIRST", "LAST", "EXAMPLE")
	for _, g := range totals.Groups {
		v := reasonView{g.Reason, g.Count, fromMicros(g.FirstUnixMicros), fromMicros(g.LastUnixMicros), g.Description}
		views = append(views, v)
		t.add(cmp.Or(v.Reason, "(none)"), v.Count, formatTime(v.First), formatTime(v.Last), cmp.Or(v.Description, "-"))
	}
	if totals.Ungrouped > 0 {
		t.add("(others)", totals.Ungrouped)
	}
	return out.result(struct {
		Count   uint64       `json:"count"`
		Reasons []reasonView `json:"reasons"`
		Others  uint64       `json:"others"`
	}{totals.Scan.Matched, views, totals.Ungrouped}, t.String())
}
