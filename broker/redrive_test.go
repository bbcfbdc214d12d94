package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

// kill dead-letters all that is ready.
func (n *node) kill(name string) {
	n.t.Helper()
	n.end(name, api.Action_ACTION_DEAD_LETTER, n.take(name, mainQueue, nil, 1000)...)
}

func (n *node) startRedrive(request *api.StartRedriveRequest) *api.Redrive {
	n.t.Helper()
	task, err := n.StartRedrive(n.t.Context(), request)
	require.NoError(n.t, err)
	return task
}

func (n *node) awaitRedrive(name string, state api.RedriveState, moved uint64) {
	n.t.Helper()
	n.await("the redrive has come so far", func() bool {
		task, err := n.GetRedrive(n.t.Context(), name)
		return err == nil && task.State == state && task.Moved == moved
	})
}

const redriveRunning, redriveDone = api.RedriveState_REDRIVE_STATE_RUNNING, api.RedriveState_REDRIVE_STATE_DONE

// byKey lists each key's messages in order, as their bytes.
func (n *node) byKey(deliveries []*api.Delivery) map[string][]string {
	keys := map[string][]string{}
	for _, d := range deliveries {
		key := n.decode(d).PartitionKey
		keys[key] = append(keys[key], string(d.EncodedMessage))
	}
	return keys
}

func TestRedriveGoesToOneSubscriptionOrAnotherEntity(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		const failing, other = "t/subscriptions/failing", "t/subscriptions/other"
		dedup := &api.Settings{DedupWindow: durationpb.New(time.Hour)}
		n.addTopic("t", dedup)
		n.subscribe(failing, nil)
		n.subscribe(other, nil)
		n.addQueue("parked", dedup)
		n.post("t", numbered("m", 20)...)
		n.post("parked", numbered("m", 20)...)
		n.end("parked", api.Action_ACTION_COMPLETE, n.take("parked", mainQueue, nil, 100)...)
		sent := n.byKey(n.look(other, mainQueue))
		n.kill(failing)

		task := n.startRedrive(&api.StartRedriveRequest{Entity: failing, Subqueue: deadLetters})
		require.EqualValues(t, 20, task.Total)
		n.awaitRedrive(failing, redriveDone, 20)
		require.Equal(t, sent, n.byKey(n.look(failing, mainQueue)))
		n.awaitCounts(other, &api.Counts{Active: 20})

		n.kill(failing)
		_, err := n.StartRedrive(t.Context(), &api.StartRedriveRequest{Entity: failing, Subqueue: deadLetters, Target: other})
		requireError(t, err, api.ErrNotAllowed, "send to its topic")
		n.startRedrive(&api.StartRedriveRequest{Entity: failing, Subqueue: deadLetters, Target: "parked"})
		n.awaitCounts("parked", &api.Counts{Active: 20})
		require.Equal(t, sent, n.byKey(n.look("parked", mainQueue)))
		n.awaitCounts(failing, &api.Counts{})
	})
}

func TestRedriveLastsThroughARestartAndCanBeCanceled(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", nil)
		_, err := n.GetRedrive(t.Context(), "q")
		requireError(t, err, api.ErrNotFound, "no redrive")
		n.post("q", numbered("m", 16)...)
		n.kill("q")
		// Each fragment moves one a second, by a clock that stands still.
		slowly, step := &api.StartRedriveRequest{Entity: "q", Subqueue: deadLetters, Rate: n.width}, uint64(n.width)
		n.startRedrive(slowly)
		n.awaitRedrive("q", redriveRunning, step)
		_, err = n.StartRedrive(t.Context(), slowly)
		requireError(t, err, api.ErrAlreadyExists)

		n.restart()
		n.pass(time.Second)
		n.awaitRedrive("q", redriveRunning, 2*step)
		task, err := n.CancelRedrive(t.Context(), "q")
		require.NoError(t, err)
		require.Equal(t, api.RedriveState_REDRIVE_STATE_CANCELED, task.State)
		n.awaitCounts("q", &api.Counts{Active: 2 * step, DeadLetter: 16 - 2*step})

		n.startRedrive(&api.StartRedriveRequest{Entity: "q", Subqueue: deadLetters})
		n.awaitRedrive("q", redriveDone, 16-2*step)
	})
}

func TestRedriveSkipsAFragmentThatIsDown(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	n.width = 4
	store := n.addQueue("q", nil).Fragments[0].Store
	n.post("q", numbered("m", 8)...)
	n.kill("q")
	n.setEnabled(store, false)
	require.Len(t, n.startRedrive(&api.StartRedriveRequest{Entity: "q", Subqueue: deadLetters}).SkippedFragments, 2)
	n.awaitRedrive("q", redriveDone, 4)
	n.setEnabled(store, true)
	n.awaitCounts("q", &api.Counts{Active: 4, DeadLetter: 4})
}

