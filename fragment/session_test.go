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
	_, err := r.TakeFromSession(q.id.Entity, q.consumer, Token(granted.Token), 1, false, haul)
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
