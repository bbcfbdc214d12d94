package client

import (
	"context"
	"crypto/rand"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

// An Assignment is one spell of a member's owning a fragment.
type Assignment struct {
	Fragment int

	// leases has one for each entity. It does not change once the assignment has been handed out.
	leases []*lease
	// held ends when another member may have the fragment.
	held context.Context
	lose context.CancelFunc
}

func newAssignment(fragment uint32) *Assignment {
	a := &Assignment{Fragment: int(fragment)}
	a.held, a.lose = context.WithCancel(context.Background())
	return a
}

// Under receives, or accepts the next session, from an assignment's fragment, as its
// owner. Once that is lost, receiving fails with [ErrFragmentLost].
func Under(a *Assignment) ReceiveOption { return func(o *receiveOptions) { o.assignment = a } }

// Epoch is higher than that of any earlier owner of the fragment. Keep it with
// what you write elsewhere, to refuse the writes of an owner that has been replaced.
func (a *Assignment) Epoch() uint64 { return a.leases[0].epoch }

// Lost reports whether another member may own the fragment by now.
func (a *Assignment) Lost() bool {
	// After the process has been paused, a worker may well run before the timer does.
	return a.held.Err() != nil || slices.ContainsFunc(a.leases, func(l *lease) bool { return time.Until(*l.until.Load()) <= 0 })
}

func (a *Assignment) lostError() *Error {
	return ErrFragmentLost.Withf("fragment %d of %q is no longer this member's", a.Fragment, a.leases[0].entity)
}

// epoch gives, for an entity that is not part of the assignment, one that the broker refuses.
func (a *Assignment) epoch(entity string) uint64 {
	for _, l := range a.leases {
		if sameEntity(entity)(l.entity) {
			return l.epoch
		}
	}
	return math.MaxUint64
}

func sameEntity(name string) func(string) bool {
	return func(other string) bool { return strings.EqualFold(name, other) }
}

// whenLost has stop called if the assignment, which may be nil, is lost before forget is called.
func (a *Assignment) whenLost(stop func()) (forget func()) {
	if a == nil {
		return func() {}
	}
	unregister := context.AfterFunc(a.held, stop)
	return func() { unregister() }
}

// A lease is the ownership of the fragment of one entity.
type lease struct {
	*Assignment
	member *member
	entity string
	// id is its own, so that a call that comes late cannot touch the member's next lease.
	id    [api.MemberIDBytes]byte
	epoch uint64
	// until is timed from when each call was made, so it passes before the broker's time does.
	until        atomic.Pointer[time.Time]
	stopRenewing func()
}

// askEvery spaces the asking for a fragment that its last owner is yet to give up, and the renewals that fail.
const askEvery = 100 * time.Millisecond

func (l *lease) call(ctx context.Context, release bool) (epoch uint64, _ *Error) {
	m, fragment := l.member, uint32(l.Fragment)
	ctx, cancel := context.WithTimeout(ctx, m.callTime())
	defer cancel()
	request := &api.OwnFragmentRequest{
		Entity: l.entity, Fragment: fragment, Member: l.id[:], Timeout: durationpb.New(m.memberTimeout), Epoch: l.epoch, Release: release,
	}
	until := time.Now().Add(m.memberTimeout - m.beatEvery()) // which leaves the work some time to stop
	response, err := invoke(m.client.router.toward(l.entity, fragment).on(ctx), m.client, m.client.messaging.OwnFragment, request, repeatable)
	if response.GetEpoch() != 0 {
		l.until.Store(&until)
	}
	return response.GetEpoch(), api.AsError(err)
}

// acquire reports whether it got the fragment before ctx ended.
func (l *lease) acquire(ctx context.Context) bool {
	rand.Read(l.id[:])
	for failing := false; ctx.Err() == nil; {
		// It is not canceled, or it might overtake the release that follows.
		epoch, err := l.call(context.WithoutCancel(ctx), false)
		switch {
		case epoch != 0:
			l.epoch, l.leases = epoch, append(l.leases, l)
			l.startRenewing()
			return ctx.Err() == nil
		case err != nil && !err.Retryable:
			l.member.stop(err)
		case err != nil && !failing:
			l.member.report(nil, err)
		}
		failing = err != nil
		select {
		case <-time.After(askEvery):
		case <-ctx.Done():
		}
	}
	return false
}

func (l *lease) startRenewing() {
	ctx, cancel := context.WithCancel(l.held)
	stopped := make(chan struct{})
	l.stopRenewing = func() {
		cancel()
		<-stopped
	}
	go func() {
		defer close(stopped)
		lapse := time.AfterFunc(time.Until(*l.until.Load()), l.lose)
		defer lapse.Stop()
		for pause := l.member.beatEvery(); ; {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return
			}
			switch _, err := l.call(ctx, false); {
			case err == nil:
				lapse.Reset(time.Until(*l.until.Load()))
				pause = l.member.beatEvery()
			case err.Is(ErrFragmentLost):
				l.lose()
			default:
				pause = askEvery
			}
		}
	}()
}

func (l *lease) release() {
	if l.stopRenewing != nil {
		l.stopRenewing()
	}
	_, _ = l.call(context.Background(), true) // or it lapses
}
