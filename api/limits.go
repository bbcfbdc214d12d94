package api

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// Limits on messages and calls.
const (
	// MaxMessageBytes is the largest body that an entity's setting can allow.
	MaxMessageBytes = 100 << 20
	// MaxHeaderBytes bounds everything in a message but its body.
	MaxHeaderBytes = 64 << 10
	// MaxKeyChars bounds a message id, session id or partition key.
	MaxKeyChars = 128
	// MaxBatchMessages bounds the messages or lock tokens in one request or frame.
	MaxBatchMessages = 10_000
	// MaxBatchBytes bounds a request or frame that has more than one message.
	MaxBatchBytes = 16 << 20
	// MaxUnansweredFrames is how many frames a sender can resend and have recognised.
	MaxUnansweredFrames = 64
	// MaxFrameBytes is the gRPC message limit, in both directions.
	MaxFrameBytes = MaxMessageBytes + 4<<20
	// MaxReasonChars bounds a dead letter's reason, and its description.
	MaxReasonChars = 4096
	// MaxRetryTime is how long after its first attempt a send or settlement can
	// be retried and still get its first result.
	MaxRetryTime = 5 * time.Minute
)

// Limits on entities.
const (
	MaxNameChars = 260
	// MaxShortNameChars is for a subscription within its topic, and for a rule.
	MaxShortNameChars = 50
	MaxFragments      = 256
	// MaxEntities counts queues, topics and subscriptions.
	MaxEntities = 100_000
	// MaxSubscriptions is for each topic, and MaxRules and MaxRuleBytes for each subscription.
	MaxSubscriptions = 10_000
	MaxRules         = 10_000
	MaxRuleBytes     = 2 << 20
	// MaxActions is how many rules of one topic can have an action, each of which can make a copy.
	MaxActions = 4_000
	// MaxHops is how many times a message can be forwarded or sent via an entity.
	MaxHops = 4
	// MaxDelay bounds a retry's delay, and the durations among an entity's settings.
	MaxDelay = 100 * 365 * day
)

// Limits on shared access keys.
const (
	// MaxKeysEach is for the namespace and for each entity, and MaxKeys for them all.
	MaxKeysEach     = 12
	MaxKeys         = 50_000
	MaxKeyNameChars = 256
	MaxSecretChars  = 256
	MaxTokenBytes   = 4 << 10
)

// Limits on sessions and transactions.
const (
	// MaxStateBytes bounds a session's state, if its entity's largest message does not.
	MaxStateBytes = 8 << 20
	// MaxTransactionItems counts a transaction's sends and settlements.
	MaxTransactionItems = 10_000
	MaxTransactionBytes = 8 << 20
	// MaxTransactionTime is how long a transaction stays open.
	MaxTransactionTime = 2 * time.Minute
)

// Limits on finding and fixing messages.
const (
	// MaxReasonGroups bounds the dead-letter reasons that one count tells apart.
	MaxReasonGroups = 100
	// MaxSoughtBytes bounds the text that is looked for in bodies.
	MaxSoughtBytes = 4 << 10
	// MaxResendBytes bounds the body of a message that replaces another.
	MaxResendBytes = 8 << 20
)

// Limits on consumer groups. A queue or subscription has one group.
const (
	// MaxMembersEach is for each group, and MaxMembers for them all.
	MaxMembersEach = 1024
	MaxMembers     = 100_000
	// MemberIDBytes is the size of the id that a member chooses.
	MemberIDBytes = 16
	// A member that is silent for its timeout loses its place and its fragments.
	MinMemberTimeout     = time.Second
	DefaultMemberTimeout = 10 * time.Second
	MaxMemberTimeout     = 5 * time.Minute
)

// CheckBatch refuses a batch that is over a limit.
func CheckBatch(messages, bytes int) error {
	if messages > MaxBatchMessages {
		return ErrTooLarge.Withf("batch has %d items, limit is %d; split it", messages, MaxBatchMessages)
	}
	if messages > 1 && bytes > MaxBatchBytes {
		return ErrTooLarge.Withf("batch is %s; split it", OverLimit(bytes, MaxBatchBytes))
	}
	return nil
}

// OverLimit words a size that is past its limit, exactly enough to tell the two apart.
func OverLimit(size, limit int) string {
	s, l := humanize.IBytes(uint64(size)), humanize.IBytes(uint64(limit))
	if s == l {
		return fmt.Sprintf("%d bytes, limit is %d (%s)", size, limit, l)
	}
	return fmt.Sprintf("%s, limit is %s", s, l)
}
