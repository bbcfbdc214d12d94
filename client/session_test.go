package client_test

import (
	"context"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/client"
)

func (r *rig) accept(id string, options ...client.ReceiveOption) *client.Session {
	r.t.Helper()
	s, err := r.AcceptSession(r.ctx, "q", id, options...)
	require.NoError(r.t, err)
	return s
}

func (r *rig) state(s *client.Session) []byte {
	r.t.Helper()
	data, err := s.State(r.ctx)
	require.NoError(r.t, err)
	return data
}

func (r *rig) sessions() map[string]*client.SessionInfo {
	r.t.Helper()
	all := map[string]*client.SessionInfo{}
	for page, err := range r.direct.Sessions(r.ctx, "q") {
		require.NoError(r.t, err)
		for _, s := range page.Sessions {
			require.Nil(r.t, all[s.Id], "session %s is listed twice", s.Id)
			all[s.Id] = s
		}
	}
	return all
}

func (r *rig) heldSessions() (ids []string) {
	r.t.Helper()
	for id, s := range r.sessions() {
		if s.Holder != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

func TestSessionHasOneHolderWhoGetsItsMessagesInOrder(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.fillSessions(3, "a", "b")
		s := r.accept("b", client.Holder("first"))
		_, err := r.direct.AcceptSession(r.ctx, "q", "b")
		requireError(t, err, client.ErrSessionLocked, surelyFailed, "first")

		messages := r.fetch(s, "b/0", "b/1")
		assert.Same(t, s, messages[0].Session())
		require.NoError(t, messages[0].Complete(r.ctx))
		require.NoError(t, messages[1].Abandon(r.ctx))
		messages = r.fetch(s, "b/1", "b/2")
		assert.Equal(t, 2, messages[0].DeliveryCount)
		require.NoError(t, s.Settle(r.ctx, client.Complete, messages...))
		r.requireNothingFor(s)
		assert.Equal(t, []string{"a/0", "a/1", "a/2"}, idsOf(r.storedInSession("a")))
		assert.Empty(t, r.storedInSession("b"))

		late := r.sender.SendAsync(r.ctx, &client.Message{ID: "late", SessionID: "b"})
		r.fetch(s, "late")
		r.requireStored([]*client.Pending{late})
	}, client.Sessions())
}

func TestAcceptNextSession(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		names := numbered(10)
		r.fillSessions(1, names...)
		var got []string
		for range names {
			s, err := r.AcceptNextSession(r.ctx, "q", 0)
			require.NoError(t, err)
			got = append(got, s.ID())
			r.fetch(s, s.ID()+"/0")
		}
		assert.ElementsMatch(t, names, got)

		const wait = 600 * time.Millisecond // more than one call to the broker
		began := time.Now()
		_, err := r.AcceptNextSession(r.ctx, "q", wait)
		requireError(t, err, client.ErrNoSession, surelyFailed)
		assert.GreaterOrEqual(t, time.Since(began), wait)

		brief, cancel := context.WithTimeout(r.ctx, time.Millisecond)
		defer cancel()
		_, err = r.AcceptNextSession(brief, "q", time.Hour)
		requireError(t, err, client.ErrTimeout, surelyFailed)

		r.send(&client.Message{SessionID: "late", ScheduledAt: time.Now().Add(50 * time.Millisecond)})
		s, err := r.AcceptNextSession(r.ctx, "q", patience)
		require.NoError(t, err)
		assert.Equal(t, "late", s.ID())
	}, client.Sessions())
}

func TestSessionCallsNeedSessions(t *testing.T) {
	r := newRig(t, client.Sessions())
	r.create(r.Queues(), "other")
	r.fillSessions(1, "a")
	_, err := r.AcceptSession(r.ctx, "other", "a")
	requireError(t, err, client.ErrNotAllowed, surelyFailed, "no sessions")
	requireError(t, r.ProcessSessions(r.ctx, "other", succeed), client.ErrNotAllowed, surelyFailed, "no sessions")
	requireError(t, r.ProcessSessions(r.ctx, "q", succeed, client.DeadLetters()), client.ErrNotAllowed, surelyFailed, "dead letters")
	requireError(t, r.Process(r.ctx, "q", succeed), client.ErrNotAllowed, surelyFailed, "session")
	r.requireUntouched(1)
}

func TestSessionStateOutlivesItsHolder(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		s := r.accept("a")
		assert.Nil(t, r.state(s))
		for _, data := range [][]byte{[]byte("paid"), {}, nil} {
			require.NoError(t, s.SetState(r.ctx, data))
			assert.Equal(t, data, r.state(s))
			require.NoError(t, s.Close(r.ctx))
			r.restart()
			r.await("the client is back", func() bool { _, err := r.Stores(r.ctx); return err == nil })
			s = r.accept("a")
			assert.Equal(t, data, r.state(s))
		}
		requireError(t, s.SetState(r.ctx, make([]byte, 2<<20)), client.ErrTooLarge, surelyFailed, "state")
	}, client.Sessions())
}

