package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/busd/busd/client"
)

type receiveCommand struct {
	Entity string   `arg:"" help:"The queue."`
	Count  count    `short:"n" default:"1" placeholder:"N" help:"Take up to this many (default ${default})."`
	Wait   duration `default:"1s" placeholder:"D" help:"Stop when none has come for this long (default ${default})."`
	Settle string   `default:"complete" enum:"complete,abandon,dead-letter,none" placeholder:"HOW" help:"complete (default) removes each message; abandon puts it back and counts a delivery; dead-letter moves it; none leaves it locked until its lock expires."`
	Reason string   `default:"DeadLetteredByOperator" placeholder:"TEXT" help:"The reason to record with --settle dead-letter (default ${default})."`
	subqueueFlag
}

func (receiveCommand) Help() string {
	return `A message is settled only after it has been written whole, and its lock is renewed until then. If the output fails, the rest are put back without counting a delivery. Abandoned messages go back when the command ends, so that it prints each once. Examples:

	busctl receive orders
	busctl receive orders --count 1000 --wait 10s --json > orders.jsonl
	busctl receive orders --dlq --settle abandon`
}

func (cmd *receiveCommand) AfterApply() error {
	if cmd.DLQ && cmd.Settle == "dead-letter" {
		return errors.New("--settle dead-letter does not go with --dlq: those messages are dead-lettered already")
	}
	return nil
}

// fetchLimit bounds the messages that wait, locked, for a slow reader of the output.
const fetchLimit = 1000

func (cmd *receiveCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	receiver := c.Receiver(cmd.Entity, cmd.options()...)
	locks := keepLocks(context.WithoutCancel(ctx))
	defer locks.stop()

	printed, err := cmd.take(ctx, receiver, locks, &listing{out: out})
	if ctx.Err() != nil {
		err = errInterrupted
	}
	// Both steps must run, whatever has failed: closing releases what was not printed.
	ctx = context.WithoutCancel(ctx)
	if tidyErr := cmp.Or(cmd.settle(ctx, receiver, locks.takePrinted()), receiver.Close(ctx)); tidyErr != nil {
		if err != nil {
			out.notef("%s", explain(err))
		}
		return tidyErr
	}
	if err == nil && printed == 0 && !out.json {
		out.notef("no message came from %s within %s", cmd.describe(cmd.Entity), cmd.Wait)
	}
	return err
}

func (cmd *receiveCommand) take(ctx context.Context, receiver *client.Receiver, locks *lockKeeper, list *listing) (total int, _ error) {
	for total < int(cmd.Count) {
		fetched, err := receiver.Fetch(ctx, min(int(cmd.Count)-total, fetchLimit), cmd.Wait.Duration)
		if err != nil || len(fetched) == 0 {
			return total, err
		}
		messages := locks.add(fetched)
		n, err := printUntilDone(ctx, list, messages)
		locks.markPrinted(messages[:n])
		if total += n; err != nil {
			return total, fmt.Errorf("%w; %s not printed, and put back", err, plural(len(messages)-n, "message"))
		}
		// The other outcomes would let a message come again, so they wait for the end.
		if cmd.Settle == "complete" || cmd.Settle == "dead-letter" {
			if err := cmd.settle(context.WithoutCancel(ctx), receiver, locks.takePrinted()); err != nil {
				return total, err
			}
		}
	}
	return total, nil
}

// printUntilDone returns how many messages it printed. When ctx ends it leaves a
// write that is blocked behind.
func printUntilDone(ctx context.Context, list *listing, messages []*client.Received) (int, error) {
	stored := make([]*client.Stored, len(messages))
	for i, m := range messages {
		stored[i] = new(m.Stored)
	}
	var printed atomic.Int64
	done := make(chan error, 1)
	go func() { done <- list.print(stored, func() { printed.Add(1) }) }()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return int(printed.Load()), err
}

func (cmd *receiveCommand) settle(ctx context.Context, receiver *client.Receiver, messages []*client.Received) error {
	outcome := client.Complete
	switch cmd.Settle {
	case "abandon":
		outcome = client.Abandon
	case "dead-letter":
		outcome = client.DeadLetter(cmd.Reason, "")
	case "none":
		for _, m := range messages {
			m.Detach()
		}
		return nil
	}
	if err := receiver.Settle(ctx, outcome, messages...); err != nil {
		return fmt.Errorf("could not %s all that was printed, so some may be delivered again: %w", cmd.Settle, err)
	}
	return nil
}
