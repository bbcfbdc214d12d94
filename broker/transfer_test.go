package broker

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/store"
)

func forwardTo(name string) *api.Settings { return &api.Settings{ForwardTo: &name} }

func TestForwardingFollowsAChainInOrder(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("end", nil)
		n.addTopic("t", nil)
		n.subscribe(subA, forwardTo("end"))
		n.addQueue("q", nil)
		sent := scattered("m", 3000)
		n.post("q", sent[:2000]...)
		n.update("q", forwardTo("t"))
		n.post("q", sent[2000:]...)
		n.awaitCounts("end", &api.Counts{Active: 3000})
		n.awaitCounts("q", &api.Counts{})
		n.awaitCounts("t", &api.Counts{})

		byKey := func(messages []*api.Message) map[string][]string {
			ids := map[string][]string{}
			for _, m := range messages {
				ids[m.PartitionKey] = append(ids[m.PartitionKey], m.Id)
			}
			return ids
		}
		var got []*api.Message
		for _, d := range n.look("end", mainQueue) {
			got = append(got, n.decode(d))
			require.NotZero(t, d.EnqueuedSequence)
		}
		require.Equal(t, byKey(sent), byKey(got))
		_, err := n.Receiver("q", mainQueue, nil)
		requireError(t, err, api.ErrNotAllowed, `forwards these messages to "t"`)
	})
}

func TestFifthHopIsRefused(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q5", nil)
		for i := 4; i >= 0; i-- {
			n.addQueue(fmt.Sprint("q", i), forwardTo(fmt.Sprint("q", i+1)))
		}
		n.post("q1", scattered("four", 4)...)
		n.post("q0", scattered("five", 3)...)
		n.awaitCounts("q5", &api.Counts{Active: 4})
		n.awaitCounts("q4", &api.Counts{TransferDeadLetter: 3})
		require.Equal(t, "MaxTransferHopCountExceeded", n.take("q4", transferDead, nil, 1)[0].DeadLetterReason)

		n.update("q1", forwardTo("q0"))
		n.post("q0", scattered("loop", 2)...)
		n.awaitCounts("q0", &api.Counts{TransferDeadLetter: 2})
	})
}

func TestRefusedTransferIsDeadLetteredAtItsSource(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		for i, c := range []struct {
			target *api.Settings
			reason string
			stored uint64
		}{
			{&api.Settings{Status: new(api.Status_STATUS_SEND_DISABLED)}, reasonTargetDisabled, 0},
			{nil, reasonTargetDeleted, 0},
			{withSessions(), "Session ID is null", 2},
			{&api.Settings{MaxMessageBytes: new(uint32(1024))}, reasonTooLarge, 2},
		} {
			from, to := fmt.Sprint("from", i), fmt.Sprint("to", i)
			n.addQueue(to, c.target)
			n.addQueue(from, forwardTo(to))
			if c.target == nil {
				n.remove(to)
			}
			n.post(from, &api.Message{SessionId: new("s")}, &api.Message{PartitionKey: "s", Body: make([]byte, 2000)}, &api.Message{SessionId: new("s")})
			n.awaitCounts(from, &api.Counts{TransferDeadLetter: 3 - c.stored})
			dead := n.take(from, transferDead, nil, 9)
			require.Equal(t, c.reason, dead[0].DeadLetterReason)
			n.end(from, api.Action_ACTION_COMPLETE, dead...)
			require.Zero(t, n.get(from).Counts.Bytes)
			if c.target != nil {
				n.awaitCounts(to, &api.Counts{Active: c.stored})
			}
		}
	})
}

// blockForwarding has "q" forward 4 messages to "full", which has room for one.
func (n *node) blockForwarding() {
	n.addQueue("full", &api.Settings{MaxSizeBytes: new(uint64(1))})
	n.addQueue("q", forwardTo("full"))
	n.post("q", scattered("m", 4)...)
	n.awaitCounts("q", &api.Counts{Transfer: 3})
}

func TestTransferWaitsForRoomAtTheTargetThatItHad(t *testing.T) {
	inEachShape(t, func(_ *testing.T, n *node) {
		n.blockForwarding()
		n.addQueue("next", nil)
		n.update("q", forwardTo("next"))
		n.post("q", scattered("next", 2)...)
		n.awaitCounts("next", &api.Counts{Active: 2})
		n.update("q", forwardTo(""))
		n.post("q", &api.Message{})

		n.restart()
		n.end("full", api.Action_ACTION_COMPLETE, n.take("full", mainQueue, nil, 1)...)
		n.awaitCounts("q", &api.Counts{Active: 1, Transfer: 2})
		n.remove("full")
		n.awaitCounts("q", &api.Counts{Active: 1, TransferDeadLetter: 2})
	})
}

func TestWaitingTransfersEndWithTheirSourceOrBroker(t *testing.T) {
	others := goleak.IgnoreCurrent()
	n := newNode(t, 2)
	n.width = 4
	n.blockForwarding()
	n.remove("q")
	n.pumps.running.Wait()
	n.remove("full")

	n.blockForwarding()
	n.Close()
	// By itself goleak waits for less than half a second.
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.NoError(t, goleak.Find(others)) }, patience, time.Millisecond)
}

