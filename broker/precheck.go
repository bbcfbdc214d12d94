package broker

import "github.com/busd/busd/api"

// CheckMessage says whether [Broker.Send] would refuse a message for what is in it.
func (b *Broker) CheckMessage(name string, m *api.Message) error {
	e, err := b.entity(name)
	if err != nil {
		return err
	}
	if _, err := e.encode(m, &api.Message{}); err != nil {
		return err
	}
	return nil
}
