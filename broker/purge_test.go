package broker

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func (n *node) deleteBefore(subqueue api.Subqueue, session *api.Session, before int64, count int) (int, error) {
	r, err := n.Receiver("q", subqueue, session.GetToken())
	require.NoError(n.t, err)
	return r.DeleteBefore(n.t.Context(), before, count)
}

func (n *node) requireDeleted(want int, subqueue api.Subqueue, session *api.Session, before int64, count int) {
	n.t.Helper()
	deleted, err := n.deleteBefore(subqueue, session, before, count)
	require.NoError(n.t, err)
	require.Equal(n.t, want, deleted)
}

// postLater returns a time after all earlier messages were enqueued, and not after these.
func (n *node) postLater(messages ...*api.Message) (unixMicros int64) {
	n.pass(time.Second)
	unixMicros = n.opts.Clock.Now().UnixMicro()
	n.post("q", messages...)
	return unixMicros
}

func TestDeleteBeforeKeepsToItsCountAndTime(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", nil)
		n.post("q", scattered("old", 9)...)
		aside := n.take("q", mainQueue, nil, 3)
		require.Len(t, aside, 3)
		before := n.postLater(scattered("new", 4)...)
		n.end("q", api.Action_ACTION_DEFER, aside[0])
		n.end("q", api.Action_ACTION_DEAD_LETTER, aside[1])

		n.requireDeleted(0, mainQueue, nil, before, 0)
		n.requireDeleted(4, mainQueue, nil, before, 4)
		n.requireDeleted(2, mainQueue, nil, before, 100)
		n.requireDeleted(0, mainQueue, nil, before, 100)
		n.awaitCounts("q", &api.Counts{Active: 4, Locked: 1, Deferred: 1, DeadLetter: 1})
		n.requireDeleted(1, deadLetters, nil, before, 100) // though it was dead-lettered later
		require.ElementsMatch(t, idsOf(scattered("new", 4)), n.ids(n.take("q", mainQueue, nil, 100)))
	})
}

func TestDeleteBeforeKeepsToAHeldSession(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", withSessions())
		id, other := keyIn(2, 0), keyIn(2, 1)
		own := inSession(id, 4)
		n.post("q", append(inSession(other, 2), own[:2]...)...)
		before := n.postLater(own[2:]...)
		granted := n.accept("q", &id)

		n.requireDeleted(2, mainQueue, granted, before, 100)
		require.Equal(t, idsOf(own[2:]), n.ids(n.take("q", mainQueue, granted, 100)))

		require.NoError(t, n.held("q", granted).Close())
		_, err := n.deleteBefore(mainQueue, granted, math.MaxInt64, 100)
		requireError(t, err, api.ErrSessionLockLost)
		n.awaitCounts("q", &api.Counts{Active: 4})
	})
}

func TestDeleteBeforeDoesNotReportAnEndWhileAFragmentIsDown(t *testing.T) {
	n := newNode(t, 2)
	n.create(fragments(2))
	n.sendTo(0, 1)
	n.sendTo(1, 2)
	e := n.entityByName("q")
	n.setEnabled(e.slot(0).ID(), false)
	n.await("the store is down", func() bool { return !e.up(0) })

	n.requireDeleted(2, mainQueue, nil, math.MaxInt64, 100)
	_, err := n.deleteBefore(mainQueue, nil, math.MaxInt64, 100)
	requireError(t, err, api.ErrStoreUnavailable)
}
