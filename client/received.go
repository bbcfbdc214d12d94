package client

import (
	"context"
	"time"

	"github.com/busd/busd/api"
)

type lockToken = [16]byte

// A Received message is locked, and hidden from other receivers, until it is
// settled or its lock expires.
type Received struct {
	Stored
	// LockedUntil is by the broker's clock, as of delivery.
	LockedUntil time.Time

	receiver *Receiver
	token    lockToken
	size     int

	// The rest is guarded by the receiver's mutex. Times are by this process's clock.
	heldAt       int // 1 + its index among the held messages, or 0
	granted      time.Time
	lockDuration time.Duration
	keepLocked   bool
	renewing     bool
	// disowned is set once it has been settled or detached.
	disowned bool
}

// Complete removes the message. See [Receiver.Settle].
func (m *Received) Complete(ctx context.Context) error { return m.receiver.Settle(ctx, Complete, m) }

// Abandon makes the message ready again and counts the delivery. See [Receiver.Settle].
func (m *Received) Abandon(ctx context.Context) error { return m.receiver.Settle(ctx, Abandon, m) }

// DeadLetter moves the message to the dead-letter queue. See [Receiver.Settle].
func (m *Received) DeadLetter(ctx context.Context, reason, description string) error {
	return m.receiver.Settle(ctx, DeadLetter(reason, description), m)
}

// Renew extends the lock by the entity's lock duration, and returns its new end.
func (m *Received) Renew(ctx context.Context) (time.Time, error) {
	response, err := m.receiver.renew(ctx, []*Received{m})
	if err != nil {
		return time.Time{}, err
	}
	return time.UnixMicro(response.LockedUntilUnixMicros), nil
}

// Detach makes the receiver forget the message, and returns its lock token, which
// settles it on any connection. The lock is not renewed, nor released by Close.
func (m *Received) Detach() []byte {
	m.receiver.mu.Lock()
	defer m.receiver.mu.Unlock()
	m.receiver.disown(m)
	return m.token[:]
}

func (r *Receiver) decode(response *api.ReceiveResponse) ([]*Received, *Error) {
	now, duration := time.Now(), response.LockDuration.AsDuration()
	messages := make([]*Received, len(response.Deliveries))
	for i, d := range response.Deliveries {
		m := &Received{receiver: r, LockedUntil: time.UnixMicro(d.LockedUntilUnixMicros), granted: now, lockDuration: duration}
		if err := m.decode(d); err != nil {
			return nil, err
		}
		copy(m.token[:], d.LockToken)
		messages[i], m.size = m, len(d.EncodedMessage)
	}
	return messages, nil
}
