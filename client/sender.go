package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync/atomic"

	"github.com/busd/busd/api"
)

// A Sender sends to one entity. Its messages with one key are stored once and in
// the order sent, through pipelining and its own retries.
type Sender struct {
	client *Client
	entity string
	id     [16]byte
	// scattered is set while its frames go to several fragments each.
	scattered atomic.Bool
	pipeline  *pipeline[*Pending, api.SendFrame, api.SendResponse]
}

// Sender returns the client's sender for an entity.
func (c *Client) Sender(entity string) *Sender {
	return shared(c, c.senders, entity, func() *Sender {
		s := &Sender{client: c, entity: entity}
		rand.Read(s.id[:])
		s.pipeline = newPipeline(c, sendProtocol{s})
		return s
	})
}

// A SendResult is what became of one message.
type SendResult struct {
	// ID is set even when the send failed. After an unknown outcome, sending again
	// with this ID is safe on an entity that detects duplicates.
	ID string
	// Sequence is that of the first copy, for a Duplicate.
	Sequence  uint64
	Duplicate bool
	Err       error
}

// Fragment is the index of the fragment that holds the message.
func (r SendResult) Fragment() int { return int(api.FragmentOf(r.Sequence)) }

// Send stores a message. Once it returns nil, the message is on disk.
//
// It returns [ErrStoreUnavailable] at once if the message has a key whose store
// is down. If ctx ends after the message has left, the outcome is unknown.
func (s *Sender) Send(ctx context.Context, m *Message) (SendResult, error) {
	results, err := s.SendBatch(ctx, []*Message{m})
	return results[0], err
}

// SendBatch stores up to 10,000 messages or 16 MiB, and returns a result for
// each, with the first error among them. Its keyless messages stay together on
// one fragment, and the others are stored all or none for each fragment.
func (s *Sender) SendBatch(ctx context.Context, messages []*Message) ([]SendResult, error) {
	p := s.start(ctx, messages...)
	select {
	case <-p.done:
	case <-ctx.Done():
		if p.claimed.CompareAndSwap(false, true) {
			p.fail(withOutcome(ctx.Err(), false))
		}
	}
	return p.wait(ctx)
}

// SendAsync queues a message and returns, so that one goroutine can keep many in
// flight. m may be reused at once. It waits only while 16 MiB are queued, and ctx
// bounds only that wait.
func (s *Sender) SendAsync(ctx context.Context, m *Message) *Pending { return s.start(ctx, m) }

// CancelScheduled removes messages that are still waiting for their time, by the
// sequence numbers of their sends. It tries them all, and returns the first error:
// [ErrMessageNotFound] for one that has become active or was cancelled before.
func (s *Sender) CancelScheduled(ctx context.Context, sequences ...uint64) error {
	request := &api.CancelScheduledRequest{Entity: s.entity, Sequences: sequences}
	response, err := invoke(ctx, s.client, s.client.messaging.CancelScheduled, request, onceOnly)
	if failures := response.GetFailures(); len(failures) > 0 {
		return failures[0].Error
	}
	return err
}

// Flush waits until the sends made so far have their results.
func (s *Sender) Flush(ctx context.Context) error { return s.pipeline.flush(ctx) }

// A Pending is a send under way.
type Pending struct {
	operationState
	messages []outgoing
	one      [1]outgoing // spares most sends an allocation
	done     chan struct{}
}

type outgoing struct {
	encoded *[]byte
	result  SendResult
}

