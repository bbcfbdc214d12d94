package main

import (
	"cmp"
	"context"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type locksCommand struct {
	Entity string `arg:"" help:"The queue, or TOPIC/subscriptions/NAME."`
	Holder string `placeholder:"NAME" help:"List only this holder's."`
	Limit  count  `default:"20" placeholder:"N" help:"The most holders, sessions and messages to list (default ${default}, at most 10,000)."`
}

func (locksCommand) Help() string {
	return `Lists the holders, the locked sessions, and the locked messages from the oldest. A holder is the address of the connection that took the lock, or the name that a session was accepted under. A lock outlasts its connection. Examples:

	busctl locks orders
	busctl locks orders --holder 10.0.3.7:51234 --limit 1000 --json`
}

type locksView struct {
	TotalMessages uint64            `json:"total_messages"`
	TotalSessions uint64            `json:"total_sessions"`
	Holders       []holderView      `json:"holders"`
	Sessions      []sessionLockView `json:"sessions"`
	Messages      []messageLockView `json:"messages"`
}

type holderView struct {
	Holder   string `json:"holder"`
	Messages uint64 `json:"messages"`
	Sessions uint64 `json:"sessions"`
}

type sessionLockView struct {
	ID          string    `json:"id"`
	Fragment    uint32    `json:"fragment"`
	Holder      string    `json:"holder"`
	LockedUntil time.Time `json:"locked_until"`
	Messages    uint32    `json:"messages"`
}

type messageLockView struct {
	Sequence      uint64    `json:"sequence,string"`
	Subqueue      string    `json:"subqueue"`
	Session       *string   `json:"session,omitzero"`
	Holder        string    `json:"holder"`
	LockedUntil   time.Time `json:"locked_until"`
	EnqueuedAt    time.Time `json:"enqueued_at"`
	DeliveryCount uint32    `json:"delivery_count"`
}

func (cmd *locksCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	response, err := c.Monitor().Locks(ctx, &api.ListLocksRequest{Entity: cmd.Entity, Holder: cmd.Holder, Limit: cmd.Limit.wire()})
	if err != nil {
		return err
	}
	view := locksView{TotalMessages: response.TotalMessages, TotalSessions: response.TotalSessions}
	for _, h := range response.Holders {
		view.Holders = append(view.Holders, holderView{h.Holder, h.Messages, h.Sessions})
	}
	for _, s := range response.Sessions {
		view.Sessions = append(view.Sessions, sessionLockView{s.Id, s.Fragment, s.Holder, fromMicros(s.LockedUntilUnixMicros), s.Messages})
	}
	for _, m := range response.Messages {
		view.Messages = append(view.Messages, messageLockView{
			m.Sequence, enumWord(m.Subqueue, "SUBQUEUE_"), m.SessionId, m.Holder,
			fromMicros(m.LockedUntilUnixMicros), fromMicros(m.EnqueuedUnixMicros), m.DeliveryCount,
		})
	}
	defer out.noteDown(response.UnavailableFragments, "their locks are left out")
	return out.result(view, view.String())
}

func (v locksView) String() string {
	if len(v.Holders) == 0 {
		return linef("No locks.")
	}
	name := func(holder string) string { return cmp.Or(holder, "(the broker)") }
	var holders, sessions, messages table
	holders.add("HOLDER", "MESSAGES", "SESSIONS")
	for _, h := range v.Holders {
		holders.add(name(h.Holder), h.Messages, h.Sessions)
	}
	text := holders.String()
	if len(v.Sessions) > 0 {
		sessions.add("SESSION", "FRAGMENT", "HOLDER", "MESSAGES", "LAPSES IN")
		for _, s := range v.Sessions {
			sessions.add(s.ID, s.Fragment, s.Holder, s.Messages, formatAge(time.Until(s.LockedUntil)))
		}
		text += "\n" + sessions.String() + more(v.TotalSessions, len(v.Sessions))
	}
	if len(v.Messages) > 0 {
		messages.add("SEQUENCE", "SUBQUEUE", "HOLDER", "DELIVERY", "AGE", "LAPSES IN")
		for _, m := range v.Messages {
			messages.add(m.Sequence, m.Subqueue, name(m.Holder), m.DeliveryCount, formatAge(time.Since(m.EnqueuedAt)), formatAge(time.Until(m.LockedUntil)))
		}
		text += "\n" + messages.String() + more(v.TotalMessages, len(v.Messages))
	}
	return text
}
