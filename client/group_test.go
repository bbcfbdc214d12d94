package client_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// fillFragments sends each of four fragments the messages with ids from first up to end.
func (r *rig) fillFragments(first, end int) {
	var pending []*client.Pending
	for _, id := range numbered(end)[first:] {
		for fragment := range uint32(4) {
			pending = append(pending, r.sender.SendAsync(r.ctx, &client.Message{ID: id, SessionID: keyFor(fragment, 4)}))
		}
	}
	r.requireStored(pending)
}

func TestReceiversKeepToTheirFragments(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(4))
	fragmentsFor := func(option client.ReceiveOption) (fragments []int) {
		receiver := r.Receiver("q", option)
		messages, err := receiver.Fetch(r.ctx, 10, 0)
		require.NoError(t, err)
		for _, m := range messages {
			fragments = append(fragments, m.Fragment())
		}
		require.NoError(t, receiver.Close(r.ctx))
		return slices.Sorted(slices.Values(fragments))
	}
	r.fillFragments(0, 1)
	assert.Equal(t, []int{1, 2}, fragmentsFor(client.FromFragments(2, 1)))
	assert.Equal(t, []int{0, 3}, fragmentsFor(client.Instance(0, 3)))
	assert.Equal(t, []int{2}, fragmentsFor(client.Instance(2, 3)))
	assert.Empty(t, fragmentsFor(client.Instance(4, 5)))
	assert.Equal(t, 3, r.receiveOne(r.Receiver("q", client.FromFragments(3))).Fragment())

	for says, option := range map[string]client.ReceiveOption{
		"no fragment 4": client.FromFragments(4), "no instance 2 among 2": client.Instance(2, 2),
		"among 0": client.Instance(0, 0), "has no fragment": client.FromFragments(-1),
	} {
		_, err := r.Receiver("q", option).Fetch(r.ctx, 1, 0)
		requireError(t, err, client.ErrInvalidArgument, surelyFailed, says)
	}
	_, err := r.Queues().Purge(r.ctx, "q", client.FromFragments(0))
	requireError(t, err, client.ErrInvalidArgument, surelyFailed, "every fragment")
}

func TestNextSessionComesFromTheChosenFragments(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(4), client.Sessions())
	r.fillFragments(0, 1)
	s, err := r.AcceptNextSession(r.ctx, "q", patience, client.Instance(2, 4))
	require.NoError(t, err)
	require.Equal(t, keyFor(2, 4), s.ID())
	_, err = r.AcceptNextSession(r.ctx, "q", 0, client.Instance(2, 4))
	require.ErrorIs(t, err, client.ErrNoSession)
}

// A team records what the members of a group do, and checks that no fragment has two owners or loses its order.
type team struct {
	*rig
	mu     sync.Mutex
	owners map[int]string
	epochs map[int]uint64
	// next is each fragment's first message that has not been handled.
	next map[int]int
}

func newTeam(t *testing.T, clock clockwork.Clock, settings ...client.Setting) *team {
	r := newTimedRig(t, clock, append(settings, client.Fragments(4))...)
	return &team{rig: r, owners: map[int]string{}, epochs: map[int]uint64{}, next: map[int]int{}}
}

func (g *team) join(name string, process processFunc, options ...client.ReceiveOption) (leave func()) {
	guarded := func(change func(*client.Assignment)) func(*client.Assignment) {
		return func(a *client.Assignment) {
			g.mu.Lock()
			defer g.mu.Unlock()
			change(a)
		}
	}
	options = append(options, client.Holder(name),
		client.OnAssigned(guarded(func(a *client.Assignment) {
			assert.Empty(g.t, g.owners[a.Fragment], "fragment %d has two owners", a.Fragment)
			assert.Greater(g.t, a.Epoch(), g.epochs[a.Fragment])
			g.owners[a.Fragment], g.epochs[a.Fragment] = name, a.Epoch()
		})),
		client.OnRevoked(guarded(func(a *client.Assignment) { delete(g.owners, a.Fragment) })))
	handle := func(_ context.Context, m *client.Received) error {
		g.mu.Lock()
		defer g.mu.Unlock()
		n, _ := strconv.Atoi(m.ID)
		assert.Equal(g.t, name, g.owners[m.Fragment()])
		assert.LessOrEqual(g.t, n, g.next[m.Fragment()], "a message of fragment %d was passed", m.Fragment())
		g.next[m.Fragment()] = max(g.next[m.Fragment()], n+1)
		return nil
	}
	ctx, cancel := context.WithCancel(g.ctx)
	done := make(chan error, 1)
	go func() { done <- process(ctx, "q", handle, options...) }()
	leave = sync.OnceFunc(func() {
		cancel()
		assert.NoError(g.t, <-done)
	})
	g.t.Cleanup(leave)
	return leave
}

// awaitShares waits until each member owns so many fragments.
func (g *team) awaitShares(want map[string]int) {
	g.t.Helper()
	g.await(fmt.Sprint("the shares are ", want), func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		shares := map[string]int{}
		for _, name := range g.owners {
			shares[name]++
		}
		return maps.Equal(want, shares)
	})
}

