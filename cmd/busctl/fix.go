package main

import (
	"context"
	"fmt"

	"github.com/busd/busd/client"
)

type messageCommands struct {
	Delete     deleteMessageCommand `cmd:"" help:"Remove one message."`
	DeadLetter deadLetterCommand    `cmd:"" help:"Move one message to the dead-letter queue."`
	Undefer    undeferCommand       `cmd:"" help:"Make a deferred message active again."`
	RunNow     runNowCommand        `cmd:"" help:"End the wait of a scheduled or retrying message."`
	Resend     resendCommand        `cmd:"" help:"Replace one message with an edited copy, in one step."`
}

type oneMessage struct {
	Entity   string   `arg:"" help:"The queue, TOPIC/subscriptions/NAME, or a topic for its scheduled messages."`
	Sequence sequence `arg:"" help:"The message's sequence number, as peek shows it."`
	Force    bool     `help:"Take it even from a receiver who has it locked."`
}

// A fixing is a fix with its words: what it would do, and what it did. Each takes the message.
type fixing struct {
	fix         client.Fix
	would, done string
	in          subqueueFlags
	consent     consentFlags
}

type fixView struct {
	ID          string `json:"id"`
	Sequence    string `json:"sequence"`
	NewSequence string `json:"new_sequence,omitzero"`
	DryRun      bool   `json:"dry_run,omitzero"`
}

func (m oneMessage) fix(ctx context.Context, c *client.Client, out *output, f fixing) error {
	if m.Force {
		f.fix = f.fix.Forced()
	}
	view := fixView{Sequence: formatSequence(uint64(m.Sequence)), DryRun: f.consent.DryRun}
	attempt := func(fix client.Fix) (fixed client.Fixed, name string, err error) {
		if fixed, err = c.Fix(ctx, m.Entity, uint64(m.Sequence), fix, f.in.options()...); err != nil {
			return fixed, "", fmt.Errorf("%s: %w", f.in.describe(m.Entity), err)
		}
		view.ID = fixed.Before.ID
		return fixed, fmt.Sprintf("message %d (id %q) in %s", m.Sequence, view.ID, f.in.describe(m.Entity)), nil
	}
	if ok, err := f.consent.consent(out, func() (preview, error) {
		_, name, err := attempt(f.fix.DryRun())
		return preview{deed: f.would + " " + name, json: view}, err
	}); !ok {
		return err
	}
	fixed, name, err := attempt(f.fix)
	if err != nil {
		return err
	}
	if fixed.Sequence != 0 && fixed.Sequence != uint64(m.Sequence) {
		view.NewSequence = formatSequence(fixed.Sequence)
		name += "; it is now " + view.NewSequence
	}
	return out.result(view, linef("%s %s.", f.done, name))
}

// dryRunFlag is for the fixes that destroy nothing, and so do not ask.
type dryRunFlag struct {
	DryRun bool `help:"Show what would be done, and change nothing."`
	Yes    bool `short:"y" hidden:""`
}

func (f dryRunFlag) unasked() consentFlags { return consentFlags{confirmFlag{Yes: true}, f.DryRun} }

type deleteMessageCommand struct {
	oneMessage
	subqueueFlags
	consentFlags
}

func (deleteMessageCommand) Help() string {
	return `The message may be in any state. No other is locked or counts a delivery. Examples:

	busctl message delete orders 17
	busctl message delete orders 17 --dlq --yes`
}

func (cmd *deleteMessageCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	return cmd.fix(ctx, c, out, fixing{client.FixDelete, "delete", "Deleted", cmd.subqueueFlags, cmd.consentFlags})
}

type deadLetterCommand struct {
	oneMessage
	Reason      string `placeholder:"TEXT" help:"Why (default DeadLetteredByOperator)."`
	Description string `placeholder:"TEXT" help:"More about it."`
	dryRunFlag
}

func (deadLetterCommand) Help() string {
	return `It keeps its sequence number. Example:

	busctl message dead-letter orders 17 --reason Poison --force`
}

func (cmd *deadLetterCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	return cmd.fix(ctx, c, out, fixing{fix: client.FixDeadLetter(cmd.Reason, cmd.Description), would: "dead-letter", done: "Dead-lettered", consent: cmd.unasked()})
}

type undeferCommand struct {
	oneMessage
	dryRunFlag
}

func (undeferCommand) Help() string {
	return `It joins the back of the queue, under a new sequence number. Example:

	busctl message undefer orders 17`
}

func (cmd *undeferCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	return cmd.fix(ctx, c, out, fixing{fix: client.FixUndefer, would: "un-defer", done: "Un-deferred", consent: cmd.unasked()})
}

type runNowCommand struct {
	oneMessage
	dryRunFlag
}

func (runNowCommand) Help() string {
	return `A scheduled message gets a new sequence number, and a retrying one keeps its place. Example:

	busctl message run-now orders 17`
}

func (cmd *runNowCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	return cmd.fix(ctx, c, out, fixing{fix: client.FixRunNow, would: "activate", done: "Activated", consent: cmd.unasked()})
}