func (s *Sender) start(ctx context.Context, messages ...*Message) *Pending {
	p := &Pending{done: make(chan struct{})}
	p.messages, p.items = p.one[:0], len(messages)
	var err *Error
	for _, m := range messages {
		out := outgoing{result: SendResult{ID: m.idOrNew()}}
		out.encoded = m.encode(out.result.ID)
		p.messages, p.bytes = append(p.messages, out), p.bytes+len(*out.encoded)
		if len(*out.encoded) > api.MaxMessageBytes+api.MaxHeaderBytes { // it would break the stream
			err = ErrTooLarge.Withf("send to %q: message is %s", s.entity, api.OverLimit(len(*out.encoded), api.MaxMessageBytes))
		}
	}
	if err = cmp.Or(err, api.AsError(api.CheckBatch(p.items, p.bytes))); err == nil && p.items > 0 {
		if err = s.pipeline.add(ctx, p); err == nil {
			return p
		}
	}
	p.claimed.Store(true)
	p.fail(err)
	return p
}

// Done is closed once the send has its result.
func (p *Pending) Done() <-chan struct{} { return p.done }

// Wait returns the send's result. If ctx ends first, the send goes on, and its outcome is unknown.
func (p *Pending) Wait(ctx context.Context) (SendResult, error) {
	if err := awaitResult(ctx, p.done); err != nil {
		return SendResult{ID: p.messages[0].result.ID, Err: err}, err
	}
	return p.messages[0].result, p.messages[0].result.Err
}

func (p *Pending) wait(ctx context.Context) (_ []SendResult, first error) {
	err := awaitResult(ctx, p.done)
	results := make([]SendResult, len(p.messages))
	for i := range results {
		if err != nil {
			results[i] = SendResult{ID: p.messages[i].result.ID, Err: err}
		} else {
			results[i] = p.messages[i].result
		}
		first = cmp.Or(first, results[i].Err)
	}
	return results, first
}

func awaitResult(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done: // a result that is there wins over ctx
		return nil
	default:
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return withOutcome(ctx.Err(), true)
	}
}

func (p *Pending) fail(err *Error) {
	for i := range p.messages {
		p.messages[i].result.Err = err
	}
	close(p.done)
}

type sendProtocol struct{ *Sender }

func (s sendProtocol) open(ctx context.Context) (api.Messaging_SendStreamClient, error) {
	return s.client.messaging.SendStream(ctx)
}

func (s sendProtocol) request(f *frame[*Pending], epoch, oldestUnanswered uint64) *api.SendFrame {
	request := &api.SendFrame{
		Entity: s.entity, Sender: s.id[:], Epoch: epoch, Number: f.number, OldestUnanswered: oldestUnanswered,
		Messages: make([][]byte, 0, len(f.ops)),
	}
	for _, p := range f.ops {
		for i := range p.messages {
			request.Messages = append(request.Messages, *p.messages[i].encoded)
		}
	}
	if len(request.Messages) > len(f.ops) {
		for _, p := range f.ops {
			request.BatchSizes = append(request.BatchSizes, uint32(p.items))
		}
	}
	return request
}

func (s sendProtocol) frameBytes() int {
	if s.scattered.Load() {
		return largeFrameBytes
	}
	return smallFrameBytes
}

// A frame that changes fragment more than scatteredMoves times is scattered.
const scatteredMoves = 4

func (s sendProtocol) answer(f *frame[*Pending], response *api.SendResponse) {
	results, moves := response.Results, 0
	for i := 1; i < len(results) && moves <= scatteredMoves; i++ {
		if api.FragmentOf(results[i].Sequence) != api.FragmentOf(results[i-1].Sequence) {
			moves++
		}
	}
	if len(results) > 4*scatteredMoves {
		s.scattered.Store(moves > scatteredMoves)
	}
	for _, p := range f.ops {
		if len(results) < len(p.messages) {
			p.fail(ErrInternal.Withf("the broker's answer has too few results"))
			continue
		}
		for i := range p.messages {
			out, result := &p.messages[i], results[i]
			api.Buffers.Put(out.encoded)
			out.encoded = nil
			out.result.Sequence, out.result.Duplicate = result.Sequence, result.Duplicate
			out.result.Err = asError(f.doubt(result.Error))
		}
		results = results[len(p.messages):]
		close(p.done)
	}
}
