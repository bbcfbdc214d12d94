package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type fragmentFlags struct {
	Fragment  []uint32 `xor:"choice" placeholder:"N" help:"Take from this fragment only; repeatable, or a list such as 0,2."`
	Instance  *uint32  `xor:"choice" and:"instance" placeholder:"I" help:"Take from the share of instance I, counted from 0: the fragments whose number, modulo --instances, is I."`
	Instances *uint32  `and:"instance" placeholder:"N" help:"How many instances share the fragments."`
	Group     bool     `xor:"choice" help:"Join the entity's consumer group, and take from the fragments that it assigns. --wait is then at least 3s."`
}

func (cmd *receiveCommand) checkFragmentFlags() error {
	switch chosen := cmd.choice() != nil || cmd.Group; {
	case chosen && (cmd.Session != nil || len(cmd.Sequence) > 0):
		return errors.New("--session and --sequence say where the messages are; leave out --fragment, --instance and --group")
	case cmd.Group && (cmd.dead() || cmd.AnySession):
		return errors.New("--group does not go with --dlq, --transfer-dlq or --any-session; use --fragment or --instance")
	case cmd.Group:
		cmd.Wait.Duration = max(cmd.Wait.Duration, minGroupWait)
	}
	return nil
}

func (f fragmentFlags) choice() []client.ReceiveOption {
	if f.Instance != nil && f.Instances != nil {
		return []client.ReceiveOption{client.Instance(int(*f.Instance), int(*f.Instances))}
	}
	var fragments []int
	for _, fragment := range f.Fragment {
		fragments = append(fragments, int(fragment))
	}
	if len(fragments) == 0 {
		return nil
	}
	return []client.ReceiveOption{client.FromFragments(fragments[0], fragments[1:]...)}
}

const (
	// minGroupWait gives the other members time to hand fragments over.
	minGroupWait = 3 * time.Second
	// A fetch is never canceled, which could leave messages locked, and so waits only briefly.
	groupFetchWait = 250 * time.Millisecond
)

// A groupReception prints the messages of several fragments, one batch at a time.
type groupReception struct {
	*reception
	// mu guards the reception and failure.
	mu      sync.Mutex
	failure error
	leave   context.CancelFunc
	idle    *time.Timer
}

func (r *reception) takeInGroup(ctx context.Context) error {
	staying, leave := context.WithCancel(ctx)
	defer leave()
	g := &groupReception{reception: r, leave: leave, idle: time.AfterFunc(r.Wait.Duration, leave)}
	defer g.idle.Stop()
	// The wait is no reason to leave in silence a broker that was never reached.
	if _, err := r.client.Members(ctx, r.Entity); err != nil {
		return err
	}
	note := func(change string) func(*client.Assignment) {
		return func(a *client.Assignment) {
			if out := r.list.out; !out.json && staying.Err() == nil {
				out.notef("fragment %d is %s", a.Fragment, change)
			}
		}
	}
	err := r.client.JoinGroup(staying, r.Entity, func(owning context.Context, a *client.Assignment) error {
		err := g.takeFragment(ctx, owning, a)
		if err != nil && !errors.Is(err, client.ErrFragmentLost) {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.failure = cmp.Or(g.failure, err)
			leave()
			return nil
		}
		return err
	}, holder(), client.OnAssigned(note("assigned")), client.OnRevoked(note("revoked")))
	return cmp.Or(g.failure, err)
}

func (g *groupReception) takeFragment(ctx, owning context.Context, a *client.Assignment) (err error) {
	in, tidying := newIntake(g.client.Receiver(g.Entity, client.Under(a))), context.WithoutCancel(ctx)
	renewing, stopRenewing := context.WithCancel(tidying)
	defer stopRenewing()
	go in.locks.renew(renewing)
	for err == nil && owning.Err() == nil {
		g.mu.Lock()
		limit := max(min(g.wanted(), g.fetchLimit()), 1)
		g.mu.Unlock()
		next := in.fetch(tidying, limit, groupFetchWait)
		if err = next.err; len(next.messages) > 0 {
			err = g.print(ctx, in, next.messages)
		}
	}
	return cmp.Or(err, g.finish(ctx, in))
}

// print leaves the messages that are beyond the count to be put back.
func (g *groupReception) print(ctx context.Context, in *intake, messages []*client.Received) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.failure != nil || g.wanted() == 0 {
		return nil
	}
	g.idle.Stop()
	g.failure = g.deliver(ctx, in, messages[:min(len(messages), g.wanted())])
	if g.idle.Reset(g.Wait.Duration); g.wanted() == 0 {
		g.leave()
	}
	return g.failure
}

// noteOwners explains why a receiver outside the group may have got nothing.
func (r *reception) noteOwners(ctx context.Context) {
	if r.Group || r.dead() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	members, _ := r.client.Members(ctx, r.Entity) // it is only a hint
	if slices.ContainsFunc(members, func(m *api.Member) bool { return len(m.Owned) > 0 }) {
		r.list.out.notef("its consumer group owns fragments, which give others nothing; see `busctl group show %s`, or add --group", r.Entity)
	}
}
