package client

import (
	"context"
	"fmt"

	"github.com/busd/busd/api"
)

// A SenderOption has a [Sender] steer its messages. It does not reach the sends of a [Transaction].
type SenderOption func(*steering)

type steering struct {
	extract     func(*Message) string
	partitioner Partitioner
}

// KeyFrom gives a PartitionKey to each message that has neither that nor a SessionID.
// extract may be called concurrently, and a panic is that send's error.
func KeyFrom(extract func(*Message) string) SenderOption {
	return func(s *steering) { s.extract = extract }
}

// A Partitioner returns the index of a message's fragment. It may be called concurrently,
// and must not change its arguments. A panic, or an index out of range, is that send's error.
// It is called once for each message, so the SDK's retries go where the first attempt did.
type Partitioner func(m *Message, fragments []FragmentInfo) int

// FragmentInfo is what a [Partitioner] knows of a fragment. A busy sender's is about a second old at most.
type FragmentInfo struct {
	Store     uint32
	Available bool
	// Zone is that of the node that leads it, if that has one.
	Zone string
	// Region is set if the entity has regions. A message can go only to a fragment of its own.
	Region string
}

// WithPartitioner chooses the fragment of each message that has no ToFragment. The entity
// must have been made with PartitionBy(SenderChooses), which rules out what a choice of
// the sender's would break: sessions, duplicate detection and resizing.
func WithPartitioner(p Partitioner) SenderOption { return func(s *steering) { s.partitioner = p } }

// Choose calls the partitioner as a [Sender] does.
func (p Partitioner) Choose(m *Message, fragments []FragmentInfo) (index int, err error) {
	defer containPanic("partitioner", &err)
	if index = p(m, fragments); index < 0 || index >= len(fragments) {
		return 0, ErrInvalidArgument.Withf("the partitioner chose fragment %d, and they are numbered from 0 to %d", index, len(fragments)-1)
	}
	return index, nil
}

func containPanic(who string, err *error) {
	if cause := recover(); cause != nil {
		*err = ErrInvalidArgument.Withf("the %s panicked: %s", who, fmt.Sprint(cause))
	}
}

// prepare encodes a send, and returns its messages as they have been steered. The caller's stay as they are.
func (s *Sender) prepare(ctx context.Context, messages []*Message) (_ *Pending, _ []*Message, refusal *Error) {
	if s.extract != nil || s.partitioner != nil {
		if steered, err := s.steer(ctx, messages); err != nil {
			refusal = api.AsError(err).Withf("send to %q: %v", s.entity, err)
		} else {
			messages = steered
		}
	}
	return s.encode(messages...), messages, refusal
}

func (s *Sender) steer(ctx context.Context, messages []*Message) (steered []*Message, err error) {
	var known *located
	if s.partitioner != nil {
		if known, err = s.lanes.layout.await(ctx); err != nil {
			return nil, err
		}
		if !known.SenderChooses {
			return nil, ErrNotAllowed.Withf("a partitioner in the sender needs an entity whose own is %q, "+
				"or a resize or another sender could part a key's messages", SenderChooses)
		}
	}
	defer containPanic("key extractor", &err)
	for _, original := range messages {
		m := new(*original)
		if m.ID = m.idOrNew(); s.extract != nil && m.PartitionKey == "" && !m.hasSession() {
			m.PartitionKey = s.extract(m)
		}
		if s.partitioner != nil && m.ToFragment == nil {
			index, err := s.partitioner.Choose(m, known.fragments)
			if err != nil {
				return nil, err
			}
			m.ToFragment = new(uint32(index))
		}
		steered = append(steered, m)
	}
	return steered, nil
}
