package broker

import "github.com/busd/busd/api"

// WholeRelay is like [Broker.Relay], but a batch is refused whole if one of its
// messages is. It is for callers who can give a batch only one answer.
func (b *Broker) WholeRelay(entity string) *Relay {
	r := &Relay{broker: b, entity: entity, whole: true}
	r.open()
	return r
}

func (s *Sending) whole() bool { return s.sender != nil && s.sender.whole }

// admitBatches checks each batch and claims room for it, before any of it is given to a fragment.
func (s *Sending) admitBatches() {
	var m api.Message
	messages, results := s.frame.Messages, s.results
	for _, size := range s.frame.BatchSizes {
		var err *api.Error
		bytes := 0
		for _, encoded := range messages[:size] {
			if bytes += len(encoded); err == nil && size > 1 { // a lone one is checked as it is split
				err = s.admit(encoded, &m)
			}
		}
		if err == nil {
			err = s.room.claim(bytes)
		}
		for i := range size {
			results[i].Error = err
		}
		messages, results = messages[size:], results[size:]
	}
}

// admit refuses a message that is invalid, or whose key's fragment is known to be down.
func (s *Sending) admit(encoded []byte, m *api.Message) *api.Error {
	route, err := s.entity.inspect(s.version, encoded, m)
	if err == nil && route.Fixed && !s.version.table.Plain() {
		return s.entity.checkUp(route.Fragment)
	}
	return err
}
