package main

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/busd/busd/client"
)

// A source is a receiver or a session.
type source interface {
	Fetch(ctx context.Context, limit int, wait time.Duration) ([]*client.Received, error)
	ReceiveDeferred(ctx context.Context, sequences ...uint64) ([]*client.Received, error)
	Settle(ctx context.Context, outcome client.Outcome, messages ...*client.Received) error
	Close(ctx context.Context) error
}

// An intake is a source, and the messages taken from it that are not settled yet.
type intake struct {
	source
	locks lockKeeper
	// leftLocked is set once a session's messages have been left to expire, which closing it would undo.
	leftLocked bool
}

func newIntake(from source) *intake {
	return &intake{source: from, locks: lockKeeper{held: map[uint64]*heldMessage{}}}
}

// A reception is one run of receive.
type reception struct {
	*receiveCommand
	client  *client.Client
	list    listing
	printed int
	// targetDedups is set if the entity of --send-to detects duplicates.
	targetDedups bool
	// open are the intakes that have not been finished.
	open []*intake
}

func (r *reception) wanted() int { return int(r.Count) - r.printed }

// drain prints an intake's messages, until there are enough or none comes within wait.
func (r *reception) drain(ctx context.Context, in *intake, wait time.Duration) error {
	if len(r.Sequence) > 0 {
		fetched, err := in.ReceiveDeferred(ctx, numbersOf(r.Sequence)...)
		if err != nil {
			return err
		}
		return r.deliver(ctx, in, in.locks.add(fetched))
	}
	var next batch
	for r.wanted() > 0 && next.err == nil {
		if len(next.messages) == 0 {
			if next = in.fetch(ctx, min(r.wanted(), r.fetchLimit()), wait); !next.came {
				break
			}
		}
		ahead := in.fetchAhead(ctx, min(r.wanted()-len(next.messages), r.fetchLimit()))
		err := r.deliver(ctx, in, next.messages)
		if next = <-ahead; err != nil {
			return err
		}
	}
	if next.err != nil {
		return fetchError{next.err}
	}
	return nil
}

// A batch has the messages of a fetch that have not come before.
type batch struct {
	messages []*client.Received
	came     bool // whether it had any, new or not
	err      error
}

func (in *intake) fetch(ctx context.Context, limit int, wait time.Duration) batch {
	fetched, err := in.Fetch(ctx, limit, wait)
	return batch{in.locks.add(fetched), len(fetched) > 0, err}
}

// fetchAhead takes what is there while the last batch is printed. It is not canceled, which could
// leave messages locked. Nor does it read a session, which a failed fetch gives up with all that it holds.
func (in *intake) fetchAhead(ctx context.Context, limit int) <-chan batch {
	ahead := make(chan batch, 1)
	if _, session := in.source.(*client.Session); session || limit <= 0 {
		close(ahead)
	} else {
		go func() { ahead <- in.fetch(context.WithoutCancel(ctx), limit, 0) }()
	}
	return ahead
}

// A fetchError leaves no message printed in part, or in doubt.
type fetchError struct{ error }

func (e fetchError) Unwrap() error { return e.error }

func (r *reception) deliver(ctx context.Context, in *intake, messages []*client.Received) error {
	n, err := printUntilDone(ctx, &r.list, messages)
	in.locks.markPrinted(messages[:n])
	if r.printed += n; err != nil {
		return fmt.Errorf("%w; %s not printed, and put back", err, plural(len(messages)-n, "message"))
	}
	if !r.settlesAtEnd() {
		return r.settle(context.WithoutCancel(ctx), in)
	}
	for _, m := range messages {
		m.Message = client.Message{} // it may be held for long
	}
	return nil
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

// finish settles what was printed, and releases the rest. Both must happen, whatever has failed.
func (r *reception) finish(ctx context.Context, in *intake) error {
	ctx = context.WithoutCancel(ctx)
	err := r.settle(ctx, in)
	if in.leftLocked {
		return err
	}
	return cmp.Or(err, in.Close(ctx))
}
