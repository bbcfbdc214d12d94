package broker

import (
	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
)

// What an entity's kind, status and settings allow.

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