func TestClosingReleasesASession(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.fillSessions(2, "a")
		s := r.accept("a")
		m := r.fetch(s, "a/0", "a/1")[0]
		require.NoError(t, s.Close(r.ctx))
		require.NoError(t, s.Close(r.ctx))
		r.requireUntouched(2)
		_, err := s.Fetch(r.ctx, 1, 0)
		requireError(t, err, client.ErrClosed, surelyFailed)
		requireError(t, m.Complete(r.ctx), client.ErrSessionLockLost, surelyFailed)

		r.fetch(r.accept("a"), "a/0")
		require.NoError(t, r.Close())
		r.requireUntouched(2)
		assert.Empty(t, r.heldSessions())
		_, err = r.AcceptSession(r.ctx, "q", "a")
		requireError(t, err, client.ErrClosed, surelyFailed)
	}, client.Sessions())
}

func TestLostSessionLockFailsEveryCall(t *testing.T) {
	clock := clockwork.NewFakeClock()
	r := newTimedRig(t, clock, client.Sessions(), client.Fragments(4))
	r.fillSessions(2, "a")
	s := r.accept("a")
	m := r.fetch(s, "a/0")[0]
	clock.Advance(2 * time.Minute)
	r.await("it has expired", func() bool { return len(r.heldSessions()) == 0 })

	_, fetch := s.Fetch(r.ctx, 1, 0)
	_, state := s.State(r.ctx)
	_, renew := m.Renew(r.ctx)
	_, commit := r.Begin("q").SetState(s, []byte("stale")).Commit(r.ctx)
	for _, err := range []error{fetch, state, renew, commit, s.SetState(r.ctx, []byte("stale")), m.Complete(r.ctx)} {
		requireError(t, err, client.ErrSessionLockLost, surelyFailed)
	}

	next, err := r.AcceptNextSession(r.ctx, "q", patience)
	require.NoError(t, err)
	require.NoError(t, s.Close(r.ctx))
	assert.Nil(t, r.state(next))
	messages := r.fetch(next, "a/0", "a/1")
	assert.Equal(t, []int{2, 1}, []int{messages[0].DeliveryCount, messages[1].DeliveryCount})
}

func TestLostFetchReplyLetsNoLaterMessagePass(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.fillSessions(3, "a")
		s := r.accept("a")
		r.proxy.deaf.Store(true)
		var fetch errgroup.Group
		fetch.Go(func() error { _, err := s.Fetch(r.ctx, 1, 0); return err })
		r.await("it is locked", func() bool { return r.counts().Locked == 1 })
		r.proxy.cut()
		requireError(t, fetch.Wait(), client.ErrUnavailable, outcomeUnknown)

		_, err := s.Fetch(r.ctx, 1, 0)
		requireError(t, err, client.ErrSessionLockLost, surelyFailed, "given up")
		s, err = r.AcceptNextSession(r.ctx, "q", patience)
		require.NoError(t, err)
		assert.Equal(t, 1, r.fetch(s, "a/0", "a/1", "a/2")[0].DeliveryCount)
	}, client.Sessions())
}

func TestSessionReceivesAndDeletes(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.fillSessions(3, "a")
		m := r.fetch(r.accept("a", client.ReceiveAndDelete()), "a/0", "a/1")[0]
		r.requireUntouched(1)
		requireError(t, m.Abandon(r.ctx), client.ErrInvalidArgument, surelyFailed, "deleted")
	}, client.Sessions())
}

func TestSessionsAreListedOverPages(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.fillSessions(2, numbered(1500)...)
		r.accept("7", client.Holder("packer"))
		s := r.accept("state only")
		require.NoError(t, s.SetState(r.ctx, []byte("abc")))
		require.NoError(t, s.Close(r.ctx))

		all := r.sessions()
		require.Len(t, all, 1501)
		assert.Equal(t, "packer", all["7"].Holder)
		assert.EqualValues(t, 2, all["1499"].Backlog)
		assert.EqualValues(t, 3, all["state only"].StateBytes)
		assert.Equal(t, []string{"7"}, r.heldSessions())

		var errs []error
		for _, err := range r.Sessions(r.ctx, "missing") {
			errs = append(errs, err)
		}
		require.Len(t, errs, 1)
		requireError(t, errs[0], client.ErrNotFound, surelyFailed)
	}, client.Sessions())
}
