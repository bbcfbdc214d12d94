package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type sessionReleaseCommand struct{ sessionName }

func (sessionReleaseCommand) Help() string {
	return `The holder loses its lock, and can settle nothing more. The session's messages go to the next receiver, in order, and count no delivery. Example:

	busctl session release orders cust-9`
}

func (cmd *sessionReleaseCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	response, err := c.ReleaseSession(ctx, cmd.Entity, cmd.Session)
	if err != nil {
		return err
	}
	text := linef("Session %q had no holder.", cmd.Session)
	if response.Released {
		text = linef("Released session %q from %s.", cmd.Session, response.Holder)
	}
	return out.result(struct {
		Session  string `json:"session"`
		Released bool   `json:"released"`
		Holder   string `json:"holder"`
	}{cmd.Session, response.Released, response.Holder}, text)
}

type statePruneCommand struct {
	Entity    string   `arg:"" help:"The queue, or TOPIC/subscriptions/NAME."`
	OlderThan duration `required:"" placeholder:"D" help:"State that was set more lately than this stays."`
	consentFlags
}

func (statePruneCommand) Help() string {
	return `Sessions that have a holder or messages, deferred ones too, keep their state. Example:

	busctl session state prune orders --older-than 30d`
}

func (cmd *statePruneCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	began, asks := time.Now(), cmd.asks()
	age := func() time.Duration {
		if asks { // so that no state grows stale while the question waits
			return cmd.OlderThan.Duration + time.Since(began)
		}
		return cmd.OlderThan.Duration
	}
	describe := func(r *api.ClearStaleSessionsResponse) preview {
		out.noteDown(r.GetUnavailableFragments(), "they keep their sessions' state")
		return preview{
			deed: fmt.Sprintf("the state of %s (%s) in %q", plural(r.GetSessions(), "session"), humanize.IBytes(r.GetStateBytes()), cmd.Entity),
			json: struct {
				Sessions    uint64   `json:"sessions"`
				StateBytes  uint64   `json:"state_bytes"`
				DryRun      bool     `json:"dry_run,omitzero"`
				Unavailable []uint32 `json:"unavailable_fragments"`
			}{r.GetSessions(), r.GetStateBytes(), cmd.DryRun, r.GetUnavailableFragments()},
			nothing: r.GetSessions() == 0, count: r.GetSessions(),
		}
	}
	if ok, err := cmd.consent(out, func() (preview, error) {
		stale, err := c.CountStaleSessions(ctx, cmd.Entity, age())
		p := describe(stale)
		p.deed = "clear " + p.deed
		return p, err
	}); !ok {
		return err
	}
	cleared, err := c.ClearStaleSessions(ctx, cmd.Entity, age())
	if err != nil {
		return err
	}
	p := describe(cleared)
	return out.result(p.json, linef("Cleared %s.", p.deed))
}
