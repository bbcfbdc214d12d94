package client_test

import (
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// The SDK renews by the real clock. The broker's is the test's, so that no lock is lost to a slow machine.
const shortLock = time.Second

// lockedUntil is the end of the lock on the queue's one held session, or else on its one held message.
func (r *rig) lockedUntil() time.Time {
	r.t.Helper()
	locks, err := r.direct.Monitor().Locks(r.ctx, &api.ListLocksRequest{Entity: "q"})
	require.NoError(r.t, err)
	if len(locks.Sessions) == 1 {
		return time.UnixMicro(locks.Sessions[0].LockedUntilUnixMicros)
	}
	require.Len(r.t, locks.Messages, 1)
	return time.UnixMicro(locks.Messages[0].LockedUntilUnixMicros)
}

// outliveLock moves the clock past the lock's first end, in steps that each need a renewal.
func (r *rig) outliveLock(clock *clockwork.FakeClock) {
	r.t.Helper()
	for range 2 {
		clock.Advance(shortLock * 6 / 10)
		r.await("the lock is renewed", func() bool { return clock.Until(r.lockedUntil()) > shortLock/2 })
	}
}

func TestSlowHandlerNeitherStarvesOthersNorLosesItsLock(t *testing.T) {
	t.Parallel()
	for name, quick := range map[string]int{"from the start": 0, "after a fast phase": 500} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const total = 3000
			clock := clockwork.NewFakeClock()
			r := newTimedRig(t, clock, client.Fragments(4), client.LockDuration(shortLock))
			r.fill(total)
			handle, letGo := r.blockFrom(quick)
			slow := r.process(r.Client, handle)
			r.await("it is stuck", func() bool { return slow.handled() > quick })

			other := r.process(r.direct, succeed)
			r.await("the other has done all the rest", func() bool {
				counts := r.counts()
				return counts.Active+counts.Locked == 1
			})
			r.outliveLock(clock)
			letGo()
			r.awaitEmpty()
			slow.drain(t)
			other.drain(t)
			assert.Equal(t, []int{quick + 1, total - quick - 1}, []int{slow.handled(), other.handled()})
		})
	}
}

func TestRenewalGoesOnAfterAnOutageLongerThanTheRetryTime(t *testing.T) {
	t.Parallel()
	clock := clockwork.NewFakeClock()
	r := newTimedRig(t, clock, client.LockDuration(shortLock))
	r.fill(1)
	handle, letGo := r.blockFrom(0)
	p := r.process(r.dial(r.proxy.addr(), client.RetryFor(0)), handle)
	r.await("it is taken", func() bool { return p.handled() == 1 })

	r.proxy.sever()
	time.Sleep(shortLock * 2 / 3) // past the next renewal
	r.proxy.point(r.node.Addr())
	r.outliveLock(clock)
	letGo()
	r.awaitEmpty()
	p.finish(t)
	assert.Equal(t, 1, p.handled())
}

func TestSessionLockIsRenewed(t *testing.T) {
	eachTimedLayout(t, func(t *testing.T, r *rig, clock *clockwork.FakeClock) {
		r.fillSessions(1, "a")
		m := r.fetch(r.accept("a"), "a/0")[0]
		r.outliveLock(clock)
		until, err := m.Renew(r.ctx)
		require.NoError(t, err)
		assert.Greater(t, until.Sub(m.LockedUntil), shortLock)
		require.NoError(t, m.Complete(r.ctx))
	}, client.Sessions(), client.LockDuration(shortLock))
}
