package client

import (
	"math"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

// A Setting is one choice for [Entities.Create] or [Entities.Update]. A duration
// or size of 0 means none.
type Setting func(*choices)

type choices struct {
	api.Settings
	keys         *api.KeyChanges
	rules        []*Rule
	ruled        bool
	validateOnly bool
	partition    bool
}

func collect(settings []Setting) *choices {
	all := &choices{}
	for _, set := range settings {
		set(all)
	}
	return all
}

// wireCount keeps a count that is out of range from wrapping into it.
func wireCount(n int) *uint32 { return new(uint32(min(max(int64(n), 0), math.MaxUint32))) }

// Fragments partitions a queue or topic: 1 to 256, and [Entities.Resize] adds more. With the
// default, 1, it is first in, first out.
func Fragments(n int) Setting { return func(c *choices) { c.Fragments = wireCount(n) } }

// LockDuration is how long a receiver has to settle a message: 1 s to 24 h; default 1 min.
func LockDuration(d time.Duration) Setting {
	return func(c *choices) { c.LockDuration = durationpb.New(d) }
}

// MaxDeliveries is how many failed deliveries dead-letter a message. Default 10.
func MaxDeliveries(n int) Setting { return func(c *choices) { c.MaxDeliveries = wireCount(n) } }

// DedupWindow turns duplicate detection on, at creation, and sets how long an id
// is remembered: 1 s to 7 days.
func DedupWindow(d time.Duration) Setting {
	return func(c *choices) { c.DedupWindow = durationpb.New(d) }
}

// MaxMessageSize is the largest body in bytes: 1 KiB to 100 MiB; default 1 MiB.
func MaxMessageSize(bytes int) Setting {
	return func(c *choices) { c.MaxMessageBytes = wireCount(bytes) }
}

// MaxSize refuses sends to a queue or topic while it holds so many bytes.
func MaxSize(bytes uint64) Setting { return func(c *choices) { c.MaxSizeBytes = &bytes } }

// Sessions delivers a queue's or subscription's messages by session. It is fixed at creation.
func Sessions() Setting { return func(c *choices) { c.Sessions = new(true) } }

// OrderedByKey gives a queue's or subscription's receivers one message of each key at
// a time, in order. Other keys, and messages without one, go on meanwhile. It is fixed at creation.
func OrderedByKey() Setting { return func(c *choices) { c.OrderedByKey = new(true) } }

// TimeToLive is the longest that a message sent from now on lives.
func TimeToLive(d time.Duration) Setting {
	return func(c *choices) { c.TimeToLive = durationpb.New(d) }
}

// DeadLetterOnExpiry keeps expired messages as dead letters. By default they are dropped.
func DeadLetterOnExpiry(on bool) Setting { return func(c *choices) { c.DeadLetterOnExpiry = &on } }

// DeadLetterOnFilterError dead-letters a message on which a rule fails, and is on
// by default. When it is off, that rule does not match.
func DeadLetterOnFilterError(on bool) Setting {
	return func(c *choices) { c.DeadLetterOnFilterError = &on }
}

// AutoDeleteOnIdle deletes the entity, with its messages, once it has not been used for so long.
func AutoDeleteOnIdle(d time.Duration) Setting {
	return func(c *choices) { c.AutoDeleteOnIdle = durationpb.New(d) }
}

// ForwardTo moves each message on to a queue or topic. "" turns that off.
func ForwardTo(entity string) Setting { return func(c *choices) { c.ForwardTo = &entity } }

// ForwardDeadLettersTo is like [ForwardTo], for the dead letters.
func ForwardDeadLettersTo(entity string) Setting {
	return func(c *choices) { c.ForwardDeadLettersTo = &entity }
}

// The statuses of an entity.
const (
	StatusActive          = api.Status_STATUS_ACTIVE
	StatusDisabled        = api.Status_STATUS_DISABLED
	StatusSendDisabled    = api.Status_STATUS_SEND_DISABLED
	StatusReceiveDisabled = api.Status_STATUS_RECEIVE_DISABLED
)

// Status stops or resumes sending and receiving. Messages are kept.
func Status(status api.Status) Setting { return func(c *choices) { c.Status = &status } }

// Metadata is up to 1,024 characters of the caller's own.
func Metadata(text string) Setting { return func(c *choices) { c.Metadata = &text } }

// RetryDelay is how long a message waits after its first failed delivery. Each
// further failure doubles that, up to an hour, unless [RetryBackoff] says otherwise.
func RetryDelay(first time.Duration) Setting {
	return func(c *choices) { c.RetryDelay = durationpb.New(first) }
}

// RetryBackoff sets what each failure multiplies the delay by, the longest delay,
// and the share of it, from 0 to 1, that may be added at random.
func RetryBackoff(factor float64, longest time.Duration, jitter float64) Setting {
	return func(c *choices) {
		c.RetryFactor, c.RetryMaxDelay, c.RetryJitter = &factor, durationpb.New(longest), &jitter
	}
}

// Settings chooses all that is set in the API's own form.
func Settings(settings *api.Settings) Setting {
	return func(c *choices) { proto.Merge(&c.Settings, settings) }
}

// Rules gives a new subscription exactly these rules. Without it, it gets
// $Default, which selects every message.
func Rules(rules ...*Rule) Setting { return func(c *choices) { c.rules, c.ruled = rules, true } }

// ValidateOnly checks the call and returns the entity that it would give, but changes nothing.
func ValidateOnly() Setting { return func(c *choices) { c.validateOnly = true } }
