package broker

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
)

// Messages whose release fails may stay locked, and the session's next receive would pass them.
func TestFailedReleaseEndsASessionsReceiving(t *testing.T) {
	n := newNode(t, 2)
	n.create(withSessions())
	n.send(inSession("s", 3)...)
	e, granted := n.entityByName("q"), n.accept("q", nil)
	r, err := n.Receiver("q", api.Subqueue_SUBQUEUE_MAIN, granted.Token)
	require.NoError(t, err)
	first, err := r.Receive(ended(), 1, MaxResponseBytes)
	require.NoError(t, err)
	require.Len(t, first.Deliveries, 1)
	second := &fragment.Haul{Bytes: MaxResponseBytes}
	require.Nil(t, e.leader(0).TakeFromSession(e.id(0).Entity, 0, fragment.Token(granted.Token), 1, false, second))
	require.Len(t, second.Found, 1)

	n.setEnabled(e.slot(0).ID(), false)
	n.await("the store is down", func() bool { return !e.up(0) && e.leader(0) == nil })

	t.Run("on its host", func(t *testing.T) {
		_, err := host{Broker: n.Broker}.lend(t.Context(), new(loan), e, second, 1)
		require.Equal(t, errNotLed, err, "the caller is told to come again with more room")
	})
	t.Run("as does a failed deletion", func(t *testing.T) {
		_, err := r.Delete(slices.Clone(first.Deliveries))
		require.True(t, api.AsError(err).GetOutcomeUnknown(), "%v", err)
	})
	t.Run("whatever became of the messages before it", func(t *testing.T) {
		_, err := r.Delete([]*api.Delivery{{LockToken: []byte("no lock")}, first.Deliveries[0]})
		require.True(t, api.AsError(err).GetOutcomeUnknown(), "%v", err)
	})
	t.Run("by its receiver", func(t *testing.T) {
		err := r.Release(first.Deliveries)
		require.True(t, api.AsError(err).GetOutcomeUnknown(), "%v", err)
	})
}

// The next call has a receiver of its own, and perhaps another node, so nothing can be remembered for it.
func TestPartlyFailedDeletionKeepsASessionsOrder(t *testing.T) {
	n := newNode(t, 2)
	n.create(&api.Settings{Sessions: new(true), Fragments: new(uint32(2))})
	id, e := keyIn(0, 0), n.entityByName("q")
	n.send(inSession(id, 3)...)
	granted := n.accept("q", &id)
	require.NotEqual(t, e.slot(0), e.slot(1))
	n.setEnabled(e.slot(1).ID(), false)
	n.await("the other store is down", func() bool { return !e.up(1) })

	var got []string
	for _, count := range []int{2, 1} {
		r, err := n.Receiver("q", api.Subqueue_SUBQUEUE_MAIN, granted.Token)
		require.NoError(t, err)
		taken, err := r.Receive(ended(), count, MaxResponseBytes)
		require.NoError(t, err)
		if count == 2 {
			taken.Deliveries[1].LockToken[1] = 1 // its deletion goes to the fragment that is down, and its lock stays
		}
		deleted, err := r.Delete(taken.Deliveries)
		require.NoError(t, err)
		got = append(got, n.ids(deleted.Deliveries)...)
	}
	require.Equal(t, []string{id + "-0", id + "-1", id + "-2"}, got)
	require.EqualValues(t, 1, n.queue().Counts.Locked)
}

// After a power loss, a store's log may also have more of an entity's fragments than the catalog here.
func TestTransfersResumeWhenTheCatalogTellsOfTheirFragmentLate(t *testing.T) {
	n := newNode(t, 3)
	n.addQueue("end", nil)
	n.create(&api.Settings{ForwardTo: new("end"), Fragments: new(uint32(2))})
	source, target := n.storesOf("q")[1], n.storesOf("end")[0]
	require.NotContains(t, n.storesOf("q"), target)
	n.setEnabled(target, false)
	n.sendTo(1, 2)
	n.awaitCounts("q", &api.Counts{Transfer: 2})

	wide := n.entityByName("q").definition()
	narrow := wide.CloneVT()
	narrow.Stores = narrow.Stores[:1]
	n.setEnabled(source, false)
	n.await("the transfer has stopped", func() bool {
		n.pumps.mu.Lock()
		defer n.pumps.mu.Unlock()
		return len(n.pumps.woken) == 0
	})
	n.mu.Lock()
	n.publish(narrow)
	n.mu.Unlock()
	n.setEnabled(source, true)
	n.setEnabled(target, true)
	n.admin.Lock()
	n.spread(wide)
	n.admin.Unlock()
	n.awaitCounts("end", &api.Counts{Active: 2})
}

// A delayedDrawer is a taker with something to do before each draw.
type delayedDrawer struct {
	*taker
	delay func()
}

func (d delayedDrawer) ready() bool {
	d.delay()
	return d.taker.ready()
}

// The draw then uses up the announcement that was to wake the receiver.
func TestChoosingReceiverLeavesANodeThatIsCutOffDuringItsDraw(t *testing.T) {
	t.Parallel()
	s := foundThree(t)
	m := s.members[0].Load()
	b := m.broker.Load()
	require.NoError(t, s.log.explain(s.until("the node has an empty queue", func() error {
		_, _ = b.CreateEntity(&api.CreateEntityRequest{Name: "chosen"}) // the lookup says whether any attempt made it
		_, err := b.entity("chosen")
		return err
	})))
	n, e := &node{Broker: b, t: t}, b.entityByName("chosen")
	from := &choice{fragments: api.FragmentSetOf(0)}
	r := &Receiver{entity: e, list: e.list(fragment.Main), from: from}
	d := delayedDrawer{&taker{Receiver: r, catch: &catch{Haul: fragment.Haul{Bytes: 1}}, wanted: 1, lent: new(loan)}, func() {
		m.plug.pull()
		n.await("the node is cut off", func() bool { return b.CheckInTouch() != nil })
	}}

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	e.hubs[fragment.Main].announce(0)
	err := e.awaitNews(ctx, fragment.Main, from, d)
	require.True(t, api.AsError(err).GetNodeIsolated(), "%v", err)
}

// After a power loss, a node can lead a store before its catalog has caught up with that store's entities.
func TestTransfersResumeWhenTheCatalogTellsOfTheirSourceLate(t *testing.T) {
	n := newNode(t, 2)
	n.addQueue("end", nil)
	n.addQueue("feed", &api.Settings{ForwardTo: new("end")})
	source, target := n.storesOf("feed")[0], n.storesOf("end")[0]
	require.NotEqual(t, source, target)
	n.setEnabled(target, false)
	n.post("feed", numbered("m", 2)...)
	n.awaitCounts("feed", &api.Counts{Transfer: 2})

	feed := n.entityByName("feed")
	n.setEnabled(source, false)
	n.mu.Lock()
	n.withdraw(feed)
	n.mu.Unlock()
	n.setEnabled(source, true)
	n.setEnabled(target, true)
	n.admin.Lock()
	n.spread(feed.definition())
	n.admin.Unlock()
	n.awaitCounts("end", &api.Counts{Active: 2})
}
