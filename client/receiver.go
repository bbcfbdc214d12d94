package client

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

// A Receiver takes messages from every fragment of one entity. Close it when done.
type Receiver struct {
	source

	// closing ends when Close is called; stopped is closed once all is released, or closeErr set.
	closing context.Context
	close   context.CancelFunc
	stopped chan struct{}
	arrived chan struct{} // wakes one waiting caller, who wakes the next
	changed chan struct{} // wakes the stream's writer

	closeErr error
	// fetching is shared by the calls of Fetch, whose messages closing waits for.
	fetching sync.RWMutex

	mu      sync.Mutex
	held    []*Received
	ticking bool
	failure *failure
	prefetcher
}

// A failure reaches the callers who were waiting when it happened.
type failure struct {
	happened chan struct{}
	err      *Error
}

// Receiver returns a new receiver. It connects on first use.
func (c *Client) Receiver(entity string, options ...ReceiveOption) *Receiver {
	r := &Receiver{
		source:  c.source(entity, options),
		stopped: make(chan struct{}), arrived: make(chan struct{}, 1), changed: make(chan struct{}, 1),
		failure: &failure{happened: make(chan struct{})},
	}
	r.keeper = r
	r.closing, r.close = context.WithCancel(c.open)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.receivers[r] = struct{}{}
	go r.run()
	return r
}

var errReceiverClosed = ErrClosed.Withf("the receiver is closed")

// Receive waits for a message, and returns up to limit that have arrived. Messages
// are pushed ahead of a caller who is quick to come back.
//
// When ctx ends first, the error matches ctx's, and no message is lost. The
// caller settles each message before its lock expires, or renews the lock.
func (r *Receiver) Receive(ctx context.Context, limit int) ([]*Received, error) {
	if limit < 1 {
		return nil, ErrInvalidArgument.Withf("cannot receive %d messages", limit)
	}
	for {
		messages, err := r.take(ctx, nil, min(limit, api.MaxBatchMessages), false)
		if err == nil {
			messages, err = r.handOut(messages)
		}
		if err != nil || len(messages) > 0 {
			return messages, api.OrNil(err)
		}
	}
}

// fetchGrace is how long closing lets a Fetch go on, since one that is canceled
// with its answer in transit leaves those messages locked.
const fetchGrace = 250 * time.Millisecond

// Fetch asks the broker for up to limit messages, and takes none ahead. It returns
// none, and no error, only if no fragment that is up had one within wait.
func (r *Receiver) Fetch(ctx context.Context, limit int, wait time.Duration) ([]*Received, error) {
	if limit < 1 {
		return nil, ErrInvalidArgument.Withf("cannot receive %d messages", limit)
	}
	return r.fetch(ctx, func(ctx context.Context) (*api.ReceiveResponse, error) {
		again := false
		attempt := func(ctx context.Context, request *api.ReceiveRequest, options ...grpc.CallOption) (*api.ReceiveResponse, error) {
			request.From, again = r.choiceAfter(again), true
			return r.client.messaging.Receive(ctx, request, options...)
		}
		return invoke(r.destination().on(ctx), r.client, attempt, r.request(limit, wait), repeatable)
	})
}

func (s *source) request(limit int, wait time.Duration) *api.ReceiveRequest {
	return &api.ReceiveRequest{
		Entity: s.entity, Subqueue: s.subqueue, MaxMessages: uint32(min(limit, api.MaxBatchMessages)), Wait: durationpb.New(wait),
		Encoded: true,
	}
}

// ReceiveDeferred takes deferred messages by their sequence numbers, all or none.
// It returns [ErrMessageNotFound] if one is not deferred, or is locked.
func (r *Receiver) ReceiveDeferred(ctx context.Context, sequences ...uint64) ([]*Received, error) {
	return r.fetch(ctx, func(ctx context.Context) (*api.ReceiveResponse, error) {
		request := &api.ReceiveDeferredRequest{Entity: r.entity, Sequences: sequences}
		return invoke(ctx, r.client, r.client.messaging.ReceiveDeferred, request, onceOnly)
	})
}

func (r *Receiver) fetch(ctx context.Context, call func(context.Context) (*api.ReceiveResponse, error)) ([]*Received, error) {
	r.fetching.RLock()
	defer r.fetching.RUnlock()
	if r.closing.Err() != nil {
		return nil, errReceiverClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer cancelAfter(r.closing, fetchGrace, cancel)()
	response, err := call(ctx)
	if err != nil && r.closing.Err() != nil {
		return nil, errReceiverClosed
	}
	if err != nil {
		return nil, err
	}
	messages, failure := r.decode(response)
	if failure != nil {
		return nil, failure
	}
	r.mu.Lock()
	for _, m := range messages {
		r.hold(m)
	}
	r.startTicking()
	r.mu.Unlock()
	if r.closing.Err() != nil {
		return nil, errReceiverClosed // closing releases them
	}
	messages, failure = r.handOut(messages)
	return messages, api.OrNil(failure)
}

// Close stops receiving, and releases every message that the receiver still
// holds, prefetched or handed out, without counting a delivery. It returns once
// they are free and the settlements under way have ended. If ctx ends first, the
// release goes on for as long as the client is open.
func (r *Receiver) Close(ctx context.Context) error {
	r.close()
	if err := awaitResult(ctx, r.stopped); err != nil {
		return err
	}
	return r.closeErr
}

// stop ends a closing receiver, once its stream has ended.
func (r *Receiver) stop() {
	defer close(r.stopped)
	r.fetching.Lock()
	r.mu.Lock()
	held := slices.Clone(r.held)
	r.mu.Unlock()
	r.fetching.Unlock()
	r.closeErr = cmp.Or(api.OrNil(r.release(r.client.open, held)), r.settler.flush(r.client.open))

	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	delete(r.client.receivers, r)
}

// release frees messages. A lock that is lost already is no failure.
func (r *Receiver) release(ctx context.Context, messages []*Received) *Error {
	errs, err := r.settleAndWait(ctx, Release, messages)
	for _, e := range errs {
		if e != nil && (e.Is(ErrUnavailable) || e.Is(ErrClosed)) {
			return e
		}
	}
	return err
}
