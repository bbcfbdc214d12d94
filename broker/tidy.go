package broker

import (
	"context"
	"sync"
	"time"

	"github.com/busd/busd/api"
)

const (
	tidyEvery = time.Second
	// leftoversEvery spaces the looks at every fragment that is led here.
	leftoversEvery = 2 * api.MaxRetryTime
)

// startTidying begins the chores that go by the clock.
func (b *Broker) startTidying() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var chores sync.WaitGroup
	every := func(period time.Duration, chore func()) {
		ticker := b.opts.Clock.NewTicker(period)
		chores.Go(func() {
			defer ticker.Stop()
			for {
				select {
				case <-ctx.Done():
					return
				case <-ticker.Chan():
					chore()
				}
			}
		})
	}
	every(tidyEvery, b.tidy)
	every(leftoversEvery, func() { b.forgetLeftovers(ctx) })
	return func() {
		cancel()
		chores.Wait()
	}
}

// tidy rolls back old transactions, forgets silent members and deletes idle entities.
func (b *Broker) tidy() {
	b.transactions.Expire()
	b.groups.Expire(b.opts.Clock.Now())
	b.deleteAllIdle()
}

// FireTimers returns once all that is due has happened, in the stores that this node leads.
func (b *Broker) FireTimers(ctx context.Context) error {
	for _, slot := range b.slots() {
		if leader := slot.leader.Load(); leader != nil {
			if err := leader.FireTimers(ctx); err != nil {
				return err
			}
		}
	}
	b.tidy()
	return nil
}
