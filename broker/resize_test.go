package broker

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/routing"
)

// resize returns once new sends use the new fragments.
func (n *node) resize(name string, count uint32) {
	n.t.Helper()
	n.must(n.UpdateEntity(&api.UpdateEntityRequest{Name: name, Settings: fragments(count), Partition: true}))
	n.await("the routing changes", func() bool { return n.entityByName(name).definition().Handover == nil })
}

func (n *node) awaitHandedOver(name string) {
	n.t.Helper()
	n.await("the handover ends", func() bool { return n.get(name).Handover == nil })
}

// awaitLeft waits until the fragments have been told that so many messages and sessions remain.
func (n *node) awaitLeft(name string, left uint64) {
	n.t.Helper()
	n.await("the handover waits", func() bool {
		h := n.get(name).Handover
		return h.Left() == left && h.GetObstacle() == ""
	})
}

// movingKeys returns keys that go to a new fragment at each step of an entity's growth.
func movingKeys(t *testing.T, count int, steps ...uint32) (keys []string) {
	var tables []*routing.Table
	stored, _ := routing.Plan(nil, fragments(steps[0]), 0)
	for _, step := range steps {
		var err error
		stored, err = routing.Plan(stored, fragments(step), routing.Width(stored))
		require.NoError(t, err)
		tables = append(tables, routing.New(stored))
	}
	for i := 0; len(keys) < count; i++ {
		var homes []uint32
		for _, table := range tables {
			homes = append(homes, table.Homes(fmt.Sprint("key", i))...)
		}
		if len(slices.Compact(homes)) == len(steps) {
			keys = append(keys, fmt.Sprint("key", i))
		}
	}
	return keys
}

func withKey(key string, ids ...string) (messages []*api.Message) {
	for _, id := range ids {
		messages = append(messages, &api.Message{Id: id, PartitionKey: key})
	}
	return messages
}

func TestMovedKeyWaitsForItsOlderMessagesAndNoOtherDoes(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		keys := movingKeys(t, 2, n.width, 16)
		n.addQueue("q", nil)
		old := n.post("q", withKey(keys[0], "a1")...)
		n.resize("q", 16)
		moved := n.post("q", withKey(keys[0], "a2")...)
		require.NotEqual(t, api.FragmentOf(old[0]), api.FragmentOf(moved[0]))
		n.post("q", withKey(keys[1], "b1")...)

		n.restart()
		n.awaitLeft("q", 1)
		require.Contains(t, n.get("q").Handover.Summary(), `receivers of "q" to finish 1 message`)
		locked := n.receive(9)
		require.ElementsMatch(t, []string{"a1", "b1"}, n.ids(locked))
		require.Empty(t, n.receive(9), "a1 is locked, and may come back")

		n.end("q", api.Action_ACTION_COMPLETE, locked...)
		require.Equal(t, []string{"a2"}, n.ids(n.receive(9)))
		n.awaitHandedOver("q")
	})
}

func TestEachSubscriptionHoldsUpOnlyItselfThroughSeveralResizes(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		key := movingKeys(t, 1, n.width, 8, 32)[0]
		n.addTopic("t", nil)
		n.subscribe(subA, nil)
		n.subscribe(subB, nil)
		n.post("t", withKey(key, "1")...)
		n.resize("t", 8)
		n.post("t", withKey(key, "2")...)
		n.resize("t", 32)
		n.post("t", withKey(key, "3")...)
		for _, subscription := range []string{subA, subB} {
			require.NotNil(t, n.get("t").Handover)
			for _, id := range []string{"1", "2", "3"} {
				taken := n.take(subscription, mainQueue, nil, 9)
				require.Equal(t, []string{id}, n.ids(taken))
				n.end(subscription, api.Action_ACTION_COMPLETE, taken...)
			}
		}
		n.awaitHandedOver("t")
	})
}

