package client

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

// A Fix is one thing to do to one message.
type Fix struct {
	kind                api.Fix
	reason, description string
	replacement         *Message
	force, dryRun       bool
}

var (
	// FixDelete removes the message.
	FixDelete = Fix{kind: api.Fix_FIX_DELETE}
	// FixUndefer makes a deferred message active, under a new number.
	FixUndefer = Fix{kind: api.Fix_FIX_UNDEFER}
	// FixRunNow ends the wait of a scheduled or retrying message.
	FixRunNow = Fix{kind: api.Fix_FIX_RUN_NOW}
)

// FixDeadLetter moves the message to the dead-letter queue.
func FixDeadLetter(reason, description string) Fix {
	return Fix{kind: api.Fix_FIX_DEAD_LETTER, reason: reason, description: description}
}

// FixResend removes the message and enqueues another, past duplicate detection and in
// that queue or subscription alone. An empty ID keeps the message's. On a partitioned
// entity the replacement must keep its key.
func FixResend(replacement *Message) Fix {
	return Fix{kind: api.Fix_FIX_RESEND, replacement: replacement}
}

// Forced takes the message even from a receiver who has it locked, and who then loses the lock.
func (f Fix) Forced() Fix {
	f.force = true
	return f
}

// DryRun only checks that the fix could be made.
func (f Fix) DryRun() Fix {
	f.dryRun = true
	return f
}

// Fixed is the result of a fix.
type Fixed struct {
	// Before is the message as it was.
	Before *Stored
	// Sequence is its number now; 0 if it is gone, or on its way to another entity.
	Sequence uint64
}

// Fix does one thing to the message with a sequence number, atomically, and touches no other.
// It returns [ErrMessageNotFound], or [ErrNotAllowed] if the message is locked or in the wrong state.
func (c *Client) Fix(ctx context.Context, entity string, sequence uint64, fix Fix, options ...ReceiveOption) (Fixed, error) {
	request := &api.FixMessageRequest{
		Entity: entity, Subqueue: newReceiveOptions(options).subqueue, Sequence: sequence, Fix: fix.kind,
		DeadLetterReason: fix.reason, DeadLetterDescription: fix.description, Force: fix.force, DryRun: fix.dryRun,
	}
	if m := fix.replacement; m != nil {
		request.Replacement = &api.Message{}
		m.toWire(m.ID, request.Replacement)
	}
	response, err := invoke(ctx, c, c.admin.FixMessage, request, fix.dryRun)
	if err != nil {
		return Fixed{}, err
	}
	before, err := decodeStored(response.Before)
	if err != nil {
		return Fixed{}, err
	}
	return Fixed{Before: before[0], Sequence: response.Sequence}, nil
}

// ReleaseSession takes a session from its holder, who then gets [ErrSessionLockLost].
// Its locked messages become ready in order, and count no delivery.
func (c *Client) ReleaseSession(ctx context.Context, entity, id string) (*api.ReleaseSessionResponse, error) {
	return invoke(ctx, c, c.admin.ReleaseSession, &api.ReleaseSessionRequest{Entity: entity, SessionId: id}, onceOnly)
}

// ClearStaleSessions removes the state of the sessions that have no holder and
// no messages, deferred ones included, and whose state is older than an age.
func (c *Client) ClearStaleSessions(ctx context.Context, entity string, age time.Duration) (*api.ClearStaleSessionsResponse, error) {
	return invoke(ctx, c, c.admin.ClearStaleSessions, &api.ClearStaleSessionsRequest{Entity: entity, OlderThan: durationpb.New(age)}, onceOnly)
}

// CountStaleSessions counts what [Client.ClearStaleSessions] would remove.
func (c *Client) CountStaleSessions(ctx context.Context, entity string, age time.Duration) (*api.ClearStaleSessionsResponse, error) {
	request := &api.ClearStaleSessionsRequest{Entity: entity, OlderThan: durationpb.New(age), DryRun: true}
	return invoke(ctx, c, c.admin.ClearStaleSessions, request, repeatable)
}
