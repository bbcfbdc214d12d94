package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/busd/busd/client"
)

type receiveCommand struct {
	Entity     string     `arg:"" help:"The queue, or TOPIC/subscriptions/NAME."`
	Count      count      `short:"n" default:"1" placeholder:"N" help:"Take up to this many (default ${default})."`
	Wait       duration   `default:"1s" placeholder:"D" help:"Stop when none has come for this long (default ${default})."`
	Session    *string    `xor:"session" placeholder:"S" help:"Lock this session, and take its messages in order."`
	AnySession bool       `xor:"session,deferred" help:"Take each free session in turn, and move on when it has no more."`
	Sequence   []sequence `xor:"deferred" placeholder:"N" help:"Take the deferred message with this number, whatever --count is; repeatable. All are taken, or none."`
	fragmentFlags
	subqueueFlags
	settleFlags
}

func (receiveCommand) Help() string {
	return `A message is settled only after it has been written whole, and its lock is renewed until then. If the output fails, the rest are put back without counting a delivery. Abandoned messages go back when the command ends, so that it prints each once. Examples:

	busctl receive orders
	busctl receive orders --count 1000 --wait 10s --json > orders.jsonl
	busctl receive events/subscriptions/audit --dlq --settle abandon
	busctl receive carts --session cust-9 --count 10
	busctl receive carts --any-session --count 1000
	busctl receive orders --fragment 0,2
	busctl receive orders --group --count 1000 --wait 1m
	busctl receive orders --retry-after 5m
	busctl receive orders --settle defer
	busctl receive orders --sequence 17
	busctl receive orders --count 100 --send-to shipping`
}

func (cmd *receiveCommand) AfterApply() error {
	if err := cmp.Or(cmd.resolve(), cmd.checkFragmentFlags()); err != nil || !cmd.dead() {
		return err
	}
	switch {
	case cmd.how == deadLetter || cmd.how == setAside:
		return fmt.Errorf("--settle %s does not go with --dlq or --transfer-dlq: a dead letter can only be completed or put back", cmd.how)
	case cmd.RetryAfter != nil || len(cmd.Sequence) > 0:
		return errors.New("--retry-after and --sequence do not go with --dlq or --transfer-dlq: a dead letter is never delayed or deferred")
	case cmd.Session != nil || cmd.AnySession:
		return errors.New("a dead-letter queue has no sessions; leave out --session and --any-session")
	}
	return nil
}

func (cmd *receiveCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRenewing()
	r := &reception{receiveCommand: cmd, client: c, list: listing{out: out}}

	err := r.checkTarget(ctx)
	switch {
	case err != nil:
	case cmd.Session != nil:
		err = r.takeSession(ctx)
	case cmd.AnySession:
		err = r.takeAnySession(ctx)
	case cmd.Group:
		err = r.suggestSessions(ctx, r.takeInGroup(ctx))
	default:
		in := newIntake(c.Receiver(cmd.Entity, append(cmd.options(), cmd.choice()...)...))
		r.open = append(r.open, in)
		go in.locks.renew(renewing)
		err = r.suggestSessions(ctx, r.drain(ctx, in, cmd.Wait.Duration))
	}
	if ctx.Err() != nil {
		err = errInterrupted
	}
	var tidyErr error
	for _, in := range r.open {
		// Once busd is out of reach, each would wait for it in turn.
		if !errors.Is(tidyErr, client.ErrUnavailable) {
			tidyErr = cmp.Or(tidyErr, r.finish(ctx, in))
		}
	}
	if tidyErr != nil && err != nil {
		out.notef("%s", explain(err))
	}
	if err = cmp.Or(tidyErr, err); err == nil && r.printed == 0 && !out.json {
		out.notef("no message came from %s within %s", cmd.describe(cmd.Entity), cmd.Wait)
		r.noteOwners(ctx)
	}
	return err
}
