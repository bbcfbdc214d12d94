package main

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/client"
)

const (
	// The shortest lock lasts 1 s.
	renewalTick = 100 * time.Millisecond
	// maxRenewalGap limits the harm of a broker whose clock is ahead of ours.
	maxRenewalGap  = 10 * time.Second
	renewalsAtOnce = 64
)

// A lockKeeper renews the locks of the messages that receive has not settled yet.
type lockKeeper struct {
	mu   sync.Mutex
	held map[uint64]*heldMessage // by sequence number
}

type heldMessage struct {
	message *client.Received
	printed bool
	gap     time.Duration
	due     time.Time
}

// renew runs until ctx ends. A session's messages do not need it, since they share the session's lock.
func (k *lockKeeper) renew(ctx context.Context) {
	for tick := time.Tick(renewalTick); ctx.Err() == nil; <-tick {
		var renewals errgroup.Group
		renewals.SetLimit(renewalsAtOnce)
		for _, m := range k.due(time.Now()) {
			renewals.Go(func() error { _, err := m.Renew(ctx); return err })
		}
		_ = renewals.Wait() // a lost lock is reported when its message is settled
	}
}

func (k *lockKeeper) due(now time.Time) (messages []*client.Received) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, h := range k.held {
		if now.After(h.due) {
			h.due, messages = now.Add(h.gap), append(messages, h.message)
		}
	}
	return messages
}

// add holds messages, and returns those that are new. One that comes again, after
// a lost lock, takes the place of its first delivery.
func (k *lockKeeper) add(messages []*client.Received) (fresh []*client.Received) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, m := range messages {
		first, again := k.held[m.Sequence]
		gap := min(time.Until(m.LockedUntil)/3, maxRenewalGap)
		k.held[m.Sequence] = &heldMessage{message: m, printed: again && first.printed, gap: gap, due: time.Now().Add(gap)}
		if !again {
			fresh = append(fresh, m)
		}
	}
	return fresh
}

func (k *lockKeeper) markPrinted(messages []*client.Received) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, m := range messages {
		k.held[m.Sequence].printed = true
	}
}

// takePrinted hands over the messages that are ready to be settled.
func (k *lockKeeper) takePrinted() (messages []*client.Received) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, sequence := range slices.Sorted(maps.Keys(k.held)) {
		if h := k.held[sequence]; h.printed {
			messages = append(messages, h.message)
			delete(k.held, sequence)
		}
	}
	return messages
}

func (k *lockKeeper) empty() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.held) == 0
}