func TestSessionMovesWithItsStateOnceItIsDrained(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		ids := movingKeys(t, 2, n.width, 16)
		busy, idle := ids[0], ids[1]
		n.addQueue("q", withSessions())
		require.NoError(t, n.held("q", n.accept("q", &idle)).SetState([]byte("idle")))
		n.restart()
		n.post("q", inSession(busy, 2)...)
		n.resize("q", 16)
		n.post("q", &api.Message{Id: "late", SessionId: &busy})

		state, err := n.held("q", n.accept("q", &idle)).State()
		require.NoError(t, err)
		require.Equal(t, "idle", string(state.Data))
		_, err = n.UpdateEntity(&api.UpdateEntityRequest{Name: "q", Settings: fragments(8)})
		requireError(t, err, api.ErrNotAllowed, "can only be added")

		first := n.accept("q", &busy)
		require.Nil(t, n.accept("q", nil), "its new fragment would be a second holder")
		taken := n.take("q", mainQueue, first, 9)
		require.Equal(t, []string{busy + "-0", busy + "-1"}, n.ids(taken))
		n.end("q", api.Action_ACTION_DEFER, taken[0])
		n.end("q", api.Action_ACTION_COMPLETE, taken[1])
		require.NoError(t, n.held("q", first).SetState([]byte("two")))
		r, err := n.Receiver("q", mainQueue, first.Token)
		require.NoError(t, err)
		n.await("its holder is sent after it", func() bool {
			n.pass(100 * time.Millisecond)
			_, err = r.Receive(ended(), 1, MaxResponseBytes)
			return err != nil
		})
		requireError(t, err, api.ErrSessionLockLost, "has moved")

		second := n.accept("q", &busy)
		state, err = n.held("q", second).State()
		require.NoError(t, err)
		require.Equal(t, "two", string(state.Data))
		require.Equal(t, []string{"late"}, n.ids(n.take("q", mainQueue, second, 9)))
		n.awaitHandedOver("q")

		for holder, found := range map[*api.Session]bool{second: true, n.accept("q", new("other")): false} {
			r, err = n.DeferredReceiver("q", holder.Token)
			require.NoError(t, err)
			deferred, err := r.ReceiveDeferred([]uint64{taken[0].Sequence})
			require.Equal(t, found, err == nil, "%v", err)
			require.NoError(t, r.Release(deferred.GetDeliveries()))
		}
	})
}

func TestDedupRecordsFollowTheirKeys(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", deduplicated(n.width))
		batch := func() (messages []*api.Message) {
			for i := range 300 {
				messages = append(messages, &api.Message{Id: fmt.Sprint("id-", i)}, &api.Message{Id: fmt.Sprint("keyed", i), PartitionKey: fmt.Sprint(i % 50)})
			}
			return messages
		}
		first := n.post("q", batch()...)
		for _, count := range []uint32{7, 16} {
			n.resize("q", count)
			for i, result := range n.send(batch()...) {
				require.True(t, result.Duplicate)
				require.Equal(t, first[i], result.Sequence)
			}
		}
		require.Equal(t, n.width == 1, n.send(withKey("another", "keyed1")...)[0].Duplicate, "a plain entity's records hold for any key")
		require.False(t, n.send(withKey("a", "new")...)[0].Duplicate)
		require.False(t, n.send(withKey("b", "new")...)[0].Duplicate)
		n.pass(time.Hour)
		require.False(t, n.send(batch()...)[1].Duplicate)
	})
}

func TestScheduledMessageHoldsNothingUpAndFollowsItsKey(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		key := movingKeys(t, 1, n.width, 16)[0]
		n.addQueue("q", deduplicated(n.width))
		waiting := n.post("q", n.scheduled(30*time.Minute, withKey(key, "kept", "canceled")...)...)
		n.resize("q", 16)
		n.awaitHandedOver("q")
		home := api.FragmentOf(n.post("q", withKey(key, "now")...)[0])
		failures, err := n.CancelScheduled("q", waiting[1:])
		require.NoError(t, err)
		require.Empty(t, failures)

		n.update("q", &api.Settings{Status: new(api.Status_STATUS_SEND_DISABLED)})
		n.pass(30 * time.Minute)
		n.awaitCounts("q", &api.Counts{Active: 2})
		taken := n.receive(9)
		require.Equal(t, []string{"now", "kept"}, n.ids(taken))
		require.Equal(t, home, api.FragmentOf(taken[1].Sequence))
	})
}

func TestRetriesFindFirstAttemptsFromBeforeAResize(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		key := movingKeys(t, 1, n.width, 16)[0]
		n.addQueue("q", nil)
		stored := n.frame(1, append(keyed(key, key), &api.Message{}, &api.Message{}, &api.Message{})...)
		stream := n.stream(1)
		first := n.pipeline(stream, stored)
		committed := transaction("q", &api.Work{Sends: withKey(key, "t")})
		verdict, err := n.Commit(committed.CloneVT())
		require.NoError(t, err)
		n.resize("q", 16)

		lost := n.frame(6, keyed(key)...)
		sending, err := stream.Send(lost)
		require.NoError(t, err)
		_, err = sending.Wait()
		requireError(t, err, api.ErrUnavailable, "resend")
		for epoch := range uint64(2) {
			again := n.pipeline(n.stream(2+epoch), stored, lost)
			require.Equal(t, first, again[:5])
			require.Nil(t, again[5].Error)
		}
		repeated, err := n.Commit(committed)
		require.NoError(t, err)
		require.Equal(t, verdict.Results[0].Sequence, repeated.Results[0].Sequence)
		n.awaitCounts("q", &api.Counts{Active: 7})
	})
}

