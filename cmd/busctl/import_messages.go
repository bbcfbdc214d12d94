package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type importMessagesCommand struct {
	Entity string `arg:"" help:"The queue, TOPIC/subscriptions/NAME or topic. It must exist, as must a topic's subscriptions."`
	File   string `arg:"" help:"A file that export-messages wrote; - reads standard input."`
}

func (importMessagesCommand) Help() string {
	return `Each message is stored as it was, in its key's order: active, scheduled, deferred, retrying or dead. None is dropped as a duplicate, so a file that is imported twice is stored twice. The broker sets anew only the sequence number, fragment and enqueued time, and the time to live starts again. The old number becomes enqueued_sequence.

A file with a line that cannot be read is refused whole. A line that the broker refuses is reported, the rest are stored, and the exit code is 1. Examples:

	busctl import-messages orders orders.jsonl
	busctl export-messages orders --context old | busctl import-messages orders - --context new`
}

// A batch of an import has up to so many lines, and bytes unless it has one line.
const (
	importLines  = 2000
	importBytes  = 4 << 20
	statesAtOnce = 32
)

// An importing is one run of import-messages.
type importing struct {
	client   *client.Client
	importer *client.Importer
	entity   *client.Entity
	out      *output
	bar      *fileProgress

	// batch has lines for one place, which have not been stored yet.
	batch      []exported
	batchBytes int
	// storing has one batch while the next is read. Until it is waited for, the bar and the counts are its own.
	storing errgroup.Group
	tally
	refused int
}

func (cmd *importMessagesCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	entity, err := c.Entities().Get(ctx, cmd.Entity)
	if err != nil {
		return err
	}
	file, err := openInput(cmd.File)
	if err != nil {
		return err
	}
	defer file.Close()
	im := &importing{client: c, importer: c.Importer(), entity: entity, out: out}
	if err := im.check(file); err != nil {
		return fmt.Errorf("nothing was imported: %w", err)
	}

	ctx, stop := interruptible(ctx)
	defer stop()
	im.bar = newFileProgress(out, "Importing", file)
	err = im.read(im.bar, func(line exported, size int) error { return im.take(ctx, line, size) })
	err = cmp.Or(im.flush(ctx), im.storing.Wait(), err) // a bad line in a pipe comes after good ones
	im.bar.clear()
	if err == nil && ctx.Err() != nil { // which may also have cut the input short
		err = errInterrupted
	}
	if err != nil {
		return fmt.Errorf("stopped with %s imported: %w", im.tally, err)
	}
	if err := out.result(im.tally, linef("Imported %s into %q.", im.tally, entity.Name)); err != nil || im.refused == 0 {
		return err
	}
	return fmt.Errorf("%s refused; import only those again, or the others are stored twice", plural(im.refused, "line"))
}

// check reads a file through, if it can be read twice.
func (im *importing) check(file *os.File) error {
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	bar := newFileProgress(im.out, "Checking", file)
	defer bar.clear()
	if err := im.read(bar, func(exported, int) error { bar.showRead(); return nil }); err != nil {
		return err
	}
	_, err = file.Seek(start, io.SeekStart)
	return err
}

func (im *importing) read(file io.Reader, use func(line exported, size int) error) error {
	for text, err := range readLines(file, maxLineBytes) {
		if err != nil {
			return err
		}
		line, err := text.decodeExported()
		if err == nil && line.subscription != "" && im.entity.Kind != api.Kind_KIND_TOPIC {
			err = fmt.Errorf("it is for the subscription %.60q, and %q is not a topic", line.subscription, im.entity.Name)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", text.number, err)
		}
		if err := use(line, len(text.text)); err != nil {
			return err
		}
	}
	return nil
}

func (im *importing) take(ctx context.Context, line exported, size int) error {
	if n := len(im.batch); n > 0 && (n == importLines || im.batchBytes+size > importBytes || im.batch[0].place != line.place) {
		if err := im.flush(ctx); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%w before line %d", errInterrupted, line.number)
	}
	im.batch, im.batchBytes = append(im.batch, line), im.batchBytes+size
	return nil
}

// flush begins to store the batch, unless an earlier one has failed.
func (im *importing) flush(ctx context.Context) error {
	batch, err := im.batch, im.storing.Wait()
	if im.batch, im.batchBytes = nil, 0; err == nil && len(batch) > 0 {
		im.storing.Go(func() error { return im.store(ctx, batch) })
	}
	return err
}

// store is not canceled, so that it can say what became of each line.
func (im *importing) store(ctx context.Context, batch []exported) error {
	entity, store := im.entity.Name, im.storeMessages
	if batch[0].subscription != "" {
		entity = api.SubscriptionName(entity, batch[0].subscription)
	}
	if batch[0].message == nil {
		store = im.storeStates
	}
	refusals, err := store(context.WithoutCancel(ctx), entity, batch)
	switch first, last := batch[0].number, batch[len(batch)-1].number; {
	case err != nil && api.AsError(err).OutcomeUnknown:
		return fmt.Errorf("any of lines %d to %d may be stored, and none after: %w", first, last, err)
	case err != nil:
		return fmt.Errorf("nothing is stored from line %d on: %w", first, err)
	}
	for i, refusal := range refusals {
		if refusal == nil {
			im.add(batch[i].subqueue, 1)
			continue
		}
		im.refused++
		im.bar.clear()
		im.out.notef("line %d: %s", batch[i].number, explain(refusal))
	}
	im.bar.showRead()
	return nil
}

func (im *importing) storeMessages(ctx context.Context, entity string, batch []exported) (refusals []error, _ error) {
	messages, refusals := make([]*client.Stored, len(batch)), make([]error, len(batch))
	for i, line := range batch {
		messages[i] = line.message
	}
	failures, err := im.importer.Import(ctx, entity, messages, batch[0].subqueue.options()...)
	for _, failure := range failures {
		refusals[failure.Index] = failure.Error
	}
	return refusals, err
}

func (im *importing) storeStates(ctx context.Context, entity string, batch []exported) (refusals []error, _ error) {
	refusals = make([]error, len(batch))
	sessions, ctx := errgroup.WithContext(ctx)
	sessions.SetLimit(statesAtOnce)
	for i, line := range batch {
		sessions.Go(func() error {
			refusals[i] = sessionName{entity, line.session}.holding(ctx, im.client, func(s *client.Session) error { return adoptState(ctx, s, line.state) })
			if errors.Is(refusals[i], client.ErrUnavailable) { // each of the rest would wait for busd in turn
				return api.AsError(refusals[i]).Unsure()
			}
			return nil
		})
	}
	return refusals, sessions.Wait()
}

// adoptState never replaces a state.
func adoptState(ctx context.Context, s *client.Session, state []byte) error {
	switch has, err := s.State(ctx); {
	case err != nil:
		return err
	case has == nil:
		return s.SetState(ctx, state)
	case !bytes.Equal(has, state):
		return fmt.Errorf("session %q has another state already; `busctl session state clear` removes it", s.ID())
	}
	return nil
}
