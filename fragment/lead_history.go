package fragment

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/busd/busd/api"
)

// maxLapsed bounds how many expired locks a store remembers.
const maxLapsed = 1 << 16

// lockHistory answers a settlement that is sent again. A lock ends only by being
// settled or by lapsing, so it is enough to remember the few that lapsed.
type lockHistory struct {
	// Nonces count up from a random start, so that no token fits another store's lock.
	last atomic.Uint64

	mu     sync.Mutex
	lapsed map[uint64]struct{}
	order  []uint64
	// Nothing is known of the nonces up to forgotten.
	forgotten uint64
}

func newLockHistory() *lockHistory {
	h := &lockHistory{lapsed: map[uint64]struct{}{}, forgotten: nonceMask + rand.Uint64N(nonceMask)}
	h.last.Store(h.forgotten)
	return h
}

func (h *lockHistory) issue() uint64 { return h.last.Add(1) }

func (h *lockHistory) lapse(nonce uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lapsed[nonce] = struct{}{}
	if h.order = append(h.order, nonce); len(h.order) > maxLapsed {
		delete(h.lapsed, h.order[0])
		h.forgotten, h.order = max(h.forgotten, h.order[0]), h.order[1:]
	}
}

func (h *lockHistory) forgetAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.forgotten = h.last.Load()
}

// firstResult is the result of settling a lock that has ended, given the low bits
// of its nonce, which are all that a token has.
func (h *lockHistory) firstResult(lowBits uint64) *api.Error {
	last := h.last.Load()
	nonce := last - (last-lowBits)&nonceMask
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, lapsed := h.lapsed[nonce]; lapsed {
		return errLockExpired
	}
	if nonce <= h.forgotten {
		return errForgotten
	}
	return nil
}
