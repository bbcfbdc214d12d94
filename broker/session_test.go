package broker

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
)

func withSessions() *api.Settings { return &api.Settings{Sessions: new(true)} }

func inSession(id string, count int) (messages []*api.Message) {
	for i := range count {
		messages = append(messages, &api.Message{Id: fmt.Sprint(id, "-", i), SessionId: &id})
	}
	return messages
}

// accept does not wait, and returns nil if there is no next session.
func (n *node) accept(name string, id *string) *api.Session {
	n.t.Helper()
	granted, err := n.AcceptSession(ended(), name, id, "tester")
	require.NoError(n.t, err)
	return granted
}

func (n *node) held(name string, granted *api.Session) *Session {
	n.t.Helper()
	s, err := n.Session(name, granted.Token)
	require.NoError(n.t, err)
	return s
}

// waitToAccept starts acceptors on "q", and returns once one waits.
func (n *node) waitToAccept(acceptors int) <-chan *api.Session {
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	n.t.Cleanup(cancel)
	granted := make(chan *api.Session, acceptors)
	for range acceptors {
		go func() {
			s, _ := n.AcceptSession(ctx, "q", nil, "waiter")
			if ctx.Err() != nil {
				s = nil // it was not woken
			}
			granted <- s
		}()
	}
	n.awaitWaiter()
	return granted
}

func TestEachSessionHasOneHolderAndKeepsItsOrder(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", withSessions())
		n.addTopic("t", nil)
		n.subscribe(subA, withSessions())
		ids := []string{"", keyIn(0, 0), keyIn(0, 1), keyIn(1, 0), keyIn(2, 0), keyIn(3, 0)}
		for to, from := range map[string]string{"q": "q", "t": subA} {
			for _, id := range ids {
				n.post(to, inSession(id, 5)...)
			}
			var got []string
			for s := n.accept(from, nil); s != nil; s = n.accept(from, nil) {
				got = append(got, s.Id)
				require.Equal(t, idsOf(inSession(s.Id, 5)), n.ids(n.take(from, mainQueue, s, 9)))
				_, err := n.AcceptSession(ended(), from, &s.Id, "other")
				requireError(t, err, api.ErrSessionLocked, "tester")
			}
			require.ElementsMatch(t, ids, got)
			_, err := n.Receiver(from, mainQueue, nil)
			requireError(t, err, api.ErrNotAllowed, "has sessions")
		}
		requireError(t, n.refusal("q", &api.Message{}), api.ErrInvalidArgument, "needs a session id")
		n.post("t", &api.Message{Id: "none"})
		require.Equal(t, []string{"none"}, n.ids(n.take(subA, deadLetters, nil, 9)))

		_, err := n.held(subA, n.accept("q", new("empty"))).Renew()
		require.ErrorIs(t, err, api.ErrSessionLockLost, "another entity's token")
		_, err = n.AcceptSession(ended(), "t", nil, "")
		requireError(t, err, api.ErrNotAllowed, "has no sessions")
	})
}

func TestWaitingAcceptorsAreWoken(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", withSessions())
		ids := []string{keyIn(1, 0), keyIn(1, 1), keyIn(2, 0)}
		waiting := n.waitToAccept(3)
		n.post("q", slices.Concat(inSession(ids[0], 1), inSession(ids[1], 1), inSession(ids[2], 1))...)
		first := <-waiting
		require.ElementsMatch(t, ids, []string{first.GetId(), (<-waiting).GetId(), (<-waiting).GetId()})

		waiting = n.waitToAccept(1)
		require.NoError(t, n.held("q", first).Close())
		again := <-waiting
		require.Equal(t, first.Id, again.GetId())

		waiting = n.waitToAccept(3)
		n.pass(time.Minute + time.Second)
		require.ElementsMatch(t, ids, []string{(<-waiting).GetId(), (<-waiting).GetId(), (<-waiting).GetId()})
		_, err := n.held("q", again).State()
		require.ErrorIs(t, err, api.ErrSessionLockLost)
	})
}

func TestStalledSessionHoldsUpNoOther(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", withSessions())
		deep, other := keyIn(0, 0), keyIn(0, 1)
		n.post("q", inSession(deep, api.MaxBatchMessages)...)
		require.Len(t, n.take("q", mainQueue, n.accept("q", nil), 1), 1)
		for range 3 {
			n.post("q", inSession(other, 2)...)
			s := n.accept("q", nil)
			locked := n.take("q", mainQueue, s, 9)
			require.Equal(t, idsOf(inSession(other, 2)), n.ids(locked))
			n.end("q", api.Action_ACTION_COMPLETE, locked...)
			require.NoError(t, n.held("q", s).Close())
		}
	})
}

func TestSessionListingPages(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", withSessions())
		var batch []*api.Message
		want := []string{"held"}
		for i := range 2*sessionsPerPage - 1 {
			batch, want = append(batch, inSession(fmt.Sprint(i), 1)...), append(want, fmt.Sprint(i))
		}
		n.post("q", batch...)
		before := timestamppb.New(n.opts.Clock.Now())
		n.pass(time.Second)
		require.NoError(t, n.held("q", n.accept("q", new("held"))).SetState([]byte("abc")))

		list := func(request *api.ListSessionsRequest) (ids []string, last *api.SessionInfo) {
			for more := true; more; more = len(request.PageToken) > 0 {
				page, err := n.ListSessions(request)
				require.NoError(t, err)
				require.LessOrEqual(t, len(page.Sessions), sessionsPerPage)
				for _, last = range page.Sessions {
					ids = append(ids, last.Id)
				}
				request.PageToken = page.NextPageToken
			}
			return ids, last
		}
		ids, _ := list(&api.ListSessionsRequest{Entity: "q"})
		require.Equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(ids)))
		ids, info := list(&api.ListSessionsRequest{Entity: "q", UpdatedAfter: before})
		require.Equal(t, []string{"held"}, ids)
		require.Equal(t, "tester", info.Holder)
		require.EqualValues(t, 3, info.StateBytes)

		for _, token := range [][]byte{{0}, {0, 9}} {
			_, err := n.ListSessions(&api.ListSessionsRequest{Entity: "q", PageToken: token})
			requireError(t, err, api.ErrInvalidArgument, "page token")
		}
	})
}

func TestSessionsWithAStoreDown(t *testing.T) {
	n := newTimedNode(t)
	n.width = 4
	n.addQueue("q", withSessions())
	up, down := keyIn(0, 0), keyIn(2, 0)
	n.post("q", append(inSession(up, 2), inSession(down, 2)...)...)
	old := n.accept("q", &down)
	require.NoError(t, n.held("q", old).SetState([]byte("kept")))
	n.setEnabled(1, false)

	_, err := n.AcceptSession(ended(), "q", &down, "")
	requireError(t, err, api.ErrStoreUnavailable, "fragment 2")
	require.Equal(t, up, n.accept("q", nil).GetId())
	page, err := n.ListSessions(&api.ListSessionsRequest{Entity: "q"})
	require.NoError(t, err)
	require.Len(t, page.Sessions, 1)
	require.EqualValues(t, 2, page.Sessions[0].Backlog)
	require.Equal(t, []uint32{2, 3}, page.UnavailableFragments)

	waiting := n.waitToAccept(1)
	n.setEnabled(1, true)
	s := <-waiting
	require.Equal(t, down, s.GetId())
	require.ErrorIs(t, n.held("q", old).SetState(nil), api.ErrSessionLockLost)
	state, err := n.held("q", s).State()
	require.NoError(t, err)
	require.Equal(t, "kept", string(state.Data))
}
