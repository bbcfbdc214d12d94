package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// State is where a kept store stands.
type State int

// The states of a kept store.
const (
	Disabled State = iota
	Opening
	Serving
	// Failed stores met an I/O error or a hang.
	Failed
	// Damaged stores have files that are not what they wrote.
	Damaged
	// Copying stores are closed while they take a copy of their leader's.
	Copying
)

// Status is a state, with the fault behind it if there is one.
type Status struct {
	State State
	Fault error
	// Member is the replica while it is open, and Replica its id from then on, until it is erased.
	Member  *Member
	Replica ReplicaID
}

const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 2 * time.Second
	// Each fence strands a few goroutines and the memtables, so a store that keeps
	// failing waits longer each time, and in the end for a restart.
	maxStrandedBackoff = time.Minute
	maxStrandings      = 32
)

// A Service uses an open replica, and returns when ctx ends or the replica is done.
type Service[R any] func(ctx context.Context, r Replica[R]) error

// A Keeper keeps a store in service: it opens it, and opens it again after a fault.
type Keeper[R any] struct {
	opts    Options
	machine func() Machine[R]
	serve   Service[R]

	switching sync.Mutex
	stop      func() // nil while disabled

	// These belong to the goroutine that keeps the store.
	released   chan struct{} // closed once the last opening has let go of the files
	strandings int

	mu     sync.Mutex
	status Status
	// cramped is set once a copy has found no room.
	cramped bool
}

// NewKeeper returns a keeper whose store is disabled. Each opening gets a new machine.
func NewKeeper[R any](opts Options, machine func() Machine[R], serve Service[R]) *Keeper[R] {
	return &Keeper[R]{opts: opts.withDefaults(), machine: machine, serve: serve}
}

// Enable starts to open the store, unless it is enabled already.
func (k *Keeper[R]) Enable() {
	k.switching.Lock()
	defer k.switching.Unlock()
	k.enable()
}

func (k *Keeper[R]) enable() {
	if k.stop != nil {
		return
	}
	k.set(Status{State: Opening})
	ctx, cancel := context.WithCancel(context.Background())
	var keeping sync.WaitGroup
	keeping.Go(func() { k.keep(ctx) })
	k.stop = func() {
		cancel()
		keeping.Wait()
	}
}

// Disable lets the service finish its work, and closes the store.
func (k *Keeper[R]) Disable() {
	k.switching.Lock()
	defer k.switching.Unlock()
	k.halt(Disabled)
}

func (k *Keeper[R]) halt(state State) {
	if k.stop != nil {
		k.stop()
		k.stop = nil
		k.set(Status{State: state})
	}
}

// Status says where the store stands now.
func (k *Keeper[R]) Status() Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.status
}

func (k *Keeper[R]) set(status Status) {
	defer k.opts.Changed()
	k.mu.Lock()
	defer k.mu.Unlock()
	switch was := k.status; {
	case status.Fault != nil && (was.Fault == nil || was.Fault.Error() != status.Fault.Error()):
		k.opts.Logger.Error("store is down", "cause", status.Fault)
	case status.State == Serving && was.Fault != nil:
		k.opts.Logger.Info("store is back")
	}
	status.Replica = cmp.Or(status.Replica, k.status.Replica)
	k.status = status
}

func (k *Keeper[R]) fail(fault error) {
	if errors.Is(fault, ErrDamaged) {
		k.set(Status{State: Damaged, Fault: fault})
	} else {
		k.set(Status{State: Failed, Fault: fault})
	}
}

func (k *Keeper[R]) keep(ctx context.Context) {
	backoff := minBackoff
	for k.awaitRelease(ctx) {
		if k.strandings >= maxStrandings {
			k.fail(fmt.Errorf("it failed %d times, and stays down until busd is restarted", k.strandings))
			return
		}
		began := time.Now()
		stranded, fault := k.run(ctx)
		if fault == nil {
			return
		}
		k.fail(fault)

		if time.Since(began) > maxStrandedBackoff {
			backoff = minBackoff
		}
		if !stranded {
			backoff = min(backoff, maxBackoff)
		}
		select {
		case <-time.After(backoff):
			backoff = min(2*backoff, maxStrandedBackoff)
		case <-ctx.Done():
		}
	}
}

// run opens the store and serves it, until ctx ends or a fault.
func (k *Keeper[R]) run(ctx context.Context) (stranded bool, fault error) {
	s := newReplica[R](k.opts)
	if fault = s.open(k.machine()); fault == nil {
		k.set(Status{State: Serving, Member: s.Member, Replica: s.id})
		if fault = k.serve(ctx, s); ctx.Err() != nil {
			fault = nil
		}
		if err := s.shut(); err != nil {
			fault = err
		}
	}
	s.disk.trip(ErrClosed)
	if stranded = s.disk.stranded(); stranded {
		k.strandings++
	}
	released := make(chan struct{})
	k.released = released
	go func() {
		defer close(released)
		s.disk.abandon(ErrClosed)
	}()
	if fault == nil {
		<-released
	}
	return stranded, fault
}

// awaitRelease waits out a disk call that hangs from the last opening.
func (k *Keeper[R]) awaitRelease(ctx context.Context) bool {
	stuck := time.After(k.opts.StallTimeout)
	for k.released != nil {
		select {
		case <-k.released:
			k.released = nil
		case <-stuck:
			if k.Status().State == Opening {
				k.fail(errStillInUse)
			}
		case <-ctx.Done():
			return false
		}
	}
	return ctx.Err() == nil
}
