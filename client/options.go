package client

import (
	"time"

	"github.com/busd/busd/api"
)

type receiveOptions struct {
	subqueue    api.Subqueue
	deleting    bool
	holder      string
	maxPrefetch int
	concurrency int
	drainTime   time.Duration
	onError     func(*Received, error)
	from        *api.FragmentChoice
	assignment  *Assignment
	groupOptions
}

func newReceiveOptions(options []ReceiveOption) receiveOptions {
	o := receiveOptions{maxPrefetch: 1024, concurrency: 1, drainTime: 30 * time.Second}
	o.memberTimeout = api.DefaultMemberTimeout
	for _, option := range options {
		option(&o)
	}
	return o
}

// A ReceiveOption changes a default of the calls that receive, peek or purge, where it applies.
type ReceiveOption func(*receiveOptions)

// DeadLetters reads the entity's dead-letter queue.
func DeadLetters() ReceiveOption {
	return func(o *receiveOptions) { o.subqueue = api.Subqueue_SUBQUEUE_DEAD_LETTER }
}

// TransferDeadLetters reads the messages that could not be forwarded, or sent via the entity.
func TransferDeadLetters() ReceiveOption {
	return func(o *receiveOptions) { o.subqueue = api.Subqueue_SUBQUEUE_TRANSFER_DEAD_LETTER }
}

// Holder names this receiver in listings of sessions and members. The default is its network address.
func Holder(name string) ReceiveOption { return func(o *receiveOptions) { o.holder = name } }

// ReceiveAndDelete removes each message before it is handed out, so that a crash
// in its handling loses it. One whose removal fails may be handed out and come
// again. Messages are still prefetched under locks.
func ReceiveAndDelete() ReceiveOption { return func(o *receiveOptions) { o.deleting = true } }

// MaxPrefetch bounds the messages taken ahead of the caller; default 1,024. Within
// that, a receiver takes only what its caller gets through in about 50 ms, and
// 32 MiB at most. With 0 it takes only what is being waited for.
func MaxPrefetch(n int) ReceiveOption { return func(o *receiveOptions) { o.maxPrefetch = max(n, 0) } }

// Concurrency sets how many handlers [Client.Process] runs at once. With the
// default, 1, they see each fragment's messages in order, but for redeliveries.
// For [Client.ProcessSessions] it is how many sessions are worked on at once; default 8.
func Concurrency(n int) ReceiveOption { return func(o *receiveOptions) { o.concurrency = n } }

// DrainTime sets how long [Client.Process] lets its handlers go on after its
// context has ended, before it cancels theirs. Default 30 s.
func DrainTime(d time.Duration) ReceiveOption { return func(o *receiveOptions) { o.drainTime = d } }

// OnError takes the errors that [Client.Process] carries on after, in place of the
// log: a handler's, a settlement's, or, with a nil message, a receive's. It may
// be called concurrently.
func OnError(report func(*Received, error)) ReceiveOption {
	return func(o *receiveOptions) { o.onError = report }
}
