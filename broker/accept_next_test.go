package broker

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/budget"
	"github.com/busd/busd/fragment"
)

func (n *node) acceptMany(sessions, each uint32) []*api.AcceptedSession {
	n.t.Helper()
	n.hearFromFar(n.entityByName("q"), fragment.Main)
	accepted, err := n.AcceptSessions(ended(), &api.AcceptSessionsRequest{Entity: "q", MaxSessions: sessions, MaxMessages: each}, nil)
	require.NoError(n.t, err)
	return accepted
}

func TestOneCallAcceptsManySessionsWithTheirFirstMessages(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", withSessions())
		ids := []string{keyIn(0, 0), keyIn(0, 1), keyIn(0, 2), keyIn(1, 0), keyIn(2, 0), keyIn(3, 0)}
		for _, id := range ids {
			n.post("q", inSession(id, 3)...)
		}
		released := n.acceptMany(4, 2)
		require.Len(t, released, 4)
		n.ReleaseSessions("q", released)

		var got []string
		for _, s := range n.acceptMany(9, 2) {
			got = append(got, s.Session.Id)
			sent := idsOf(inSession(s.Session.Id, 3))
			require.Equal(t, sent[:2], n.ids(s.Deliveries))
			require.EqualValues(t, 1, s.Deliveries[0].DeliveryCount)
			require.Equal(t, sent[2:], n.ids(n.take("q", mainQueue, s.Session, 9)))
		}
		require.ElementsMatch(t, ids, got)
		require.Empty(t, n.acceptMany(9, 2))
	})
}

func TestMessagesThatAnAcceptHasNoRoomForAreLeftForReceive(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		settings := withSessions()
		settings.MaxMessageBytes = new(uint32(2 * budget.OrdinaryBytes))
		n.addQueue("q", settings)
		post := func(id string, bodyBytes int) {
			messages := inSession(id, 2)
			messages[0].Body = make([]byte, bodyBytes)
			n.post("q", messages...)
		}
		// drain counts the messages that came with the accept, and requires that the rest follow them.
		drain := func(sessions int) (atOnce int) {
			accepted := n.acceptMany(9, 9)
			require.Len(t, accepted, sessions)
			for _, s := range accepted {
				atOnce += len(s.Deliveries)
				got := n.ids(s.Deliveries)
				for range 2 {
					got = append(got, n.ids(n.take("q", mainQueue, s.Session, 9))...)
				}
				require.Equal(t, idsOf(inSession(s.Session.Id, 2)), got)
			}
			return atOnce
		}
		post("outsized", budget.OrdinaryBytes)
		require.Zero(t, drain(1))

		for _, id := range []string{keyIn(0, 0), keyIn(0, 1), keyIn(1, 0), keyIn(2, 0)} {
			post(id, 2*MaxResponseBytes/3)
		}
		require.Equal(t, 3, drain(4))
	})
}

func TestASessionGetsOneMessageWhileLocksHaveNoRoom(t *testing.T) {
	t.Parallel()
	memory := budget.Ample()
	memory.Locks.Claim().Report(memory.Bytes)
	n := foundNode(t, Options{Stores: 1, FS: vfs.NewMem(), Memory: memory})
	n.addQueue("q", withSessions())
	const each = 3000 // more than any list may lock
	for _, id := range []string{"a", "b", "c"} {
		n.post("q", inSession(id, each)...)
	}
	accepted := n.acceptMany(2, each)
	require.Equal(t, []int{each, 1}, []int{len(accepted[0].Deliveries), len(accepted[1].Deliveries)})
	last := n.accept("q", nil)
	require.Equal(t, []string{last.Id + "-0"}, n.ids(n.take("q", mainQueue, last, each)))
	require.Empty(t, n.take("q", mainQueue, last, each))

	n.ReleaseSessions("q", accepted)
	require.Equal(t, idsOf(inSession(last.Id, each))[1:], n.ids(n.take("q", mainQueue, last, each)))
}
