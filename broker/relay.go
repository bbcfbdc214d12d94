package broker

import (
	"cmp"
	"crypto/rand"
	"slices"
	"sync"

	"github.com/busd/busd/api"
	"github.com/busd/busd/cluster"
)

// A Relay is a [Sender] for callers that cannot resend. It numbers their frames,
// and resends them itself through a change of leader, so each is stored once and in order.
type Relay struct {
	broker *Broker
	entity string
	id     [senderIDBytes]byte
	whole  bool

	mu         sync.Mutex
	stream     *Sender
	epoch      uint64
	sent       uint64
	unanswered []*relayed
}

type relayed struct {
	frame   *api.SendFrame
	sending *Sending
	resent  bool
}

// Relay returns a relay to an entity.
func (b *Broker) Relay(entity string) *Relay {
	r := &Relay{broker: b, entity: entity}
	r.open()
	return r
}

func (r *Relay) open() {
	rand.Read(r.id[:])
	r.restart()
}

// Send starts encoded messages on their way, as in [api.SendFrame]. wait returns a
// result for each. Every wait must be called, in order, and at most
// [api.MaxUnansweredFrames] may be outstanding.
func (r *Relay) Send(messages [][]byte, batchSizes []uint32) (wait func() []*api.SendResult) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := &relayed{frame: &api.SendFrame{Number: r.sent + 1, Messages: messages, BatchSizes: batchSizes}}
	r.sent += uint64(max(cmp.Or(len(batchSizes), len(messages)), 1))
	r.unanswered = append(r.unanswered, f)
	r.start(f)
	return func() []*api.SendResult { return r.wait(f) }
}

func (r *Relay) start(f *relayed) {
	f.frame.OldestUnanswered, f.frame.FirstAttempt = r.unanswered[0].frame.Number, !f.resent
	var err error
	if f.sending, err = r.stream.Send(f.frame); err != nil {
		f.sending = refusedSend(len(f.frame.Messages), api.AsError(err))
	}
}

func (r *Relay) wait(f *relayed) []*api.SendResult {
	var patience cluster.Patience
	results, err := f.sending.Wait()
	for ; err != nil && patience.Again(f.sending.entity.slot(0).Group); results, err = f.sending.Wait() {
		r.restart()
	}
	if err != nil {
		results, _ = refusedSend(len(f.frame.Messages), cluster.ErrLostLeader).Wait()
	}
	for _, result := range results {
		if f.resent && result.Error != nil && !result.Error.Is(api.ErrOutOfOrder) {
			result.Error = result.Error.Unsure()
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unanswered = slices.Delete(r.unanswered, 0, 1)
	return results
}

// restart resends the unanswered frames on a new stream.
func (r *Relay) restart() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.unanswered {
		f.sending.abandon()
	}
	r.epoch++
	r.stream, _ = r.broker.Sender(&api.SendFrame{Entity: r.entity, Sender: r.id[:], Epoch: r.epoch}) // it is well formed
	r.stream.relayed = true
	r.stream.whole = r.whole
	for _, f := range r.unanswered {
		f.resent = true
		r.start(f)
	}
}