func (g *team) ownedBy(name string) (fragments []uint32) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for fragment := range uint32(4) {
		if g.owners[int(fragment)] == name {
			fragments = append(fragments, fragment)
		}
	}
	return fragments
}

func (g *team) awaitHandled(n int) {
	g.t.Helper()
	g.await("all are handled", func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		return maps.Equal(g.next, map[int]int{0: n, 1: n, 2: n, 3: n})
	})
}

func TestFragmentsFollowMembersAsTheyComeAndGo(t *testing.T) {
	t.Parallel()
	for name, sessions := range map[string]bool{"messages": false, "sessions": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newTeam(t, nil, client.Settings(&api.Settings{Sessions: &sessions}))
			process := g.ProcessInGroup
			if sessions {
				process = func(ctx context.Context, entity string, handle client.Handler, options ...client.ReceiveOption) error {
					return g.JoinGroup(ctx, entity, func(ctx context.Context, a *client.Assignment) error {
						return g.ProcessSessions(ctx, entity, handle, client.Under(a))
					}, options...)
				}
			}
			leave := g.join("first", process)
			g.awaitShares(map[string]int{"first": 4})
			g.join("second", process)
			g.fillFragments(0, 200)
			g.awaitShares(map[string]int{"first": 2, "second": 2})
			g.await("the listing agrees", func() bool {
				members, err := g.Members(g.ctx, "q")
				require.NoError(t, err)
				return len(members) == 2 && members[1].Name == "second" && slices.Equal(members[1].Owned, g.ownedBy("second"))
			})
			g.fillFragments(200, 400)
			leave()
			g.awaitShares(map[string]int{"second": 4})
			g.awaitHandled(400)
		})
	}
}

func TestAMemberThatIsCutOffStopsBeforeAnotherTakesOver(t *testing.T) {
	t.Parallel()
	clock := clockwork.NewFakeClock()
	g := newTeam(t, clock)
	g.sender = g.direct.Sender("q")
	g.join("cut off", g.ProcessInGroup, client.MemberTimeout(4*time.Second))
	g.awaitShares(map[string]int{"cut off": 4})
	g.fillFragments(0, 100)
	g.proxy.sever()
	g.fillFragments(100, 200)
	g.awaitShares(map[string]int{})
	clock.Advance(2 * time.Minute) // its ownership and its locks lapse
	g.join("heir", g.direct.ProcessInGroup)
	g.awaitHandled(200)

	g.proxy.point(g.node.Addr())
	g.awaitShares(map[string]int{"cut off": 2, "heir": 2})
}

func TestAMemberOwnsTheSameFragmentOfSeveralEntities(t *testing.T) {
	t.Parallel()
	r := newTimedRig(t, clockwork.NewFakeClock(), client.Fragments(4))
	r.create(r.Queues(), "payments", client.Fragments(4))
	r.create(r.Queues(), "narrow", client.Fragments(2))
	_, err := r.Sender("payments").Send(r.ctx, &client.Message{ID: "paid", PartitionKey: keyFor(3, 4)})
	require.NoError(t, err)

	found := errors.New("found")
	work := func(ctx context.Context, a *client.Assignment) error {
		if a.Fragment != 3 {
			<-ctx.Done()
			return nil
		}
		outside, err := r.Receiver("payments").Fetch(ctx, 1, 0)
		assert.NoError(t, err)
		assert.Empty(t, outside)
		_, err = r.Receiver("narrow", client.Under(a)).Fetch(ctx, 1, 0)
		assert.Error(t, err)
		own, err := r.Receiver("payments", client.Under(a)).Fetch(ctx, 1, 0)
		assert.Len(t, own, 1)
		return errors.Join(found, err)
	}
	require.ErrorIs(t, r.JoinGroup(r.ctx, "q", work, client.AlongWith("payments"), client.MemberTimeout(time.Minute)), found)
	requireError(t, r.JoinGroup(r.ctx, "q", work, client.AlongWith("narrow")), client.ErrInvalidArgument, surelyFailed, "has 4 fragments")
	requireError(t, r.JoinGroup(r.ctx, "q", work, client.MemberTimeout(time.Hour)), client.ErrInvalidArgument, surelyFailed, "timeout is 1h")
	requireError(t, r.JoinGroup(r.ctx, "nowhere", work), client.ErrNotFound, surelyFailed)
}

func TestProcessKeepsEachKeyInOrderAtAnyConcurrency(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		const each = 20
		keys := []string{"a", "b", "c", "d", "e"}
		r.fillSessions(each, keys...)
		var mu sync.Mutex
		next, left := map[string]int{}, each*len(keys)
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		require.NoError(t, r.Process(ctx, "q", func(_ context.Context, m *client.Received) error {
			mu.Lock()
			defer mu.Unlock()
			assert.Equal(t, fmt.Sprint(m.SessionID, "/", next[m.SessionID]), m.ID)
			if next[m.SessionID]%3 == 0 && m.DeliveryCount == 1 {
				return errors.New("not yet")
			}
			next[m.SessionID]++
			if left--; left == 0 {
				cancel()
			}
			return nil
		}, client.Concurrency(16)))
		require.Zero(t, left)
	}, client.OrderedByKey())
}
