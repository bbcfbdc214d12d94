package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
	"github.com/busd/busd/tests/faults/history"
)

func (l *Load) receivable(settings ...client.Setting) []client.Setting {
	return append([]client.Setting{client.LockDuration(l.Lock), client.MaxDeliveries(2000)}, settings...)
}

// longDedup outlasts any step of a clock.
var longDedup = client.DedupWindow(24 * time.Hour)

type entity struct {
	name     string
	kind     client.Entities
	settings []client.Setting
	// partitioned is set for a queue or topic, which can be resized and moved.
	partitioned, created bool
}

func (l *Load) queue(name string, terms history.Terms, settings ...client.Setting) {
	l.Terms[name] = terms
	l.entities = append(l.entities, entity{name: name, kind: l.sdk.Queues(), settings: l.receivable(settings...), partitioned: true})
}

func (l *Load) createEntities(ctx context.Context) error {
	for i, e := range l.entities {
		if e.created {
			continue
		}
		if e.partitioned {
			e.settings = append(e.settings, client.Fragments(2))
		}
		if _, err := e.kind.Create(ctx, e.name, e.settings...); err != nil && !errors.Is(err, client.ErrAlreadyExists) {
			return err
		}
		l.entities[i].created = true
	}
	return nil
}

// describe fails unless every fragment is counted.
func (l *Load) describe(ctx context.Context, name string) (*client.Entity, error) {
	e, err := l.sdk.Entities().Get(ctx, name)
	if err == nil && slices.ContainsFunc(e.Fragments, func(f *api.Fragment) bool { return !f.Available }) {
		return nil, fmt.Errorf("a fragment of %s is down", name)
	}
	return e, err
}

func total(c *api.Counts) uint64 {
	return c.Active + c.Locked + c.Scheduled + c.Deferred + c.Retrying + c.DeadLetter + c.Transfer + c.TransferDeadLetter
}

// Drained succeeds once the receivers have taken all but the backlog, and every resize and move has ended.
func (l *Load) Drained(ctx context.Context) error {
	if moves, err := l.sdk.Moves().List(ctx, ""); err != nil || len(moves) > 0 {
		return errors.Join(err, fmt.Errorf("these are moving: %v", moves))
	}
	for _, e := range slices.Backward(l.entities) { // a source comes after its target, so no message slips between looks
		if e.name == Backlog {
			continue
		}
		now, err := l.describe(ctx, e.name)
		if err != nil {
			return err
		}
		if now.Counts.DeadLetter > 0 && e.name == retryQueue {
			l.startRedrive()
		}
		if now.Counts.Scheduled > 0 {
			l.hasten(ctx, e.name, client.StateScheduled, func(m *client.Stored) bool { return m.Subject == distant })
		}
		if now.Counts.Retrying > 0 { // a fragment may have moved off a store whose clock was put forward
			l.hasten(ctx, e.name, client.StateRetrying, func(m *client.Stored) bool { return time.Until(m.DueAt) > time.Second })
		}
		if total(now.Counts) > 0 || now.Handover != nil {
			return fmt.Errorf("%s has %v; handover: %v", e.name, now.Counts, now.Handover)
		}
	}
	return nil
}

// hasten has messages delivered that are not due for long, so that the checker sees any that should not be there.
func (l *Load) hasten(ctx context.Context, name string, state client.State, chosen func(*client.Stored) bool) {
	for page, err := range l.sdk.Find(ctx, name, client.Selection{States: []client.State{state}}, 1000) {
		if err != nil {
			return
		}
		for _, m := range page.Messages {
			if chosen(m) {
				_, _ = l.sdk.Fix(ctx, name, m.Sequence, client.FixRunNow) // or the next time
			}
		}
	}
}

// TakeCensus records each idle entity's counters beside its listing.
func (l *Load) TakeCensus(ctx context.Context) error {
	for name := range l.Terms {
		e, err := l.describe(ctx, name)
		if err != nil {
			return err
		}
		op := history.Op{Kind: history.Census, Entity: name, Counted: total(e.Counts), Bytes: e.Counts.Bytes}
		for _, subqueue := range [][]client.ReceiveOption{nil, {client.DeadLetters()}, {client.TransferDeadLetters()}} {
			listed, err := l.list(ctx, name, subqueue)
			if err != nil {
				return err
			}
			op.Listed += listed
		}
		l.Record.Add(op)
	}
	return nil
}

func (l *Load) list(ctx context.Context, name string, subqueue []client.ReceiveOption) (listed uint64, _ error) {
	for cursor := []byte(nil); ; {
		page, err := l.sdk.Peek(ctx, name, cursor, 1000, subqueue...)
		switch {
		case err != nil:
			return 0, err
		case len(page.UnavailableFragments) > 0:
			return 0, fmt.Errorf("a fragment of %s is down", name)
		case len(page.Messages) == 0:
			return listed, nil
		}
		listed, cursor = listed+uint64(len(page.Messages)), page.Cursor
	}
}
