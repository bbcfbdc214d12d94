package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// A settlement is a value of --settle.
type settlement string

const (
	complete   settlement = "complete"
	abandon    settlement = "abandon"
	setAside   settlement = "defer"
	deadLetter settlement = "dead-letter"
	leave      settlement = "none"
)

type settleFlags struct {
	Settle     *settlement `enum:"complete,abandon,defer,dead-letter,none" placeholder:"HOW" help:"complete (default) removes each message; abandon puts it back and counts a delivery; defer sets it aside for --sequence; dead-letter moves it; none leaves it, and its session, locked until the lock expires."`
	Reason     string      `default:"DeadLetteredByOperator" placeholder:"TEXT" help:"The reason to record with --settle dead-letter (default ${default})."`
	RetryAfter *duration   `xor:"outcome" placeholder:"D" help:"Abandon each message, and deliver it again after this long. In a session, those behind it wait."`
	SendTo     *string     `xor:"outcome" placeholder:"ENTITY" help:"Complete each message and send it on to this queue or topic, in one transaction. It arrives exactly once or, if refused there, in the transfer dead-letter queue here."`

	how settlement
}

func (f *settleFlags) resolve() error {
	implied := complete
	if f.RetryAfter != nil {
		implied = abandon
	}
	switch f.how = *cmp.Or(f.Settle, &implied); {
	case f.RetryAfter != nil && f.how != abandon:
		return fmt.Errorf("--retry-after abandons each message, so it does not go with --settle %s", f.how)
	case f.SendTo != nil && f.how != complete:
		return fmt.Errorf("--send-to completes each message, so it does not go with --settle %s", f.how)
	}
	return nil
}

// settlesAtEnd is true where settling sooner would let a message come again.
func (f *settleFlags) settlesAtEnd() bool { return f.how == abandon || f.how == leave }

// fetchLimit bounds the messages that wait, locked, for a slow reader of the output or for their transactions.
func (f *settleFlags) fetchLimit() int {
	if f.SendTo != nil {
		return 32
	}
	return 1000
}

func (f *settleFlags) outcome() client.Outcome {
	switch {
	case f.RetryAfter != nil:
		return client.RetryAfter(f.RetryAfter.Duration)
	case f.how == abandon:
		return client.Abandon
	case f.how == setAside:
		return client.Defer
	case f.how == deadLetter:
		return client.DeadLetter(f.Reason, "")
	default:
		return client.Complete
	}
}

// settle deals with the messages that have been printed.
func (r *reception) settle(ctx context.Context, in *intake) (err error) {
	messages, verb := in.locks.takePrinted(), string(r.how)
	switch {
	case r.how == leave:
		for _, m := range messages {
			m.Detach()
			// An unprinted message must be put back, and only closing does that.
			in.leftLocked = m.Session() != nil && in.locks.empty()
		}
	case r.SendTo != nil:
		verb, err = "send on", r.sendOn(ctx, messages)
	default:
		err = in.Settle(ctx, r.outcome(), messages...)
	}
	if err != nil {
		return fmt.Errorf("could not %s all that was printed, so some may be delivered again: %w", verb, err)
	}
	return nil
}

// sendOn commits a fragment's messages one after another, which keeps their order.
func (r *reception) sendOn(ctx context.Context, messages []*client.Received) error {
	byFragment := map[int][]*client.Received{}
	for _, m := range messages {
		if r.targetDedups && (r.dead() || m.DeadLetterSource != "") {
			return fmt.Errorf("%q detects duplicates, and could drop the dead letter %q if it came through there; send it again with a new id", *r.SendTo, m.ID)
		}
		byFragment[m.Fragment()] = append(byFragment[m.Fragment()], m)
	}
	var fragments errgroup.Group
	for _, inOrder := range byFragment {
		fragments.Go(func() error {
			for _, m := range inOrder {
				if _, err := r.client.Begin(r.Entity).Complete(m).SendVia(*r.SendTo, &m.Message).Commit(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return fragments.Wait()
}

// checkTarget refuses a --send-to that cannot work, before any message is taken.
func (r *reception) checkTarget(ctx context.Context) error {
	if r.SendTo == nil {
		return nil
	}
	target, err := r.client.Entities().Get(ctx, *r.SendTo)
	if err != nil {
		return fmt.Errorf("--send-to: %w", err)
	}
	topic, _, _ := api.SplitSubscription(r.Entity)
	r.targetDedups = target.Settings.GetDedupWindow().AsDuration() > 0
	switch {
	case target.Kind == api.Kind_KIND_SUBSCRIPTION:
		return errors.New("--send-to takes a queue or topic, not a subscription")
	case strings.EqualFold(target.Name, cmp.Or(topic, r.Entity)) && r.targetDedups:
		return fmt.Errorf("%q detects duplicates, and could drop the messages that are sent back to it; send them again with new ids", target.Name)
	}
	return nil
}
