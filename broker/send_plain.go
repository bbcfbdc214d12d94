package broker

import (
	"strings"

	"github.com/busd/busd/api"
)

// Sends by callers who have no stream, and cannot resend.

// Send stores one batch, and returns a result for each message. It gives an id
// to those without one.
func (b *Broker) Send(name string, messages []*api.Message) ([]*api.SendResult, error) {
	if len(messages) == 0 {
		return nil, api.ErrInvalidArgument.Withf("the batch has no messages")
	}
	frame := &api.SendFrame{BatchSizes: []uint32{uint32(len(messages))}}
	for _, m := range messages {
		encoded, err := marshal(m)
		if err != nil {
			return nil, err
		}
		frame.Messages = append(frame.Messages, encoded)
	}
	results, err := b.sendPlain(name, frame)
	for i, result := range results {
		result.Id = strings.ToValidUTF8(messages[i].Id, "\uFFFD")
	}
	return results, err
}

// sendPlain numbers a frame itself in a cluster, so that a change of leader neither fails nor doubles it.
func (b *Broker) sendPlain(name string, frame *api.SendFrame) ([]*api.SendResult, error) {
	if b.alone() {
		return b.sendAlone(name, frame.Messages)
	}
	e, err := b.checkSend(name, frame)
	if err != nil {
		return nil, err
	}
	relay, _ := e.relays.Get().(*Relay)
	if relay == nil {
		relay = b.Relay(name)
	}
	defer e.relays.Put(relay)
	return relay.Send(frame.Messages, frame.BatchSizes)(), nil
}

// sendAlone sends a plain call's batch on a node without peers, where only a change of routing can interrupt it.
func (b *Broker) sendAlone(name string, messages [][]byte) ([]*api.SendResult, error) {
	results, waiting := make([]*api.SendResult, len(messages)), make([]int, len(messages))
	for i := range waiting {
		waiting[i] = i
	}
	var d detour
	for frame := (&api.SendFrame{Messages: messages}); ; {
		frame.BatchSizes = []uint32{uint32(len(frame.Messages))}
		sending, err := b.startSend(name, frame, nil)
		if err != nil && results[0] == nil {
			return nil, err
		} else if err != nil {
			sending = refusedSend(len(waiting), api.AsError(err))
		}
		answered, _ := sending.Wait() // only a sender's can fail
		tried := waiting
		waiting, frame = nil, &api.SendFrame{}
		for i, result := range answered {
			if result.Error != nil && results[tried[i]].GetError().GetOutcomeUnknown() {
				result.Error = result.Error.Unsure()
			}
			if results[tried[i]] = result; result.Error.Is(api.ErrRerouted) {
				waiting, frame.Messages = append(waiting, tried[i]), append(frame.Messages, messages[tried[i]])
			}
		}
		if len(waiting) == 0 || !d.again(sending.entity) {
			for _, i := range waiting {
				failure := sending.entity.detourError()
				if results[i].Error.OutcomeUnknown {
					failure = failure.Unsure()
				}
				results[i].Error = failure
			}
			return results, nil
		}
	}
}
