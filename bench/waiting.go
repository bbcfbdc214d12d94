package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/busd/busd/client"
)

// A waiting row measures the flow, and then a restart, while a backlog of something waits.
type waiting struct {
	title string
	park  func(*trial) error
	// first, if set, must also succeed before the restart's clock stops.
	first func(*trial) error
	// verify shows that all that was parked is still there.
	verify func(*trial) error
}

var (
	waitingScheduled = waiting{title: "scheduled messages", park: parkScheduled, verify: peekParked("", client.StateScheduled)}
	waitingDeferred  = waiting{title: "deferred messages", park: parkDeferred, verify: peekParked("", client.StateDeferred)}
	waitingSessions  = waiting{title: "sessions", park: parkSessions, first: fetchFromSession, verify: peekParked(beside, client.StateActive)}
	waitingDedup     = waiting{title: "dedup records", park: parkIDs(beside), verify: resendIDs(beside)}
	waitingOwnDedup  = waiting{title: "dedup records in the flow's own queue", park: parkIDs(""), verify: resendIDs("")}
)

// beside ends the name of the queue that has the waiting sessions or dedup records.
const beside = "-beside"

func (w waiting) run(t *trial) (result, error) {
	if err := t.open(); err != nil {
		return nil, err
	}
	if err := w.park(t); err != nil {
		return nil, fmt.Errorf("parking the %s: %w", w.title, err)
	}
	res, err := t.flow()
	if err != nil {
		return nil, err
	}
	if err := t.pump(t.source(t.upTo(1))); err != nil { // to be the first after the restart
		return nil, err
	}
	if err := t.notePeak(res); err != nil {
		return nil, err
	}
	stop, err := t.crash()
	if err != nil {
		return nil, err
	}
	defer stop()
	if w.first != nil {
		if err := w.first(t); err != nil {
			return nil, err
		}
	}
	res[firstMessage] = time.Since(t.server.launched).Seconds()
	return res, errors.Join(t.notePeak(res), t.awaitEmpty(), w.verify(t))
}

// park sends the backlog by a plan of its own, to the flow's queue or, with a suffix, to another.
func (t *trial) park(suffix string, p plan) error {
	to := t.busd().target
	to.name += suffix
	q, err := p.connect(t.ctx, to)
	if err != nil {
		return err
	}
	defer q.Close()
	t.parked.Store(int64(t.Backlog))
	if suffix == "" {
		t.resident = t.Backlog
	}
	return q.Pump(t.ctx, t.source(t.upTo(t.Backlog)))
}

func parkScheduled(t *trial) error {
	tomorrow := time.Now().Add(24 * time.Hour)
	return t.park("", plan{label: func(m *client.Message, n int) {
		m.ScheduledAt = tomorrow.Add(time.Duration(n) * time.Millisecond)
	}})
}

func parkDeferred(t *trial) error {
	if err := t.park("", plan{}); err != nil {
		return err
	}
	r := t.busd().sub.Receiver(t.busd().name)
	for left := t.Backlog; left > 0; t.steps.Add(1) {
		messages, err := r.Receive(t.ctx, window)
		if err == nil {
			err = r.Settle(t.ctx, client.Defer, messages...)
		}
		if err != nil {
			return err
		}
		left -= len(messages)
	}
	return r.Close(t.ctx)
}

func parkSessions(t *trial) error {
	return t.park(beside, plan{
		settings: []client.Setting{client.Sessions()},
		label:    func(m *client.Message, n int) { m.SessionID = strconv.Itoa(n) },
	})
}

// parkIDs leaves only the records: the messages are purged.
func parkIDs(suffix string) func(*trial) error {
	return func(t *trial) error {
		if err := t.park(suffix, deduplicated); err != nil {
			return err
		}
		return t.purgeParked(suffix)
	}
}

func (t *trial) purgeParked(suffix string) error {
	t.resident = 0
	purged, err := t.busd().pub.Queues().Purge(t.ctx, t.busd().name+suffix)
	if err == nil && purged.Purged != uint64(t.Backlog) {
		err = fmt.Errorf("%d messages were purged, not %d", purged.Purged, t.Backlog)
	}
	return err
}

func fetchFromSession(t *trial) error {
	s, err := t.busd().sub.AcceptNextSession(t.ctx, t.busd().name+beside, patience)
	if err != nil {
		return err
	}
	messages, err := s.Fetch(t.ctx, 1, 0)
	if err == nil && len(messages) == 0 {
		err = fmt.Errorf("session %s was offered with no message", s.ID())
	}
	return errors.Join(err, s.Close(t.ctx))
}

// peekParked enters the parked messages in the ledger, whose audit then misses any that is lost.
func peekParked(suffix string, state client.State) func(*trial) error {
	return func(t *trial) error {
		t.parked.Store(0)
		for page := new(client.Page); ; {
			var err error
			if page, err = t.busd().sub.Peek(t.ctx, t.busd().name+suffix, page.Cursor, pageLength); err != nil || len(page.Messages) == 0 {
				return err
			}
			for _, m := range page.Messages {
				if m.State != state {
					return fmt.Errorf("message %d is %s, and should be %s", m.Sequence, m.State, state)
				}
				t.record(m.Body)
			}
		}
	}
}

func resendIDs(suffix string) func(*trial) error {
	return func(t *trial) error {
		to := t.busd().target
		to.name += suffix
		q, err := deduplicated.connect(t.ctx, to)
		if err != nil {
			return err
		}
		defer q.Close()
		resent := 0
		return q.pump(t.ctx, func(n int) [][]byte {
			t.steps.Add(1)
			bodies := makeBodies(resent, min(n, t.Backlog-resent), minSize)
			resent += len(bodies)
			return bodies
		}, true)
	}
}
