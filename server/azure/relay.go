package azure

import (
	"crypto/rand"
	"sync/atomic"

	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
)

// A relay numbers one link's frames, so that the broker stores them in order.
type relay struct {
	sender *broker.Sender
	next   uint64
	oldest atomic.Uint64
}

func newRelay(b *broker.Broker, entity string) (*relay, error) {
	first := &api.SendFrame{Entity: entity, Sender: make([]byte, 16), Epoch: 1}
	rand.Read(first.Sender)
	sender, err := b.Sender(first)
	r := &relay{sender: sender, next: 1}
	r.oldest.Store(1)
	return r, err
}

// send starts some batches. The waits must be called in order, and after an error from one the relay is of no more use.
func (r *relay) send(messages [][]byte, batchSizes []uint32) (wait func() ([]*api.SendResult, error)) {
	sending, err := r.sender.Send(&api.SendFrame{Number: r.next, OldestUnanswered: r.oldest.Load(), Messages: messages, BatchSizes: batchSizes})
	r.next += uint64(len(batchSizes))
	next := r.next
	return func() ([]*api.SendResult, error) {
		if err != nil {
			return nil, err
		}
		defer r.oldest.Store(next)
		return sending.Wait()
	}
}
