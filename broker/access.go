package broker

import (
	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
)

// What an entity's kind, status and size allow.

func (e *entity) checkSendable() *api.Error {
	definition := e.definition()
	switch status := definition.Settings.GetStatus(); {
	case definition.Kind == api.Kind_KIND_SUBSCRIPTION:
		return api.ErrNotAllowed.Withf("%q is a subscription; send to its topic", e.name())
	case status == api.Status_STATUS_DISABLED || status == api.Status_STATUS_SEND_DISABLED:
		return api.ErrDisabled.Withf("%q is disabled for sending", e.name())
	}
	return nil
}

// checkFit checks a message against what the entity asks of each.
func (e *entity) checkFit(m *api.Message) *api.Error {
	if e.settings().GetSessions() && m.SessionId == nil {
		return errNeedsSession
	}
	return nil
}

var errNeedsSession = api.ErrInvalidArgument.Withf("the queue has sessions, so a message needs a session id")

func (e *entity) checkReceivable(kind fragment.Kind) error {
	if err := e.checkOpen(); err != nil || e.forwardsTo(kind) == "" {
		return err
	}
	return api.ErrNotAllowed.Withf("%q forwards these messages to %q; receive them there", e.name(), e.forwardsTo(kind))
}

func (e *entity) checkOpen() error {
	definition := e.definition()
	switch status := definition.Settings.GetStatus(); {
	case definition.Deleted:
		return notFound(definition.Kind, definition.Name)
	case definition.Kind == api.Kind_KIND_TOPIC:
		return api.ErrNotAllowed.Withf("%q is a topic; receive from %s", e.name(), api.SubscriptionName(e.name(), "NAME"))
	case status == api.Status_STATUS_DISABLED || status == api.Status_STATUS_RECEIVE_DISABLED:
		return api.ErrDisabled.Withf("%q is disabled for receiving", e.name())
	}
	return nil
}

func (e *entity) forwardsTo(kind fragment.Kind) string {
	switch kind {
	case fragment.Main:
		return e.settings().GetForwardTo()
	case fragment.DeadLetters:
		return e.settings().GetForwardDeadLettersTo()
	default:
		return ""
	}
}

// A quota is one request's claim on the room in an entity. Messages are taken
// while the entity is below its maximum size, so the last may pass it.
type quota struct {
	entity *entity
	// limit is 0 for none, and stored counts the fragments that are up.
	limit, stored, claimed int64
	// released is the entity's from before stored was read, so that what arrives later still counts.
	released int64
}

func (e *entity) quota() quota {
	q := quota{entity: e, limit: int64(min(e.settings().GetMaxSizeBytes(), 1<<62))}
	if q.limit > 0 {
		size := e.measure(q.limit)
		q.stored, q.released = size.stored, size.released
	}
	return q
}

func (q *quota) claim(bytes int) *api.Error {
	if q.limit == 0 {
		return nil
	}
	if size := q.stored + q.entity.claimed.Add(int64(bytes)) - q.released; size-int64(bytes) >= q.limit {
		q.entity.claimed.Add(-int64(bytes))
		return api.ErrEntityFull.Withf("%q is full: with this it would be %s; receive or purge messages, or raise max-size",
			q.entity.name(), api.OverLimit(int(size), int(q.limit)))
	}
	q.claimed += int64(bytes)
	return nil
}

// release is called once the fragments count the messages, or have refused them.
func (q *quota) release() {
	if q.claimed > 0 {
		q.entity.released.Add(q.claimed)
		q.claimed = 0
	}
}
