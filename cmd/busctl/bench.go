package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type benchCommand struct {
	Size     size     `default:"1KiB" placeholder:"BYTES" help:"The size of each body (default ${default})."`
	Duration duration `default:"5s" placeholder:"D" help:"How long to send for (default ${default})."`
}

func (benchCommand) Help() string {
	return `Makes a queue of 16 fragments, sends to it while receiving and completing, and removes it. Fails unless every message arrives once and unchanged. It loads the broker fully while it runs. Examples:

	busctl bench
	busctl bench --size 128 --duration 30s --json`
}

func (cmd *benchCommand) AfterApply() error {
	if cmd.Size > api.MaxMessageBytes {
		return fmt.Errorf("--size is %s", api.OverLimit(int(cmd.Size), api.MaxMessageBytes))
	}
	if cmd.Duration.Duration == 0 {
		return errors.New("--duration must be more than 0s")
	}
	return nil
}

const benchFragments = 16

type benchView struct {
	Size            int     `json:"size"`
	Fragments       int     `json:"fragments"`
	Completed       int     `json:"completed"`
	Seconds         float64 `json:"seconds"`
	CompletedPerSec float64 `json:"completed_per_sec"`
}

func (cmd *benchCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	// Ctrl-C must not cut off the creation or the removal, or the queue could stay.
	running, stop := interruptible(ctx)
	defer stop()
	queue := "busctl-bench-" + api.NewMessageID()
	if _, err := c.Queues().Create(ctx, queue, client.Fragments(benchFragments), client.MaxMessageSize(max(int(cmd.Size), 1<<20))); err != nil {
		return err
	}
	completed, took, err := newFlow(c, queue, int(cmd.Size)).run(running, cmd.Duration.Duration)
	if running.Err() != nil {
		err = errInterrupted
	}
	_, deleteErr := c.Queues().Delete(ctx, queue)
	if deleteErr != nil {
		out.notef("the queue may be left; remove it with `busctl queue delete %s`", queue)
	}
	if err := cmp.Or(err, deleteErr); err != nil {
		return err
	}

	rate := float64(completed) / took.Seconds()
	var t table
	t.add("Messages:", fmt.Sprintf("%s of %s, each sent, received, checked and completed", humanize.Comma(int64(completed)), humanize.IBytes(uint64(cmd.Size))))
	t.add("Time:", fmt.Sprintf("%.2fs", took.Seconds()))
	t.add("Completed:", fmt.Sprintf("%s a second (%s/s)", humanize.Comma(int64(math.Round(rate))), humanize.IBytes(uint64(rate*float64(cmd.Size)))))
	return out.result(benchView{int(cmd.Size), benchFragments, completed, took.Seconds(), rate}, t.String())
}
