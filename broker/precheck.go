package broker

import "github.com/busd/busd/api"

// CheckMessage says whether [Broker.Send] would refuse a message for what is in it.
func (b *Broker) CheckMessage(name string, m *api.Message) error {
	e, err := b.entity(name)
	if err != nil {
		return err
	}
	_, refusal := e.encodeRouted(m, &api.Message{})
	return api.OrNil(refusal)
}

// encodeRouted is like encode, and also refuses a message that has no place.
func (e *entity) encodeRouted(m, decoded *api.Message) ([]byte, *api.Error) {
	encoded, err := e.encode(m, decoded)
	if err == nil {
		_, err = e.root().current.Load().route(decoded)
	}
	return encoded, err
}
