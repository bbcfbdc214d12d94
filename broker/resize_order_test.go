package broker

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
)

// addFull makes the queue "full", which takes one message at a time and has one.
func (n *node) addFull() {
	settings := fragments(1)
	settings.MaxSizeBytes = new(uint64(1))
	n.addQueue("full", settings)
	n.post("full", &api.Message{Id: "first"})
}

func (n *node) requireFromFull(ids ...string) {
	n.t.Helper()
	for _, id := range ids {
		var taken []*api.Delivery
		n.await("the next arrives", func() bool { taken = n.take("full", mainQueue, nil, 1); return len(taken) > 0 })
		require.Equal(n.t, []string{id}, n.ids(taken))
		n.end("full", api.Action_ACTION_COMPLETE, taken...)
	}
}

func TestMovedKeyWaitsForWhatItsOldFragmentHasYetToForward(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		key := movingKeys(t, 1, n.width, 8)[0]
		n.addFull()
		n.addQueue("q", forwardTo("full"))
		n.post("q", withKey(key, "1")...)
		n.awaitCounts("q", &api.Counts{Transfer: 1})
		n.resize("q", 8)
		n.post("q", withKey(key, "2")...)
		n.awaitLeft("q", 1)
		n.awaitCounts("q", &api.Counts{Transfer: 1, Active: 1})
		n.requireFromFull("first", "1", "2")
		n.awaitHandedOver("q")
	})
}

func TestMovedKeyWaitsForWhatItsTransactionsHaveSentVia(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		keys := movingKeys(t, 2, n.width, 8)
		n.addFull()
		n.addQueue("q", nil)
		relay := func(taken []*api.Delivery) {
			require.Len(t, taken, 1)
			require.NoError(t, n.commit("q", &api.Work{Settlements: completing(taken...), SendsVia: via("full", &api.Message{Id: n.ids(taken)[0]})}))
		}
		n.post("q", withKey(keys[0], "before")...)
		relay(n.receive(1))
		n.post("q", withKey(keys[1], "after")...)
		locked := n.receive(1)
		n.resize("q", 8)
		relay(locked)
		n.post("q", append(withKey(keys[0], "a"), withKey(keys[1], "b")...)...)
		require.Empty(t, n.receive(9))
		n.remove("full")
		n.awaitHandedOver("q")
		require.Len(t, n.receive(9), 2)
	})
}

func TestDeadLetterThatWaitsToBeForwardedHoldsNothingUp(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	n.width = 2
	n.addFull()
	n.addQueue("q", &api.Settings{ForwardDeadLettersTo: new("full")})
	n.post("q", withKey(movingKeys(t, 1, 2, 4)[0], "dead")...)
	n.kill("q")
	n.awaitCounts("q", &api.Counts{Transfer: 1})
	n.resize("q", 4)
	n.awaitHandedOver("q")
}

func TestRedriveFollowsASessionThatAnActionGaveBeforeTheTopicGrew(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	id := movingKeys(t, 1, 1, 4)[0]
	n.addTopic("t", nil)
	rule := sqlRule("session", "1=1")
	rule.Action = "SET sys.SessionId = '" + id + "'"
	n.subscribe(subA, withSessions(), rule)
	n.post("t", &api.Message{Id: "keyless"})
	granted := n.accept(subA, &id)
	n.end(subA, api.Action_ACTION_DEAD_LETTER, n.take(subA, mainQueue, granted, 1)...)
	require.NoError(t, n.held(subA, granted).Close())
	n.resize("t", 4)
	n.awaitHandedOver("t")

	granted = n.accept(subA, &id)
	n.startRedrive(&api.StartRedriveRequest{Entity: subA, Subqueue: deadLetters})
	n.awaitRedrive(subA, redriveDone, 1)
	n.awaitCounts(subA, &api.Counts{Active: 1})
	require.Nil(t, n.accept(subA, nil), "that would be a second holder")
	require.Equal(t, []string{"keyless"}, n.ids(n.take(subA, mainQueue, granted, 1)))
}

// A store's log can bring a node fragments that its copy of the catalog has yet to.
func TestLeaderThatIsBehindTheCatalogTransfersOnceItHasCaughtUp(t *testing.T) {
	t.Parallel()
	n := newNode(t, 2)
	n.addQueue("next", nil)
	n.addQueue("q", fragments(2))
	e := n.entityByName("q")
	before := e.definition()
	n.resize("q", 4)
	n.awaitHandedOver("q")
	index := api.FragmentOf(n.post("q", withKey(movingKeys(t, 1, 2, 4)[0], "m")...)[0])
	leader, after := e.leader(index), e.definition()

	n.admin.Lock()
	n.spread(before)
	moved, err := leader.Forward(e.id(index), fragment.List{}, n.entityByName("next").definition().Id)
	n.pumps.running.Wait()
	n.spread(after)
	n.admin.Unlock()
	require.True(t, moved, "%v", err)
	n.awaitCounts("next", &api.Counts{Active: 1})
}