func TestResendKeepsTheIdAndOnAPartitionedEntityTheKey(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", &api.Settings{DedupWindow: durationpb.New(time.Hour)})
		sent := numbered("m", 2)[1]
		request := &api.FixMessageRequest{Entity: "q", Subqueue: deadLetters, Sequence: n.post("q", sent)[0], Fix: api.Fix_FIX_RESEND}
		n.kill("q")
		request.Replacement, request.DryRun = &api.Message{PartitionKey: "another"}, true
		_, err := n.FixMessage(request)
		require.Equal(t, n.width > 1, err != nil, err)

		request.Replacement, request.DryRun = &api.Message{PartitionKey: sent.PartitionKey, Body: []byte("mended")}, false
		fixed, err := n.FixMessage(request)
		require.NoError(t, err)
		require.Equal(t, sent.Body, n.decode(fixed.Before).Body)
		n.awaitCounts("q", &api.Counts{Active: 1})
		now := n.look("q", mainQueue)[0]
		require.Equal(t, []any{fixed.Sequence, "m1", "mended"}, []any{now.Sequence, n.decode(now).Id, string(n.decode(now).Body)})
		_, err = n.FixMessage(request)
		requireError(t, err, api.ErrMessageNotFound)
	})
}

func TestAStuckSessionIsReleasedAndItsStaleStateCleared(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", &api.Settings{Sessions: new(true)})
		stuck := n.held("q", n.accept("q", new("s")))
		require.NoError(t, stuck.SetState([]byte("step 3")))
		released, err := n.ReleaseSession(&api.ReleaseSessionRequest{Entity: "q", SessionId: "s"})
		require.NoError(t, err)
		require.True(t, released.Released)
		requireError(t, stuck.SetState(nil), api.ErrSessionLockLost)

		_, err = n.ClearStaleSessions(t.Context(), &api.ClearStaleSessionsRequest{Entity: "q"})
		requireError(t, err, api.ErrInvalidArgument, "how old")
		for _, want := range []uint64{0, 6, 0} {
			cleared, err := n.ClearStaleSessions(t.Context(), &api.ClearStaleSessionsRequest{Entity: "q", OlderThan: durationpb.New(time.Hour)})
			require.NoError(t, err)
			require.Equal(t, want, cleared.StateBytes)
			n.pass(2 * time.Hour)
		}
	})
}

func TestStateIsNotStaleWhileItsSessionHasADeferredMessageOnItsOldFragment(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	n.width = 2
	ids := movingKeys(t, 2, 2, 8)
	n.addQueue("q", &api.Settings{Sessions: new(true)})
	n.post("q", &api.Message{SessionId: &ids[0]})
	for _, id := range ids {
		granted := n.accept("q", &id)
		n.end("q", api.Action_ACTION_DEFER, n.take("q", mainQueue, granted, 1)...)
		require.NoError(t, n.held("q", granted).SetState([]byte(id)))
		require.NoError(t, n.held("q", granted).Close())
	}
	n.resize("q", 8)
	n.awaitHandedOver("q")
	cleared, err := n.ClearStaleSessions(t.Context(), &api.ClearStaleSessionsRequest{Entity: "q", OlderThan: durationpb.New(0)})
	require.NoError(t, err)
	require.EqualValues(t, 1, cleared.Sessions)
	state, err := n.held("q", n.accept("q", &ids[0])).State()
	require.NoError(t, err)
	require.Equal(t, ids[0], string(state.Data))
}

func TestWhatIsPutBackFollowsItsKeyAfterAResize(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		key := movingKeys(t, 1, n.width, 8)[0]
		n.addQueue("q", nil)
		n.post("q", withKey(key, "dead1", "dead2")...)
		n.kill("q")
		deferred := n.post("q", withKey(key, "deferred")...)[0]
		n.end("q", api.Action_ACTION_DEFER, n.receive(1)...)
		scheduled := n.post("q", n.scheduled(time.Hour, withKey(key, "soon", "later")...)...)
		n.resize("q", 8)
		n.awaitHandedOver("q")
		home := api.FragmentOf(n.post("q", withKey(key, "dead3")...)[0])
		var last []*api.Delivery
		n.await("its new fragment delivers", func() bool { last = n.receive(1); return len(last) > 0 })
		n.end("q", api.Action_ACTION_DEAD_LETTER, last...)

		n.startRedrive(&api.StartRedriveRequest{Entity: "q", Subqueue: deadLetters})
		n.awaitRedrive("q", redriveDone, 3)
		for _, request := range []*api.FixMessageRequest{
			{Entity: "q", Sequence: deferred, Fix: api.Fix_FIX_UNDEFER},
			{Entity: "q", Sequence: scheduled[0], Fix: api.Fix_FIX_RUN_NOW},
			{Entity: "q", Sequence: scheduled[1], Fix: api.Fix_FIX_RESEND, Replacement: n.scheduled(time.Hour, withKey(key, "")...)[0]},
		} {
			_, err := n.FixMessage(request)
			require.NoError(t, err)
		}
		n.awaitCounts("q", &api.Counts{Active: 5, Scheduled: 1})
		all := n.look("q", mainQueue)
		require.Equal(t, []string{"dead1", "dead2", "dead3", "deferred", "soon", "later"}, n.ids(all))
		require.Equal(t, []uint32{home, home}, []uint32{api.FragmentOf(all[0].Sequence), api.FragmentOf(all[5].Sequence)})
	})
}
