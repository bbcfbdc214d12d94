package client

import (
	"context"

	"github.com/busd/busd/api"
)

// A Page is part of a listing of messages.
type Page struct {
	// Messages are the oldest first, and none at the end.
	Messages []*Stored
	// Cursor leads to the next page.
	Cursor []byte
	// UnavailableFragments are down and left out. The cursor keeps its place in them.
	UnavailableFragments []uint32
}

// Peek lists up to limit messages, in any state, and changes nothing. Begin with
// a nil cursor. Paging lists once each message that stays there throughout. A
// page is short only at the end, or at about 1 MiB.
func (c *Client) Peek(ctx context.Context, entity string, cursor []byte, limit int, options ...ReceiveOption) (*Page, error) {
	return c.peek(ctx, entity, nil, cursor, limit, options)
}

// PeekSession is like [Client.Peek], for one session's messages. It does not need the session's lock.
func (c *Client) PeekSession(ctx context.Context, entity, id string, cursor []byte, limit int) (*Page, error) {
	return c.peek(ctx, entity, &id, cursor, limit, nil)
}

func (c *Client) peek(ctx context.Context, entity string, session *string, cursor []byte, limit int, options []ReceiveOption) (*Page, error) {
	if limit < 1 {
		return nil, ErrInvalidArgument.Withf("cannot peek at %d messages", limit)
	}
	o := newReceiveOptions(options)
	if err := o.checkWhole("a peek"); err != nil {
		return nil, err
	}
	response, err := invoke(ctx, c, c.messaging.Peek, &api.PeekRequest{
		Entity: entity, Subqueue: o.subqueue, SessionId: session, Cursor: cursor,
		MaxMessages: uint32(min(limit, api.MaxBatchMessages)),
	}, repeatable)
	if err != nil {
		return nil, err
	}
	messages, err := decodeStored(response.Deliveries...)
	if err != nil {
		return nil, err
	}
	return &Page{Messages: messages, Cursor: response.Cursor, UnavailableFragments: response.UnavailableFragments}, nil
}
