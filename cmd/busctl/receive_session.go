package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/busd/busd/client"
)

// suggestSessions rewords the refusal of a plain receive in terms of flags.
func (r *reception) suggestSessions(ctx context.Context, err error) error {
	if !errors.Is(err, client.ErrNotAllowed) || r.dead() {
		return err
	}
	if e, lookup := r.client.Entities().Get(ctx, r.Entity); lookup != nil || !e.Settings.GetSessions() {
		return err
	}
	return fmt.Errorf("%q has sessions; add --session S or --any-session (`busctl session list %s` shows them)", r.Entity, r.Entity)
}

func (r *reception) takeSession(ctx context.Context) error {
	for {
		session, err := r.client.AcceptSession(ctx, r.Entity, *r.Session, holder())
		if err != nil {
			return err
		}
		if lost, err := r.visit(ctx, session, r.Wait.Duration); !lost {
			return err
		}
	}
}

func (r *reception) takeAnySession(ctx context.Context) error {
	for r.wanted() > 0 {
		session, err := r.client.AcceptNextSession(ctx, r.Entity, r.Wait.Duration, append(r.choice(), holder())...)
		if errors.Is(err, client.ErrNoSession) {
			if more, err := r.revisit(ctx); !more || err != nil {
				return err
			}
			continue
		}
		if err == nil {
			_, err = r.visit(ctx, session, 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// visit drains a session. One whose messages are settled at the end stays open until then, which
// keeps it from being offered again. One that was lost with nothing unsettled can be accepted anew.
func (r *reception) visit(ctx context.Context, session *client.Session, wait time.Duration) (lost bool, _ error) {
	in, before := newIntake(session), r.printed
	err := r.drain(ctx, in, wait)
	_, fetching := errors.AsType[fetchError](err)
	lost = fetching && (errors.Is(err, client.ErrSessionLockLost) || errors.Is(err, client.ErrUnavailable))
	if r.settlesAtEnd() && r.printed > before || err != nil && !lost {
		r.open = append(r.open, in)
		return false, err
	}
	err = r.finish(ctx, in)
	return lost && err == nil, err
}

// revisit takes what has since come to the sessions that stay open, and reports whether there was any.
func (r *reception) revisit(ctx context.Context) (more bool, _ error) {
	before := r.printed
	for _, in := range r.open {
		if err := r.drain(ctx, in, 0); err != nil {
			return false, err
		}
	}
	return r.printed > before, nil
}
