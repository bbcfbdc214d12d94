package broker

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
)

func (n *node) scheduled(after time.Duration, messages ...*api.Message) []*api.Message {
	for _, m := range messages {
		m.ScheduledAt = timestamppb.New(n.opts.Clock.Now().Add(after))
	}
	return messages
}

func TestEachMessageIsInOneCount(t *testing.T) {
	inEachShape(t, func(_ *testing.T, n *node) {
		retry := &api.Settings{RetryDelay: durationpb.New(time.Hour)}
		n.addQueue("q", retry)
		n.addTopic("t", nil)
		n.subscribe(subA, retry)
		for to, from := range map[string]string{"q": "q", "t": subA} {
			n.post(to, scattered("m", 15)...)
			n.post(to, n.scheduled(time.Hour, scattered("later", 6)...)...)
			locked := n.take(from, mainQueue, nil, 10)
			n.end(from, api.Action_ACTION_DEFER, locked[:1]...)
			n.end(from, api.Action_ACTION_DEAD_LETTER, locked[1:3]...)
			n.end(from, api.Action_ACTION_ABANDON, locked[3:6]...)
			n.awaitCounts(to, &api.Counts{Deferred: 1, DeadLetter: 2, Retrying: 3, Locked: 4, Active: 5, Scheduled: 6})
		}
		n.restart()
		n.awaitCounts("q", &api.Counts{Deferred: 1, DeadLetter: 2, Retrying: 3, Active: 9, Scheduled: 6})
		n.awaitCounts(subA, &api.Counts{Deferred: 1, DeadLetter: 2, Retrying: 3, Active: 9})
		n.pass(time.Hour + time.Second)
		n.awaitCounts("q", &api.Counts{Deferred: 1, DeadLetter: 2, Active: 18})
		n.awaitCounts(subA, &api.Counts{Deferred: 1, DeadLetter: 2, Active: 18})
	})
}

func TestStatusBlocksSendsOrReceives(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", nil)
		n.addTopic("t", nil)
		n.subscribe(subA, nil)
		for _, c := range []struct {
			name            string
			status          api.Status
			sends, receives bool
		}{
			{"q", api.Status_STATUS_DISABLED, false, false},
			{"q", api.Status_STATUS_SEND_DISABLED, false, true},
			{"q", api.Status_STATUS_RECEIVE_DISABLED, true, false},
			{"t", api.Status_STATUS_DISABLED, false, true},
			{subA, api.Status_STATUS_DISABLED, true, false},
		} {
			to, from := "t", subA
			if c.name == "q" {
				to, from = "q", "q"
			}
			n.post(to, &api.Message{})
			locked := n.take(from, mainQueue, nil, 1)
			n.update(c.name, &api.Settings{Status: &c.status})
			_, receiving := n.Receiver(from, mainQueue, nil)
			for allowed, err := range map[*bool]error{&c.sends: n.refusal(to, &api.Message{}), &c.receives: receiving} {
				if *allowed {
					require.NoError(t, err)
				} else {
					require.ErrorIs(t, err, api.ErrDisabled)
				}
			}
			n.end(from, api.Action_ACTION_COMPLETE, locked...)
			n.update(c.name, &api.Settings{Status: new(api.Status_STATUS_ACTIVE)})
		}
		n.awaitCounts(subA, &api.Counts{Active: 1})

		n.drain()
		waiting := n.waitForOne(1)
		n.update("q", &api.Settings{Status: new(api.Status_STATUS_RECEIVE_DISABLED)})
		require.ErrorIs(t, (<-waiting).err, api.ErrDisabled)
	})
}

func TestFullEntityRefusesSendsUntilItHasRoom(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		small := &api.Settings{MaxSizeBytes: new(uint64(3000))}
		n.addQueue("q", small)
		n.addTopic("t", small)
		n.subscribe(subA, nil)
		for to, from := range map[string]string{"q": "q", "t": subA} {
			batch := scattered("m", 4)
			for _, m := range batch {
				m.Body = make([]byte, 1000)
			}
			results, err := n.Send(to, batch)
			require.NoError(t, err)
			require.Nil(t, results[2].Error)
			requireError(t, results[3].Error, api.ErrEntityFull, "is full")

			n.end(from, api.Action_ACTION_DEAD_LETTER, n.take(from, mainQueue, nil, 1)...)
			require.ErrorIs(t, n.refusal(to, batch[3]), api.ErrEntityFull, "dead letters count")
			n.end(from, api.Action_ACTION_COMPLETE, n.take(from, deadLetters, nil, 1)...)
			n.post(to, batch[3])
			n.update(to, &api.Settings{MaxSizeBytes: new(uint64(0))})
			n.post(to, batch...)
		}
	})
}

// idleFor lets time pass, and returns the entities that are left. It ends the periodic look for
// idle ones, since one that outlasted the clock's next step would note their use at the later time.
func (n *node) idleFor(d time.Duration) []string {
	leader := cmp.Or(n.far, n)
	leader.stopTidying()
	n.pass(d)
	leader.deleteAllIdle()
	return leader.names(&api.ListEntitiesRequest{})
}

func deletedAfter(idle time.Duration) *api.Settings {
	return &api.Settings{AutoDeleteOnIdle: durationpb.New(idle)}
}

