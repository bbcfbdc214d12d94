package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type sessionCommands struct {
	List    sessionListCommand    `cmd:"" help:"List the sessions, with their backlogs and holders."`
	Release sessionReleaseCommand `cmd:"" help:"Take a session from a receiver that is stuck."`
	State   struct {
		Get   stateGetCommand   `cmd:"" help:"Print a session's state."`
		Set   stateSetCommand   `cmd:"" help:"Replace a session's state."`
		Clear stateClearCommand `cmd:"" help:"Remove a session's state."`
		Prune statePruneCommand `cmd:"" help:"Remove the old state of sessions that have ended."`
	} `cmd:"" help:"Read and write a session's state."`
}

// holder names this process in lists of sessions.
func holder() client.ReceiveOption {
	host, _ := os.Hostname() // the name is only a hint
	return client.Holder(fmt.Sprintf("busctl[%d]@%s", os.Getpid(), host))
}

type sessionListCommand struct {
	Entity string `arg:"" help:"The queue, or TOPIC/subscriptions/NAME."`
}

func (sessionListCommand) Help() string {
	return `Lists the sessions that have messages, state or a holder. The backlog leaves out deferred messages. Examples:

	busctl session list orders
	busctl session list orders --json | jq 'max_by(.backlog)'`
}

type sessionView struct {
	ID             string    `json:"id"`
	Fragment       uint32    `json:"fragment"`
	Backlog        uint64    `json:"backlog"`
	Holder         string    `json:"holder"`
	LockedUntil    time.Time `json:"locked_until,omitzero"`
	StateBytes     uint32    `json:"state_bytes"`
	StateUpdatedAt time.Time `json:"state_updated_at,omitzero"`
}

func (cmd *sessionListCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	var views []sessionView
	var down []uint32
	for page, err := range c.Sessions(ctx, cmd.Entity) {
		if err != nil {
			return err
		}
		down = append(down, page.UnavailableFragments...)
		for _, s := range page.Sessions {
			views = append(views, sessionView{
				s.Id, s.Fragment, s.Backlog, s.Holder, fromMicros(s.LockedUntilUnixMicros), s.StateBytes, fromMicros(s.StateUpdatedUnixMicros),
			})
		}
	}
	slices.SortFunc(views, func(a, b sessionView) int { return cmp.Compare(a.ID, b.ID) })
	var t table
	t.add("SESSION", "FRAGMENT", "BACKLOG", "STATE", "HOLDER", "LOCKED UNTIL")
	for _, s := range views {
		state := "-"
		if !s.StateUpdatedAt.IsZero() {
			state = humanize.IBytes(uint64(s.StateBytes))
		}
		t.add(s.ID, s.Fragment, s.Backlog, state, cmp.Or(s.Holder, "-"), cmp.Or(formatTime(s.LockedUntil), "-"))
	}
	defer out.noteDown(slices.Compact(down), "their sessions are left out")
	return out.result(views, t.String())
}

// fromMicros reads Unix microseconds, where 0 is none.
func fromMicros(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}

type sessionName struct {
	Entity  string `arg:"" help:"The queue, or TOPIC/subscriptions/NAME."`
	Session string `arg:"" help:"The session's id."`
}

const holdsBriefly = "It locks the session for a moment, and so fails while a receiver holds it."

func (n sessionName) holding(ctx context.Context, c *client.Client, use func(*client.Session) error) error {
	session, err := c.AcceptSession(ctx, n.Entity, n.Session, holder())
	if err != nil {
		return err
	}
	return cmp.Or(use(session), session.Close(ctx))
}

func (n sessionName) setState(ctx context.Context, c *client.Client, out *output, state []byte, verb string) error {
	if err := n.holding(ctx, c, func(s *client.Session) error { return s.SetState(ctx, state) }); err != nil {
		return err
	}
	return out.result(stateView{Session: n.Session, StateBytes: len(state)}, linef("%s the state of session %q.", verb, n.Session))
}

type stateView struct {
	Session    string `json:"session"`
	StateBytes int    `json:"state_bytes"`
	DryRun     bool   `json:"dry_run,omitzero"`
}

type stateGetCommand struct{ sessionName }

func (stateGetCommand) Help() string {
	return holdsBriefly + ` For the exact bytes use --json, which has state, or state_base64 where that is not UTF-8, or neither if there is none. Examples:

	busctl session state get orders cust-9
	busctl session state get orders cust-9 --json | jq -j .state`
}

func (cmd *stateGetCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	var state []byte
	if err := cmd.holding(ctx, c, func(s *client.Session) (err error) { state, err = s.State(ctx); return err }); err != nil {
		return err
	}
	if state == nil && !out.json {
		out.notef("session %q has no state", cmd.Session)
		return nil
	}
	return out.result(viewState(cmd.Session, state), linef("%s", state))
}

type stateSetCommand struct {
	sessionName
	State *string `arg:"" optional:"" help:"The new state."`
	File  string  `short:"f" placeholder:"FILE" help:"Take the state from a file; - reads standard input."`
}

func (stateSetCommand) Help() string {
	return holdsBriefly + ` The state outlives the session's messages. Examples:

	busctl session state set orders cust-9 '{"step":3}'
	busctl session state set orders cust-9 --file state.bin`
}

func (cmd *stateSetCommand) AfterApply() error {
	if (cmd.State == nil) == (cmd.File == "") {
		return errors.New("give either a state or --file")
	}
	return nil
}

func (cmd *stateSetCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	if cmd.State != nil {
		return cmd.setState(ctx, c, out, []byte(*cmd.State), "Set")
	}
	file, err := openInput(cmd.File)
	if err != nil {
		return err
	}
	defer file.Close()
	state, err := io.ReadAll(io.LimitReader(file, api.MaxStateBytes+1))
	if err != nil {
		return err
	}
	if len(state) > api.MaxStateBytes {
		return fmt.Errorf("the file is too large; a session's state can be up to %s", humanize.IBytes(api.MaxStateBytes))
	}
	return cmd.setState(ctx, c, out, state, "Set")
}

type stateClearCommand struct {
	sessionName
	consentFlags
}

func (stateClearCommand) Help() string {
	return holdsBriefly + ` Example:

	busctl session state clear orders cust-9`
}

func (cmd *stateClearCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	if ok, err := cmd.consent(out, func() (preview, error) {
		state, err := c.PeekSessionState(ctx, cmd.Entity, cmd.Session)
		return preview{
			deed:    fmt.Sprintf("clear the state (%s) of session %q in %q", humanize.IBytes(uint64(len(state))), cmd.Session, cmd.Entity),
			json:    stateView{cmd.Session, len(state), cmd.DryRun},
			nothing: state == nil,
		}, err
	}); !ok {
		return err
	}
	return cmd.setState(ctx, c, out, nil, "Cleared")
}
