package fragment

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func (r *rig) sendToSessions(q site, sessions ...string) {
	b := &Batch{Fragment: q.id}
	for i, id := range sessions {
		r.add(b, &api.Message{Id: fmt.Sprint("m", i+1), SessionId: &id}, 0)
	}
	_, err := r.append(b)
	require.Nil(r.t, err)
}

func (r *rig) takeOne(q site, granted *api.Session) []Found {
	haul := newHaul()
	err := r.TakeFromSession(q.id.Entity, q.consumer, Token(granted.Token), 1, false, haul)
	require.Nil(r.t, err)
	return haul.Found
}

func TestNoMessageOvertakesOneThatIsBeingAbandoned(t *testing.T) {
	r := newRig(t)
	q := r.createQueue(&api.Settings{Sessions: new(true)})
	r.sendToSessions(q, "a", "a")
	granted := r.AcceptNextSession(q.id, 0, "")
	first := r.takeOne(q, granted)[0]

	resume := r.stall()
	var pending sync.WaitGroup
	r.Settle(q.Id, 0, settlementsOf(abandon, first.Token), false, &pending)
	require.Empty(t, r.takeOne(q, granted))
	resume()
	pending.Wait()
	require.Equal(t, first.Sequence(), r.takeOne(q, granted)[0].Sequence())
}

func TestSessionIsNotGivenOutBeforeItsLastHoldersWritesLand(t *testing.T) {
	r := newRig(t)
	q := r.createQueue(&api.Settings{Sessions: new(true), LockDuration: seconds(1)})
	r.sendToSessions(q, "a", "a")
	first := r.takeOne(q, r.AcceptNextSession(q.id, 0, ""))[0]

	resume := r.stall()
	var pending sync.WaitGroup
	r.Settle(q.Id, 0, settlementsOf(complete, first.Token), false, &pending)
	r.clock.Advance(seconds(1).AsDuration())
	r.tick()
	_, err := r.AcceptSession(q.id, 0, "a", "")
	require.ErrorIs(t, err, api.ErrSessionLocked)
	require.Nil(t, r.AcceptNextSession(q.id, 0, ""))
	resume()
	pending.Wait()
	r.advance(0)
	require.Equal(t, first.Sequence()+1, r.takeOne(q, r.AcceptNextSession(q.id, 0, ""))[0].Sequence())
}

// No session is ever drained, and there are more of them than wait their turn in memory.
func TestEverySessionGetsItsTurn(t *testing.T) {
	const sessions = 1500
	r := newRig(t)
	q := r.createQueue(&api.Settings{Sessions: new(true)})
	require.Nil(t, r.AcceptNextSession(q.id, 0, ""))
	ids := make([]string, sessions)
	for i := range ids {
		ids[i] = fmt.Sprint("s", i)
	}
	r.sendToSessions(q, ids...)
	for range 40 { // a backlog that the scan seeks past
		r.sendToSessions(q, ids[0])
	}
	for range 2 {
		served := map[string]bool{}
		for turns := 0; len(served) < sessions; turns++ {
			require.Less(t, turns, 3*sessions, "only %d were served", len(served))
			granted := r.AcceptNextSession(q.id, 0, "")
			served[granted.Id] = true
			require.Nil(t, r.CloseSession(q.Id, 0, Token(granted.Token)))
		}
		r.restart()
	}
}

func TestReleasingASessionsTokenClosesIt(t *testing.T) {
	r := newRig(t)
	q := r.createQueue(&api.Settings{Sessions: new(true)})
	send := func(id string) {
		b := &Batch{Fragment: q.id}
		r.add(b, &api.Message{Id: id, SessionId: new("s")}, 0)
		_, err := r.append(b)
		require.Nil(t, err)
	}
	// turn accepts the session, and requires that it has just these messages.
	turn := func(ids ...string) (session Token, found []Found) {
		granted := r.AcceptNextSession(q.id, 0, "holder")
		require.NotNil(t, granted)
		haul := newHaul()
		err := r.TakeFromSession(q.Id, 0, Token(granted.Token), 10, true, haul)
		require.Nil(t, err)
		require.Len(t, haul.Found, len(ids))
		for i, d := range r.loadAll(haul.Found) {
			require.Equal(t, ids[i], r.messageOf(d).Id)
			require.EqualValues(t, 1, d.DeliveryCount)
		}
		return Token(granted.Token), haul.Found
	}
	release := &api.Settlement{Action: api.Action_ACTION_RELEASE}
	completeAndClose := func(message, session Token) {
		for _, s := range r.settleEach(q, append(settlementsOf(complete, message), settlementsOf(release, session)...), false) {
			require.Nil(t, s.Err)
		}
	}

	send("m1")
	send("m2")
	session, found := turn("m1", "m2")
	require.ErrorIs(t, r.settle(q, complete, false, session)[0].Err, api.ErrLockLost)
	completeAndClose(found[0].Token, session)
	require.ErrorIs(t, r.settle(q, release, true, session)[0].Err, api.ErrSessionLockLost)

	session, found = turn("m2")
	send("m3") // after its holder has seen the session's end
	completeAndClose(found[0].Token, session)

	session, found = turn("m3")
	completeAndClose(found[0].Token, session)
	require.Nil(t, r.AcceptNextSession(q.id, 0, "holder"))
	require.False(t, r.HasHolder(q.id, 0))
	r.checkInvariants()
}