func TestUseKeepsAnEntityFromBeingDeleted(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		for _, name := range []string{"forwarding", "peeked", "q", "scheduled", "sent", "unused", "updated"} {
			n.addQueue(name, deletedAfter(time.Hour))
		}
		n.addTopic("t", deletedAfter(time.Hour))
		n.subscribe(subA, nil)
		n.subscribe(subB, deletedAfter(time.Hour))
		n.update("forwarding", forwardTo("t"))
		n.post("scheduled", n.scheduled(119*time.Minute, &api.Message{})...)
		waiting := n.waitForOne(1)

		require.Len(t, n.idleFor(50*time.Minute), 10)
		n.post("sent", &api.Message{})
		n.post("t", &api.Message{})
		n.look("peeked", mainQueue)
		n.update("updated", nil)
		require.Equal(t, []string{"forwarding", "peeked", "q", "scheduled", "sent", "t", subA, "updated"}, n.idleFor(10*time.Minute))
		n.look(subA, mainQueue)
		require.Equal(t, []string{"forwarding", "q", "scheduled", "t", subA}, n.idleFor(59*time.Minute+time.Second))

		n.awaitCounts("scheduled", &api.Counts{Active: 1})
		require.Equal(t, []string{"forwarding", "q", "scheduled"}, n.idleFor(time.Minute))
		n.post("q", &api.Message{})
		n.end("q", api.Action_ACTION_COMPLETE, (<-waiting).GetDeliveries()...)
		leader := cmp.Or(n.far, n)
		leader.stopTidying = leader.startTidying()
		n.pass(time.Hour)
		n.await("the clock alone deletes them", func() bool { return !n.exists("q") && !n.exists("scheduled") })
	})
}

func TestEntityWithAStoreDownIsNotIdle(t *testing.T) {
	n := newTimedNode(t)
	n.addQueue("q", &api.Settings{Fragments: new(uint32(2)), AutoDeleteOnIdle: durationpb.New(time.Hour)})
	n.setEnabled(1, false)
	require.Len(t, n.idleFor(2*time.Hour), 1)
	n.setEnabled(1, true)
	n.idleFor(2 * time.Hour)
	require.False(t, n.exists("q"))
}

func TestScheduledMessagesCanBeCanceledAcrossFragments(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", nil)
		n.addTopic("t", nil)
		for _, name := range []string{"q", "t"} {
			numbers := n.post(name, n.scheduled(time.Hour, scattered("m", 6)...)...)
			failures, err := n.CancelScheduled(name, append(numbers[:4:4], api.Sequence(9, 1), 999))
			require.NoError(t, err)
			require.Len(t, failures, 2)
			for i, failure := range failures {
				require.EqualValues(t, 4+i, failure.Index)
				require.ErrorIs(t, failure.Error, api.ErrMessageNotFound)
			}
			require.ElementsMatch(t, []string{"m4", "m5"}, n.ids(n.look(name, mainQueue)))
		}
		n.subscribe(subA, nil)
		n.restart()
		require.Empty(t, n.receive(1))
		n.pass(time.Hour + time.Second)
		n.awaitCounts("q", &api.Counts{Active: 2})
		n.awaitCounts(subA, &api.Counts{Active: 2})
	})
}

func TestScheduleWaitsForItsStore(t *testing.T) {
	n := newTimedNode(t)
	n.create(fragments(4))
	numbers := n.post("q", n.scheduled(time.Hour, scattered("m", 4)...)...)
	n.setEnabled(1, false)
	failures, err := n.CancelScheduled("q", numbers[1:3])
	require.NoError(t, err)
	require.Len(t, failures, 1)
	requireError(t, failures[0].Error, api.ErrStoreUnavailable, "fragment 2")
	n.pass(time.Hour + time.Second)
	n.awaitCounts("q", &api.Counts{Active: 1})
	n.setEnabled(1, true)
	n.pass(time.Second)
	n.awaitCounts("q", &api.Counts{Active: 3})
}

func TestDeferredMessagesAreReceivedAllOrNone(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", nil)
		numbers := n.post("q", scattered("m", 4)...)
		n.end("q", api.Action_ACTION_DEFER, n.receive(4)...)
		active := n.post("q", scattered("active", 4)...)[3]
		r := n.receiver()
		for _, missing := range []uint64{active, active + 1, api.Sequence(9, 1)} {
			_, err := r.ReceiveDeferred(append(numbers[:4:4], missing))
			require.ErrorIs(t, err, api.ErrMessageNotFound)
		}
		last := n.queue().Fragments[n.width-1].Store
		n.setEnabled(last, false)
		_, err := r.ReceiveDeferred(numbers)
		require.ErrorIs(t, err, api.ErrStoreUnavailable)
		n.setEnabled(last, true)

		response, err := r.ReceiveDeferred(append(numbers, numbers[0]))
		require.NoError(t, err)
		require.Equal(t, []string{"m0", "m1", "m2", "m3"}, n.ids(response.Deliveries))
		require.EqualValues(t, 1, response.Deliveries[0].DeliveryCount)
		_, err = r.ReceiveDeferred(numbers[:1])
		requireError(t, err, api.ErrMessageNotFound, "locked")
		n.end("q", api.Action_ACTION_COMPLETE, response.Deliveries...)
		n.awaitCounts("q", &api.Counts{Active: 4})
	})
}

func TestHeldSessionKeepsAnIdleQueue(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	settings := deletedAfter(5 * time.Second)
	settings.Sessions = new(true)
	n.addQueue("q", settings)
	held := n.held("q", n.accept("q", new("a")))
	require.Equal(t, []string{"q"}, n.idleFor(10*time.Second))
	require.NoError(t, held.Close())
	require.Empty(t, n.idleFor(10*time.Second))
}
