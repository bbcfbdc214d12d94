package broker

import (
	"bytes"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/busd/busd/api"
)

// A Sender is one stream of a sender's frames. It is not safe for concurrent use.
type Sender struct {
	broker *Broker
	entity string
	id     []byte
	epoch  uint64
	// offset sets this sender's rotation apart from the others'.
	offset uint64
	// relayed is set for a [Relay]'s, which cannot turn to another node.
	relayed bool
	// whole is set for a [Broker.WholeRelay].
	whole bool

	last uint64
	// started counts its frames, which go by one generation of routing.
	started    int
	generation uint32
	recalled   *recollection
	// previous is the last ordered frame that each fragment was given.
	previous [api.MaxFragments]uint64
}

const senderIDBytes = 16

// Sender begins a stream from its first frame, which it does not send.
func (b *Broker) Sender(first *api.SendFrame) (*Sender, error) {
	if len(first.Sender) != senderIDBytes || first.Epoch == 0 {
		return nil, api.ErrInvalidArgument.Withf("the first frame needs a sender of %d bytes and an epoch from 1", senderIDBytes)
	}
	return &Sender{
		broker: b, entity: strings.Clone(first.Entity), id: bytes.Clone(first.Sender), epoch: first.Epoch,
		offset: xxhash.Sum64(first.Sender) >> 32,
	}, nil
}

// Send starts a frame on its way. Frames are stored in the order given. An error
// is the stream's; one that concerns only the frame is in each of its results.
func (s *Sender) Send(frame *api.SendFrame) (*Sending, error) {
	if frame.Number <= s.last || frame.OldestUnanswered == 0 || frame.OldestUnanswered > frame.Number {
		return nil, api.ErrInvalidArgument.Withf(
			"frame %d follows frame %d with oldest_unanswered %d; numbers must rise, and oldest_unanswered be from 1 to the frame's own",
			frame.Number, s.last, frame.OldestUnanswered)
	}
	if err := api.CheckBatch(len(frame.Messages), 0); err != nil {
		return nil, err
	}
	s.last = frame.Number
	sending, err := s.broker.startSend(s.entity, frame, s)
	if err != nil {
		return refusedSend(len(frame.Messages), api.AsError(err)), nil
	}
	return sending, nil
}
