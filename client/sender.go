package client

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/busd/busd/api"
)

// A Sender sends to one entity. Its messages with one key are stored once and in
// the order sent, through pipelining and its own retries.
type Sender struct {
	client *Client
	entity string
	lanes  *lanes[*Pending, api.SendFrame, api.SendResponse]
	// In a cluster, keyless counts the sends without a key, whose rotation begins at turn.
	keyless *atomic.Uint64
	turn    uint64
	steering
}

type (
	sendLane  = pipeline[*Pending, api.SendFrame, api.SendResponse]
	sendSplit = split[*Pending, api.SendFrame, api.SendResponse]
)

// Sender returns the client's sender for an entity. Those with different options share its streams, and its order.
func (c *Client) Sender(entity string, options ...SenderOption) *Sender {
	layout := c.router.layoutOf(entity)
	s := shared(c, c.senders, entity, func() *Sender {
		s := &Sender{client: c, entity: entity, keyless: new(atomic.Uint64), turn: uint64(rand.Uint32())}
		s.lanes = newLanes(layout, func(to destination) *sendLane { return newPipeline(c, to, newSendProtocol(s, layout, to)) })
		return s
	})
	for _, option := range options {
		s = new(*s)
		option(&s.steering)
	}
	return s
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
// one fragment, and the others are stored all or none for each fragment; but in a
// cluster, for each key if the entity has pins or hot keys. Use a [Transaction] for all or none.
func (s *Sender) SendBatch(ctx context.Context, messages []*Message) (_ []SendResult, err error) {
	if s.client.tracer != nil {
		var span Span
		messages, span = s.traceSend(ctx, messages)
		defer func() { span.End(err) }()
	}
	whole, parts := s.start(ctx, messages)
	if len(parts) == 0 {
		results := whole.await(ctx)
		return results, failureOf(results)
	}
	results := make([]SendResult, len(messages))
	for _, part := range parts {
		answered := part.await(ctx)
		for i, position := range part.positions {
			results[position] = answered[i]
		}
	}
	return results, failureOf(results)
}

func failureOf(results []SendResult) error {
	if !slices.ContainsFunc(results, func(r SendResult) bool { return r.Err != nil }) {
		return nil
	}
	errs := make([]*Error, len(results))
	for i, result := range results {
		errs[i] = api.AsError(result.Err)
	}
	return overall(errs)
}

// SendAsync queues a message and returns, so that one goroutine can keep many in
// flight. m may be reused at once. It waits only while 16 MiB are queued, and ctx
// bounds only that wait.
func (s *Sender) SendAsync(ctx context.Context, m *Message) *Pending {
	if s.client.tracer != nil {
		traced, span := s.traceSend(ctx, []*Message{m})
		p, _ := s.start(ctx, traced)
		go p.endSpan(span)
		return p
	}
	p, _ := s.start(ctx, []*Message{m})
	return p
}

// CancelScheduled removes messages that are still waiting for their time, by the
// sequence numbers of their sends. It tries them all, and returns the first error:
// [ErrMessageNotFound] for one that has become active or was canceled before.
func (s *Sender) CancelScheduled(ctx context.Context, sequences ...uint64) error {
	request := &api.CancelScheduledRequest{Entity: s.entity, Sequences: sequences}
	response, err := invoke(ctx, s.client, s.client.messaging.CancelScheduled, request, onceOnly)
	if err != nil {
		return err
	}
	errs := make([]*Error, max(len(response.Failures), len(sequences)))
	for i, failure := range response.Failures {
		errs[i] = failure.Error
	}
	return api.OrNil(overall(errs))
}

// Flush waits until the sends made so far have their results.
func (s *Sender) Flush(ctx context.Context) error { return s.lanes.flush(ctx) }

// A Pending is a send under way.
type Pending struct {
	operationState
	messages []outgoing
	one      [1]outgoing // spares most sends an allocation
	done     chan struct{}
	// positions are its messages' places in a batch that was split among lanes.
	positions []int
}

type outgoing struct {
	encoded *[]byte
	result  SendResult
}

func (s *Sender) encode(messages ...*Message) *Pending {
	p := &Pending{done: make(chan struct{})}
	p.messages = p.one[:0]
	for _, m := range messages {
		id := m.idOrNew()
		p.add(outgoing{encoded: m.encode(id), result: SendResult{ID: id}})
	}
	return p
}

func (p *Pending) add(out outgoing) {
	p.messages, p.items, p.bytes = append(p.messages, out), p.items+1, p.bytes+len(*out.encoded)
}

// start queues a send or, if its messages are for several lanes, the parts that it returns.
func (s *Sender) start(ctx context.Context, messages []*Message) (p *Pending, parts []*Pending) {
	p, messages, err := s.prepare(ctx, messages)
	err = cmp.Or(err, api.AsError(api.CheckBatch(p.items, p.bytes)))
	for i := range p.messages {
		if size := len(*p.messages[i].encoded); size > api.MaxMessageBytes+api.MaxHeaderBytes { // it would break the stream
			err = ErrTooLarge.Withf("send to %q: message is %s", s.entity, api.OverLimit(size, api.MaxMessageBytes))
		}
	}
	if err != nil || p.items == 0 {
		p.refuse(err)
		return p, nil
	}
	s.lanes.use(ctx, func(lanes *sendSplit) {
		if len(messages) == 1 || lanes.layout == nil {
			p.queue(ctx, s.laneOf(messages[0], p.messages[0].result.ID, lanes, new(-1)))
		} else {
			parts = s.split(ctx, p, messages, lanes)
		}
	})
	return p, parts
}

func (s *Sender) split(ctx context.Context, whole *Pending, messages []*Message, lanes *sendSplit) (parts []*Pending) {
	byLane, keyless := map[*sendLane]*Pending{}, -1
	for i, m := range messages {
		lane := s.laneOf(m, whole.messages[i].result.ID, lanes, &keyless)
		if byLane[lane] == nil {
			byLane[lane] = &Pending{done: make(chan struct{})}
		}
		part := byLane[lane]
		part.add(whole.messages[i])
		part.positions = append(part.positions, i)
	}
	for lane, part := range byLane {
		part.queue(ctx, lane)
		parts = append(parts, part)
	}
	return parts
}

// laneOf foresees the broker's routing well enough to give all of a key's messages one lane.
// keyless is the fragment for a send's messages without a key, or -1 until it has one.
func (s *Sender) laneOf(m *Message, id string, lanes *sendSplit, keyless *int) *sendLane {
	layout := lanes.layout
	if layout == nil || layout.HasKeyExpr { // any two messages may then have one key
		return lanes.common
	}
	key := m.PartitionKey
	if layout.RoutesById {
		key = cmp.Or(key, id)
	}
	switch {
	case m.ToFragment != nil:
		return lanes.lane(*m.ToFragment)
	case m.hasSession():
		return lanes.lane(homeOf(layout, m.SessionID))
	case key != "":
		return lanes.lane(homeOf(layout, key))
	case *keyless < 0:
		before := s.keyless.Add(1) - 1
		stride := api.Stride(before, uint32(len(layout.Shared)))
		if layout.Sticky {
			stride = max(stride, api.StickySends)
		}
		*keyless = int(layout.Shared[(s.turn+before/stride)%uint64(len(layout.Shared))])
	}
	return lanes.lane(uint32(*keyless))
}

func (p *Pending) queue(ctx context.Context, lane *sendLane) {
	if err := lane.add(ctx, p); err != nil {
		p.refuse(err)
	}
}

func (p *Pending) refuse(err *Error) {
	p.claimed.Store(true)
	p.fail(err)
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

// await withdraws the send if ctx ends before it has left.
func (p *Pending) await(ctx context.Context) []SendResult {
	select {
	case <-p.done:
	case <-ctx.Done():
		if p.claimed.CompareAndSwap(false, true) {
			p.fail(withOutcome(ctx.Err(), false))
		}
	}
	err := awaitResult(ctx, p.done)
	results := make([]SendResult, len(p.messages))
	for i := range results {
		if err != nil {
			results[i] = SendResult{ID: p.messages[i].result.ID, Err: err}
		} else {
			results[i] = p.messages[i].result
		}
	}
	return results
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
