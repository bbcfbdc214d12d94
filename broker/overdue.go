package broker

import "context"

// FireTimers returns once all that is due has happened, in the stores that this node leads.
func (b *Broker) FireTimers(ctx context.Context) error {
	for _, slot := range b.slots() {
		if leader := slot.leader.Load(); leader != nil {
			if err := leader.FireTimers(ctx); err != nil {
				return err
			}
		}
	}
	b.transactions.Expire()
	b.deleteAllIdle()
	return nil
}
