package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/busd/busd/api"
)

// A receiver holds each message from its arrival until it is settled or its lock
// has run out, so that it can renew the lock, or release it on closing.

// hold and unhold must be called with mu held.
func (r *Receiver) hold(m *Received) {
	r.held = append(r.held, m)
	m.heldAt = len(r.held)
}

func (r *Receiver) unhold(m *Received) {
	if m.heldAt == 0 {
		return
	}
	n := len(r.held) - 1
	r.held[m.heldAt-1], r.held[n].heldAt = r.held[n], m.heldAt
	r.held[n], m.heldAt = nil, 0
	r.held = r.held[:n]
}

func (r *Receiver) letGo(_ Outcome, messages []*Received) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range messages {
		m.disowned = true
		r.unhold(m)
	}
}

// settlementFailed has nothing to do: the lock runs out, and no other message waits for it.
func (*Receiver) settlementFailed() {}

func (r *Receiver) extend(ctx context.Context, m *Received) (time.Time, error) {
	response, err := r.renew(ctx, []*Received{m})
	return timeOf(response.GetLockedUntilUnixMicros()), err
}

// tendLocks must be called with mu held. It renews a lock once a third of it has
// passed, which leaves time for a slow answer and for another try.
func (r *Receiver) tendLocks(now time.Time) {
	var due []*Received
	for _, m := range slices.Backward(r.held) { // unhold moves only the last
		switch {
		case m.renewing:
		case !m.keepLocked && now.Sub(m.granted) > m.lockDuration:
			r.unhold(m)
		case m.keepLocked && now.Sub(m.granted) > m.lockDuration/3:
			m.renewing = true
			due = append(due, m)
		}
	}
	for chunk := range slices.Chunk(due, api.MaxBatchMessages) {
		go func() { _, _ = r.renew(r.client.open, chunk) }() // a lost lock is reported when the message is settled
	}
}

func (r *Receiver) renew(ctx context.Context, messages []*Received) (*api.RenewResponse, error) {
	request := &api.RenewRequest{Entity: r.entity}
	for _, m := range messages {
		request.LockTokens = append(request.LockTokens, m.token[:])
	}
	asked := time.Now()
	response, err := invoke(ctx, r.client, r.client.messaging.Renew, request, repeatable)

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range messages {
		if m.renewing = false; err != nil {
			m.keepLocked = m.keepLocked && (ctx.Err() != nil || errors.Is(err, ErrUnavailable)) // the lock may outlast an outage
		} else if response.LockDuration != nil {
			m.granted, m.lockDuration = asked, response.LockDuration.AsDuration()
		}
	}
	for _, failure := range response.GetFailures() {
		messages[failure.Index].keepLocked = false
	}
	return response, err
}