func TestTransactionOnAnOldFragmentSendsToTheKeysNewOne(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		key := movingKeys(t, 1, n.width, 16)[0]
		n.addQueue("q", nil)
		n.post("q", withKey(key, "1")...)
		locked := n.receive(1)
		n.resize("q", 16)
		home := api.FragmentOf(n.post("q", withKey(key, "2")...)[0])
		response, err := n.Commit(transaction("q", &api.Work{Settlements: completing(locked...), Sends: withKey(key, "3")}))
		require.NoError(t, err)
		require.Len(t, response.Results, 1)
		n.awaitHandedOver("q")
		taken := n.receive(9)
		require.Equal(t, []string{"2", "3"}, n.ids(taken))
		require.Equal(t, home, api.FragmentOf(taken[1].Sequence))
	})
}

func TestResizeIsRefusedWithItsReason(t *testing.T) {
	t.Parallel()
	n := newNode(t, 2)
	n.addQueue("plain", nil)
	n.addQueue("q", fragments(2))
	n.setEnabled(1, false)
	for says, request := range map[string]*api.UpdateEntityRequest{
		"order only within a key": {Name: "plain", Settings: fragments(2)},
		"can only be added":       {Name: "q", Settings: fragments(1), ValidateOnly: true},
		"256":                     {Name: "q", Settings: fragments(257)},
		"store 1":                 {Name: "q", Settings: fragments(4)},
	} {
		_, err := n.UpdateEntity(request)
		require.ErrorContains(t, err, says)
		require.Nil(t, n.get(request.Name).Handover)
	}
}

// Every stage of a resize is cut short, while messages are being forwarded into the entity.
func TestPowerLossAtEachSyncOfAResize(t *testing.T) {
	t.Parallel()
	sessions := movingKeys(t, 2, 2, 4)
	settings := deduplicated(2)
	settings.Sessions = new(true)
	steps := func(from, to int) (messages []*api.Message) {
		for _, session := range sessions {
			messages = append(messages, inSession(session, to)[from:]...)
		}
		return messages
	}
	setup := func(n *node) {
		n.addQueue("q", settings)
		n.addQueue("feed", forwardTo("q"))
		n.post("q", steps(0, 1)...)
		granted := n.accept("q", &sessions[0])
		require.NoError(t, n.held("q", granted).SetState([]byte("state")))
		n.end("q", api.Action_ACTION_COMPLETE, n.take("q", mainQueue, granted, 1)...)
		require.NoError(t, n.held("q", granted).Close())
		n.update("feed", forwardTo(""))
		n.post("feed", steps(1, 3)...)
	}
	work := func(r *recorder, n *node) {
		n.update("feed", forwardTo("q"))
		n.resize("q", 4)
		n.awaitTransfers("feed")
		n.await("it waits for a receiver", func() bool { return n.get("q").Handover.Left() > 0 })
		r.record()
	}
	atEachSync(t, setup, work, func(_ outage, t *testing.T, n *node) {
		n.update("feed", forwardTo("q"))
		n.resize("q", 4)
		n.awaitTransfers("feed")
		for _, result := range n.send(steps(0, 3)...) {
			require.True(t, result.Duplicate)
		}
		n.post("q", steps(3, 4)...)
		for i, session := range sessions {
			var got []*api.Delivery
			for want := 3 + i; len(got) < want; {
				granted := n.accept("q", &session)
				state, err := n.held("q", granted).State()
				require.NoError(t, err)
				require.Equal(t, []string{"state", ""}[i], string(state.Data))
				taken := n.take("q", mainQueue, granted, 9)
				n.end("q", api.Action_ACTION_COMPLETE, taken...)
				require.NoError(t, n.held("q", granted).Close())
				got = append(got, taken...)
			}
			require.Equal(t, []string{session + "-0", session + "-1", session + "-2", session + "-3"}[1-i:], n.ids(got))
		}
		n.awaitHandedOver("q")
		n.awaitCounts("q", &api.Counts{})
	})
}

func TestOldFragmentThatIsDownHoldsUpOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	n := newNode(t, 4)
	n.addQueue("q", fragments(2))
	var keys [2]string
	for _, key := range movingKeys(t, 20, 2, 4) {
		keys[api.SlotOf(key)%2] = key
	}
	n.post("q", withKey(keys[0], "a1")...)
	n.resize("q", 4)
	n.post("q", append(withKey(keys[0], "a2"), withKey(keys[1], "b1")...)...)
	down := n.get("q").Fragments[0].Store
	n.setEnabled(down, false)
	n.restart()
	require.Equal(t, []string{"b1"}, n.drain())
	require.Contains(t, n.get("q").Handover.Summary(), fmt.Sprint("store ", down))
	n.setEnabled(down, true)
	require.Equal(t, []string{"a1", "a2"}, n.drain())
}
