package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type redriveCommand struct {
	deadLettersOf
	To     condition `placeholder:"ENTITY" help:"Move them to this queue or topic instead."`
	Rate   count     `placeholder:"N" help:"Move at most this many a second."`
	Detach bool      `help:"Return once it has begun."`
	consentFlags
	selectionFlags
}

func (redriveCommand) Help() string {
	return `The broker moves the dead letters that are there now, unchanged and in order, back to that queue or subscription alone. One that fails again stays a dead letter. It goes on through restarts, and if this command is interrupted. Examples:

	busctl dlq redrive orders --dry-run
	busctl dlq redrive orders --reason Timeout --rate 500
	busctl dlq redrive events/subscriptions/audit --where "region = 'eu'" --to parked --yes`
}

func (cmd *redriveCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	if cmd.asks() {
		cmd.endNow()
	}
	if ok, err := cmd.consent(out, func() (preview, error) { return cmd.preview(ctx, c, out) }); !ok {
		return err
	}
	task, err := c.StartRedrive(ctx, cmd.Entity, client.RedrivePlan{
		Selection: cmd.selection(), TransferDeadLetters: cmd.TransferDLQ, Target: string(cmd.To), Rate: int(cmd.Rate),
	})
	if err != nil {
		return err
	}
	return reportRedrive(ctx, c, out, task, !cmd.Detach)
}

func (cmd *redriveCommand) preview(ctx context.Context, c *client.Client, out *output) (preview, error) {
	if cmd.To != "" {
		// The right to send to it is enough for the redrive, though not for this.
		if _, err := c.Entities().Get(ctx, string(cmd.To)); errors.Is(err, client.ErrNotFound) {
			return preview{}, err
		}
	}
	totals, err := c.Count(ctx, cmd.Entity, cmd.selection(), cmd.subqueue().options()...)
	if err != nil {
		return preview{}, err
	}
	out.noteScan(totals.Scan)
	n := totals.Scan.Matched
	return preview{
		deed:    "move " + plural(n, "message") + route(cmd.deadLettersOf, string(cmd.To)),
		json:    redriveView{Entity: cmd.Entity, Target: string(cmd.To), State: "not_started", Total: n, DryRun: cmd.DryRun, Skipped: totals.Scan.UnavailableFragments},
		nothing: n == 0, count: n,
	}, nil
}

func route(from deadLettersOf, target string) string {
	to := " back to it"
	if target != "" {
		to = " to " + strconv.Quote(target)
	} else if from.TransferDLQ {
		to = " on to where they were going"
	}
	return " from " + from.subqueue().describe(from.Entity) + to
}

type redriveView struct {
	Entity      string    `json:"entity"`
	Target      string    `json:"target,omitzero"`
	State       string    `json:"state"`
	Total       uint64    `json:"total"`
	Moved       uint64    `json:"moved"`
	Refused     uint64    `json:"refused"`
	DryRun      bool      `json:"dry_run,omitzero"`
	StartedAt   time.Time `json:"started_at,omitzero"`
	EndedAt     time.Time `json:"ended_at,omitzero"`
	Waiting     string    `json:"waiting,omitzero"`
	Skipped     []uint32  `json:"skipped_fragments"`
	Unavailable []uint32  `json:"unavailable_fragments"`
}

// reportRedrive prints a redrive's state, after following it to its end if asked. Then it fails for one that fell short.
func reportRedrive(ctx context.Context, c *client.Client, out *output, task *client.Redrive, follow bool) (err error) {
	if follow {
		if task, err = followRedrive(ctx, c, out, task); err != nil {
			return err
		}
	}
	r := task.Request
	view := redriveView{
		Entity: r.Entity, Target: r.Target, State: strings.ToLower(strings.TrimPrefix(task.State.String(), "REDRIVE_STATE_")),
		Total: task.Total, Moved: task.Moved, Refused: task.Refused, StartedAt: fromMicros(task.StartedUnixMicros), EndedAt: fromMicros(task.EndedUnixMicros),
		Waiting: task.Waiting, Skipped: task.SkippedFragments, Unavailable: task.UnavailableFragments,
	}
	from := deadLettersOf{r.Entity, r.Subqueue == api.Subqueue_SUBQUEUE_TRANSFER_DEAD_LETTER}
	text := linef("Redrive %s: moved %d of %s%s.", view.State, task.Moved, plural(task.Total, "message"), route(from, r.Target))
	if task.Refused > 0 {
		text += linef("Refused by the target: %d. See `busctl dlq reasons %s --transfer-dlq`.", task.Refused, r.Entity)
	}
	if task.Waiting != "" {
		text += linef("Waiting: %s.", task.Waiting)
	}
	if err := out.result(view, text); err != nil {
		return err
	}
	out.noteDown(task.UnavailableFragments, "they are not counted, and go on with it when they return")
	if len(task.SkippedFragments) > 0 {
		out.notef("fragments that were down when it began keep their dead letters: %s", strings.Trim(fmt.Sprint(task.SkippedFragments), "[]"))
	}
	if follow && (task.State == client.RedriveCanceled || task.Refused > 0 || len(task.SkippedFragments) > 0) {
		return errors.New("not all were moved")
	}
	return nil
}

// A redrive that has moved nothing for stallTime says why.
const stallTime = 2 * time.Second

func followRedrive(ctx context.Context, c *client.Client, out *output, task *client.Redrive) (*client.Redrive, error) {
	ctx, stop := interruptible(ctx)
	defer stop()
	bar := newProgress(out, "Redriving", inItems)
	defer bar.clear()
	moved, since, told := task.Moved, time.Now(), false
	ended, err := c.AwaitRedrive(ctx, task, func(now *client.Redrive) {
		if now.Moved != moved {
			moved, since, told = now.Moved, time.Now(), false
		}
		if !told && time.Since(since) > stallTime && (now.Waiting != "" || len(now.UnavailableFragments) > 0) {
			bar.clear()
			if told = true; now.Waiting != "" {
				out.notef("waiting: %s", now.Waiting)
			}
			out.noteDown(now.UnavailableFragments, "waiting for them")
		}
		bar.show(int64(now.Moved), int64(now.Total))
	})
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%w; the redrive goes on: see `busctl dlq status` and `busctl dlq cancel`", errInterrupted)
	}
	return ended, err
}

type redriveStatusCommand struct {
	Entity string `arg:"" help:"The queue, or TOPIC/subscriptions/NAME."`
	Wait   bool   `help:"Follow it to its end."`
}

func (redriveStatusCommand) Help() string {
	return `Example:

	busctl dlq status orders --wait`
}

func (cmd *redriveStatusCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	task, err := c.GetRedrive(ctx, cmd.Entity)
	if err != nil {
		return err
	}
	return reportRedrive(ctx, c, out, task, cmd.Wait)
}

type redriveCancelCommand struct {
	Entity string `arg:"" help:"The queue, or TOPIC/subscriptions/NAME."`
}

func (redriveCancelCommand) Help() string {
	return `What it has moved stays moved, and the rest stay dead letters. Example:

	busctl dlq cancel orders`
}

func (cmd *redriveCancelCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	task, err := c.CancelRedrive(ctx, cmd.Entity)
	if err != nil {
		return err
	}
	return reportRedrive(ctx, c, out, task, false)
}
