package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type exportMessagesCommand struct {
	Entity string `arg:"" help:"The queue, TOPIC/subscriptions/NAME, or a topic with all its subscriptions."`
	File   string `arg:"" optional:"" default:"-" help:"The file to write (default: standard output)."`
	Force  bool   `help:"Replace the file if it exists, once the export is whole."`
	subqueueFlags
}

func (exportMessagesCommand) Help() string {
	return `It writes every message in every state, the dead letters and each session's state, as JSON Lines that import-messages reads. With --dlq or --transfer-dlq it writes only those. It takes no locks, changes nothing, and fails if a fragment is down. A message that moves meanwhile may be written twice. Examples:

	busctl export-messages orders orders.jsonl
	busctl export-messages orders --dlq | gzip > dead.jsonl.gz`
}

// An export is one run of export-messages.
type export struct {
	client *client.Client
	to     io.Writer
	text   bytes.Buffer
	bar    *progress
	total  int64
	tally
}

func (cmd *exportMessagesCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	root, err := c.Entities().Get(ctx, cmd.Entity)
	if err != nil {
		return err
	}
	e := &export{client: c, bar: newProgress(out, "Exporting", inItems)}
	write := func(to io.Writer) error {
		defer e.bar.clear()
		e.to = to
		err := e.all(ctx, root, cmd.subqueues())
		if err != nil && ctx.Err() != nil {
			return errInterrupted
		}
		return err
	}
	if n := root.Counts.GetTransfer(); n > 0 && !cmd.dead() {
		out.notef("left out: %s on the way to another entity", plural(n, "message"))
	}
	if cmd.File == "-" {
		if isTerminal(os.Stdout) {
			e.bar = &progress{}
		}
		return write(out.stdout)
	}
	if err := writeWhole(cmd.File, cmd.Force, write); err != nil {
		return err
	}
	return out.result(e.tally, linef("Exported %s to %s.", e.tally, cmd.File))
}

// subqueues are in the order in which messages move, so that one that does is not missed.
func (cmd *exportMessagesCommand) subqueues() []subqueue {
	switch {
	case cmd.DLQ:
		return []subqueue{deadLetters}
	case cmd.TransferDLQ:
		return []subqueue{transferDeadLetters}
	default:
		return []subqueue{mainQueue, deadLetters, transferDeadLetters}
	}
}

func (e *export) all(ctx context.Context, root *client.Entity, subqueues []subqueue) error {
	for _, from := range subqueues {
		e.total += int64(countIn(root.Counts, from))
	}
	if err := e.entity(ctx, root, "", subqueues); err != nil || root.Kind != api.Kind_KIND_TOPIC {
		return err
	}
	subscriptions, err := e.client.Subscriptions(root.Name).List(ctx)
	for i := 0; i < len(subscriptions) && err == nil; i++ {
		_, name, _ := api.SplitSubscription(subscriptions[i].Name)
		err = e.entity(ctx, subscriptions[i], name, subqueues)
	}
	return err
}

func countIn(c *api.Counts, of subqueue) uint64 {
	switch of {
	case deadLetters:
		return c.GetDeadLetter()
	case transferDeadLetters:
		return c.GetTransferDeadLetter()
	default:
		return c.GetActive() + c.GetLocked() + c.GetScheduled() + c.GetDeferred() + c.GetRetrying()
	}
}

// entity writes the states first, so that an import has set each before its session has a message.
func (e *export) entity(ctx context.Context, entity *client.Entity, subscription string, subqueues []subqueue) (err error) {
	if entity.Settings.GetSessions() && subqueues[0] == mainQueue {
		err = e.states(ctx, entity.Name, subscription)
	}
	for i := 0; i < len(subqueues) && err == nil; i++ {
		err = e.messages(ctx, entity, place{subscription, subqueues[i]})
	}
	return err
}

func (e *export) states(ctx context.Context, entity, subscription string) error {
	for page, err := range e.client.Sessions(ctx, entity) {
		if err = checkWhole(entity, page.GetUnavailableFragments(), err); err != nil {
			return err
		}
		for _, s := range page.Sessions {
			if s.StateUpdatedUnixMicros == 0 {
				continue
			}
			state, err := e.client.PeekSessionState(ctx, entity, s.Id)
			if err == nil && state != nil {
				err = addJSONLine(&e.text, stateLine{viewState(s.Id, state), subscription})
				e.SessionStates++
			}
			if err = e.flush(err); err != nil {
				return err
			}
		}
	}
	return nil
}

// A horizon ends a listing that busy senders would keep going for ever.
type horizon struct {
	// owed is how many were there at the start. They are listed whatever the clocks say.
	owed     int
	at       time.Time
	extended bool
}

// passed is given each page, oldest first. The horizon moves on once, to take in the
// messages that were scheduled at the start, and have since joined the back.
func (h *horizon) passed(page []*client.Stored) bool {
	if h.owed -= len(page); h.owed > 0 || !page[0].EnqueuedAt.After(h.at) {
		return false
	}
	passed := h.extended
	h.at, h.extended = time.Now(), true
	return passed
}

func (e *export) messages(ctx context.Context, entity *client.Entity, from place) (err error) {
	// One page is written while the next is fetched.
	var writing errgroup.Group
	defer func() { err = cmp.Or(writing.Wait(), err) }()
	end := &horizon{owed: int(countIn(entity.Counts, from.subqueue)), at: time.Now()}
	for cursor := []byte(nil); ; {
		page, err := e.client.Peek(ctx, entity.Name, cursor, api.MaxBatchMessages, from.subqueue.options()...)
		if err != nil {
			return err
		}
		if err = cmp.Or(writing.Wait(), checkWhole(entity.Name, page.UnavailableFragments, nil)); err != nil || len(page.Messages) == 0 {
			return err
		}
		if writing.Go(func() error { return e.page(page.Messages, from) }); end.passed(page.Messages) {
			return nil
		}
		cursor = page.Cursor
	}
}

func (e *export) page(messages []*client.Stored, from place) (err error) {
	for i := 0; i < len(messages) && err == nil; i++ {
		line := viewMessage(messages[i])
		line.Subscription, line.Subqueue = from.subscription, from.subqueue
		err = addMessageLine(&e.text, line)
	}
	e.add(from.subqueue, len(messages))
	return e.flush(err)
}

// flush writes the lines that are waiting, unless there was an error in making them.
func (e *export) flush(err error) error {
	if err == nil {
		_, err = e.text.WriteTo(e.to)
		e.bar.show(int64(e.Messages+e.DeadLetters), e.total)
	}
	return err
}

func checkWhole(entity string, down []uint32, err error) error {
	if err == nil && len(down) > 0 {
		return fmt.Errorf("fragment %d of %q is down, so the export would not be whole; `busctl peek --json` prints the rest", down[0], entity)
	}
	return err
}
