package client

import (
	"context"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
)

// A Selection matches the messages that meet all that it sets. The zero value matches all.
type Selection struct {
	// Where is a SQL filter, as in a rule. A message on which it fails does not match.
	Where            string
	DeadLetterReason *string
	SessionID        *string
	// States and Sequences each match any of theirs.
	States    []State
	Sequences []uint64
	// Since and Until are of when it was enqueued or, for a dead letter, dead-lettered.
	Since, Until time.Time
	BodyContains []byte
}

func (s Selection) toWire() *api.Selection {
	wire := &api.Selection{
		Where: s.Where, DeadLetterReason: s.DeadLetterReason, SessionId: s.SessionID,
		States: s.States, Sequences: s.Sequences, BodyContains: s.BodyContains,
	}
	if !s.Since.IsZero() {
		wire.Since = timestamppb.New(s.Since)
	}
	if !s.Until.IsZero() {
		wire.Until = timestamppb.New(s.Until)
	}
	return wire
}

// Matches are one page of a search.
type Matches struct {
	// Messages can be empty before the last page.
	Messages []*Stored
	// Scan sums this page and those before it, and names the fragments that were down.
	Scan *api.Scan
}

// Find lists up to limit messages that match, fragment by fragment and oldest first in each.
// It locks none, and lists once each that stays there throughout. Ending ctx stops the broker's scan.
func (c *Client) Find(ctx context.Context, entity string, s Selection, limit int, options ...ReceiveOption) iter.Seq2[Matches, error] {
	return func(yield func(Matches, error) bool) {
		o := newReceiveOptions(options)
		if err := o.checkWhole("a search"); err != nil {
			yield(Matches{}, err)
			return
		}
		request := &api.FindRequest{Entity: entity, Subqueue: o.subqueue, Selection: s.toWire()}
		for left := limit; left > 0; {
			request.MaxMessages = uint32(min(left, api.MaxBatchMessages))
			response, err := invoke(ctx, c, c.messaging.Find, request, repeatable)
			page := Matches{Scan: response.GetScan()}
			if err == nil {
				page.Messages, err = decodeStored(response.Deliveries...)
			}
			if !yield(page, err) || err != nil || len(response.Cursor) == 0 {
				return
			}
			request.Cursor, left = response.Cursor, left-len(page.Messages)
		}
	}
}

func decodeStored(deliveries ...*api.Delivery) (messages []*Stored, _ error) {
	for _, d := range deliveries {
		m := &Stored{}
		if err := m.decode(d); err != nil {
			return nil, err
		}
		messages = append(messages, m)
	}
	return messages, nil
}

// Count counts the messages that match, and groups dead letters by reason. It locks none.
func (c *Client) Count(ctx context.Context, entity string, s Selection, options ...ReceiveOption) (*api.CountMessagesResponse, error) {
	o := newReceiveOptions(options)
	if err := o.checkWhole("a count"); err != nil {
		return nil, err
	}
	request := &api.CountMessagesRequest{Entity: entity, Subqueue: o.subqueue, Selection: s.toWire()}
	for {
		totals, err := invoke(ctx, c, c.messaging.CountMessages, request, repeatable)
		if err != nil || len(totals.Cursor) == 0 {
			return totals, err
		}
		request.Cursor = totals.Cursor
	}
}

// PurgeMatching is [Entities.Purge] for the messages that match. It removes
// scheduled ones only if the selection names that state.
func (e Entities) PurgeMatching(ctx context.Context, name string, s Selection, options ...ReceiveOption) (*api.PurgeEntityResponse, error) {
	return e.purge(ctx, name, s, options, false)
}

// PreviewPurge counts what [Entities.PurgeMatching] would remove.
func (e Entities) PreviewPurge(ctx context.Context, name string, s Selection, options ...ReceiveOption) (*api.PurgeEntityResponse, error) {
	return e.purge(ctx, name, s, options, true)
}

func (e Entities) purge(ctx context.Context, name string, s Selection, options []ReceiveOption, dryRun bool) (*api.PurgeEntityResponse, error) {
	o := newReceiveOptions(options)
	if err := o.checkWhole("a purge"); err != nil {
		return nil, err
	}
	request := &api.PurgeEntityRequest{Name: e.path(name), Kind: e.kind, Subqueue: o.subqueue, Selection: s.toWire(), DryRun: dryRun}
	return invoke(ctx, e.client, e.client.admin.PurgeEntity, request, dryRun)
}