func TestTransferWaitsForAStore(t *testing.T) {
	n := newTimedNode(t)
	target := n.addQueue("end", nil).Fragments[0].Store
	n.addQueue("q", forwardTo("end"))
	n.setEnabled(target, false)
	sent := scattered("m", 4)
	n.post("q", sent...)
	n.awaitCounts("q", &api.Counts{Transfer: 4})
	n.setEnabled(1-target, false)
	n.setEnabled(1-target, true)
	n.setEnabled(target, true)
	n.awaitCounts("q", &api.Counts{})
	require.Equal(t, idsOf(sent), n.ids(n.look("end", mainQueue)))
}

func TestTargetDropsDuplicatesThatAreForwarded(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("end", &api.Settings{DedupWindow: durationpb.New(time.Hour)})
		n.addQueue("q", forwardTo("end"))
		n.post("end", &api.Message{Id: "a"})
		for _, id := range []string{"a", "b", "b"} {
			n.post("q", &api.Message{Id: id})
		}
		n.awaitCounts("q", &api.Counts{})
		require.ElementsMatch(t, []string{"a", "b"}, n.ids(n.look("end", mainQueue)))
	})
}

func TestForwardedDeadLettersNameTheirSource(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("end", nil)
		n.addTopic("t", nil)
		n.subscribe(subA, &api.Settings{MaxDeliveries: new(uint32(1))})
		n.post("t", scattered("m", 4)...)
		locked := n.take(subA, mainQueue, nil, 4)
		n.end(subA, api.Action_ACTION_ABANDON, locked[:2]...)
		n.update(subA, &api.Settings{ForwardDeadLettersTo: new("end")})
		n.end(subA, api.Action_ACTION_ABANDON, locked[2:]...)

		n.awaitCounts("end", &api.Counts{Active: 4})
		n.awaitCounts(subA, &api.Counts{})
		for _, d := range n.take("end", mainQueue, nil, 4) {
			require.Equal(t, subA, d.DeadLetterSource)
			require.Equal(t, "MaxDeliveryCountExceeded", d.DeadLetterReason)
			require.EqualValues(t, 1, d.DeliveryCount)
		}
		_, err := n.Receiver(subA, deadLetters, nil)
		require.ErrorIs(t, err, api.ErrNotAllowed)
	})
}

func TestForwardedDeadLetterIsNotDroppedAsExpiredOrDuplicate(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("retry", nil)
		n.addQueue("work", &api.Settings{
			DedupWindow: durationpb.New(time.Hour), MaxDeliveries: new(uint32(1)), ForwardDeadLettersTo: new("retry"),
		})
		n.update("retry", forwardTo("work"))
		n.post("work", &api.Message{Id: "m", TimeToLive: durationpb.New(time.Hour)})
		first := n.take("work", mainQueue, nil, 1)
		require.NotZero(t, first[0].ExpiresUnixMicros)
		n.end("work", api.Action_ACTION_ABANDON, first...)

		n.awaitCounts("work", &api.Counts{Active: 1})
		again := n.take("work", mainQueue, nil, 1)[0]
		require.Equal(t, "work", again.DeadLetterSource)
		require.Zero(t, again.ExpiresUnixMicros)
	})
}

func TestLostCatalogIsRestoredWithItsRulesAndTransfers(t *testing.T) {
	disk := newFaultyDisk("/data/stores/1")
	n := foundNode(t, Options{Stores: 2, FS: disk})
	n.addQueue("q", nil)
	n.addTopic("t", nil)
	n.subscribe(subA, nil, sqlRule("r", "sys.MessageId <> 'm0'"))
	n.subscribe(subB, nil)
	n.remove(subB)
	n.update("q", forwardTo("t"))
	n.setEnabled(1, false)
	n.post("q", scattered("m", 4)...)
	n.awaitCounts("q", &api.Counts{Transfer: 4})

	n.Close()
	require.NoError(t, store.Create(n.opts.Catalog()))
	mend := disk.fail()
	n.restart()
	require.False(t, n.exists("t"))
	n.post("q", &api.Message{Id: "meanwhile"})
	require.Never(t, func() bool { return n.queue().Counts.TransferDeadLetter > 0 }, 100*time.Millisecond, 5*time.Millisecond)

	mend()
	n.await("the topic is restored", func() bool { return n.exists(subA) })
	n.awaitCounts("q", &api.Counts{})
	require.Equal(t, []string{"m1", "m2", "m3", "meanwhile"}, n.ids(n.look(subA, mainQueue)))
	require.Equal(t, []string{"q", "t", subA}, n.names(&api.ListEntitiesRequest{}))
}

func TestDeferredMessagesStayReachableOnceTheirQueueForwards(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", nil)
		n.addQueue("end", nil)
		sequences := n.post("q", &api.Message{Id: "m"})
		n.end("q", api.Action_ACTION_DEFER, n.take("q", mainQueue, nil, 1)...)
		n.update("q", forwardTo("end"))
		r, err := n.DeferredReceiver("q", nil)
		require.NoError(t, err)
		response, err := r.ReceiveDeferred(sequences)
		require.NoError(t, err)
		require.Equal(t, []string{"m"}, n.ids(response.Deliveries))
	})
}
