package e2e

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

// A trial tries one feature, on entities of four fragments and with the key k, and is disturbed between its steps.
type trial struct {
	*node
	disturb func()
}

var disturbances = map[string]func(*node){
	"killed": func(n *node) { n.kill(); n.start() },
	"another store down": func(n *node) {
		used := n.storesOfKey()
		for store := range 4 {
			if !slices.Contains(used, store) {
				n.run("store disable", strconv.Itoa(store))
				return
			}
		}
		n.t.Fatal("the key uses every store")
	},
	"its stores down and back": func(n *node) {
		used := n.storesOfKey()
		for _, verb := range []string{"disable", "enable"} {
			for _, store := range used {
				n.run("store "+verb, strconv.Itoa(store))
			}
		}
	},
}

// keyFragment is the one of four that the key k goes to.
const keyFragment = 3

func (n *node) storesOfKey() (stores []int) {
	entities, err := n.client().Entities().List(n.t.Context())
	require.NoError(n.t, err)
	for _, e := range entities {
		stores = append(stores, int(e.Fragments[keyFragment].Store))
	}
	return slices.Compact(slices.Sorted(slices.Values(stores)))
}

func (n *node) awaitCounts(entity string, want counts) {
	n.t.Helper()
	c := n.client()
	require.EventuallyWithT(n.t, func(t *assert.CollectT) {
		e, err := c.Entities().Get(n.t.Context(), entity)
		require.NoError(t, err)
		has := e.Counts
		assert.Equal(t, want, counts{
			int(has.Active), int(has.Locked), int(has.DeadLetter), int(has.Scheduled), int(has.Deferred),
			int(has.Retrying), int(has.Transfer), int(has.TransferDeadLetter),
		})
	}, patience, poll, entity)
}

func (f trial) create(words string) {
	f.t.Helper()
	f.run(words + " --fragments 4")
}

func (f trial) send(entity, id, flags string) sentJSON {
	f.t.Helper()
	sent := decode[sentJSON](f.t, f.run("send --json --key k "+flags, "--id", id, entity, "body"))
	require.Equal(f.t, keyFragment, sent.Fragment)
	return sent
}

func (f trial) one(words string) messageJSON {
	f.t.Helper()
	messages := f.messages(words)
	require.Len(f.t, messages, 1, words)
	return messages[0]
}

func (f trial) drain(words string) []string {
	f.t.Helper()
	return ids(f.messages("receive --count 100 --wait 0s " + words))
}

func TestFeaturesOutlastFaults(t *testing.T) {
	t.Parallel()
	for feature, try := range map[string]func(trial){
		"sessions": trySessions, "topics": tryTopics, "time": tryTime, "deferral": tryDeferral, "retry": tryRetry,
		"transactions": tryTransactions, "forwarding": tryForwarding, "limits": tryLimits,
	} {
		for name, disturb := range disturbances {
			t.Run(feature+"/"+name, func(t *testing.T) {
				n := newNode(t)
				try(trial{n, func() { disturb(n) }})
			})
		}
	}
}

func trySessions(f trial) {
	f.create("queue create q --sessions")
	f.disturb()
	f.fill("q", numbered(3, `{"id":"m%d","session":"k"}`))
	assert.Equal(f.t, "m0", f.one("receive q --session k").ID)
	f.run("session state set q k step-1")
	f.disturb()
	assert.Equal(f.t, []sessionJSON{{ID: "k", Backlog: 2, StateBytes: 6}}, f.sessions("q"))
	assert.Equal(f.t, "step-1\n", f.run("session state get q k"))
	assert.Empty(f.t, f.messages("peek q --session other"))
	assert.Equal(f.t, []string{"m1", "m2"}, ids(f.messages("peek q --session k")))
	assert.Equal(f.t, []string{"m1", "m2"}, f.drain("q --any-session"))
}

func tryTopics(f trial) {
	f.create("topic create t")
	f.run("subscription create t all")
	f.run("subscription create t big --filter qty>10 --action", "SET big = TRUE")
	f.disturb()
	f.send("t", "small", "--prop qty=1")
	f.run("subscription create t broken --filter 10/qty=1")
	f.run("rule add t/subscriptions/all none --replace $Default --prop qty=0")
	f.send("t", "large", "--prop qty=11")
	f.disturb()
	f.send("t", "zero", "--prop qty=0")
	assert.Equal(f.t, []string{"small", "zero"}, f.drain("t/subscriptions/all"))
	assert.Contains(f.t, f.run("peek t/subscriptions/big"), "{RuleName=$Default big=true qty=11}")
	assert.Equal(f.t, []string{"large"}, f.drain("t/subscriptions/big"))
	assert.Equal(f.t, []string{"zero"}, f.drain("t/subscriptions/broken --dlq"))
}

func tryTime(f trial) {
	f.create("queue create q --dead-letter-on-expiry")
	f.disturb()
	late := f.send("q", "late", "--delay 1h")
	f.send("q", "brief", "--ttl 500ms")
	due := time.Now().Add(time.Second)
	f.send("q", "soon", "--delay 1s --ttl 1h")
	f.disturb()
	f.awaitCounts("q", counts{Active: 1, Scheduled: 1, DeadLetter: 1})
	soon := f.one("receive q")
	assert.Equal(f.t, "soon", soon.ID)
	assert.WithinRange(f.t, soon.ExpiresAt, due.Add(time.Hour), time.Now().Add(time.Hour))
	assert.Equal(f.t, "TTLExpiredException", f.one("receive q --dlq").DeadLetterReason)
	f.run("cancel q", late.Sequence)
	f.disturb()
	f.fail(1, "cancel q", late.Sequence)
	assert.Zero(f.t, f.queue("q").Counts)
}

func tryDeferral(f trial) {
	f.create("queue create q")
	f.create("queue create s --sessions")
	f.disturb()
	plain, inSession := f.send("q", "a", ""), f.send("s", "b", "--session k")
	f.run("receive q --settle defer")
	f.run("receive s --any-session --settle defer")
	f.disturb()
	assert.Equal(f.t, counts{Deferred: 1}, f.queue("q").Counts)
	assert.Equal(f.t, "deferred", f.one("peek q").State)
	assert.Empty(f.t, f.drain("q"))
	assert.Equal(f.t, "a", f.one("receive q --sequence "+plain.Sequence).ID)
	assert.Equal(f.t, "b", f.one("receive s --session k --sequence "+inSession.Sequence).ID)
	assert.Zero(f.t, f.queue("q").Counts)
}

func tryRetry(f trial) {
	f.create("queue create q --sessions --retry-delay 1h")
	f.disturb()
	f.fill("q", numbered(2, `{"id":"m%d","session":"k"}`))
	due := time.Now().Add(time.Second)
	f.run("receive q --session k --retry-after 1s")
	f.disturb()
	again := f.one("receive q --any-session --wait 1m --settle abandon")
	assert.True(f.t, time.Now().After(due))
	assert.Equal(f.t, "m0", again.ID)
	assert.Equal(f.t, 2, again.DeliveryCount)
	f.disturb()
	assert.Equal(f.t, counts{Active: 1, Retrying: 1}, f.queue("q").Counts)
	assert.Empty(f.t, f.drain("q --session k"), "the second waits for the first")
	waiting := f.one("peek q --count 1")
	assert.Equal(f.t, "retrying", waiting.State)
	assert.WithinRange(f.t, waiting.DueAt, due.Add(time.Hour), time.Now().Add(time.Hour))
}

func tryTransactions(f trial) {
	f.create("queue create from --sessions")
	f.create("queue create to")
	f.disturb()
	assert.Len(f.t, f.fill("from --atomic", numbered(3, `{"id":"m%d","session":"k"}`)), 3)
	f.run("receive from --any-session --count 2 --send-to to")
	f.disturb()
	f.awaitCounts("from", counts{Active: 1})
	assert.Equal(f.t, []string{"m0", "m1"}, f.drain("to"))
}

func tryForwarding(f trial) {
	f.create("queue create dead")
	f.create("queue create to --forward-dead-letters-to dead")
	f.create("queue create from --forward-to to")
	f.disturb()
	f.send("from", "a", "")
	f.disturb()
	assert.Equal(f.t, "a", f.one("receive to --wait 1m --settle dead-letter").ID)
	assert.Equal(f.t, "to", f.one("receive dead --wait 1m").DeadLetterSource)

	f.run("queue update to --status send-disabled")
	f.fill("from", numbered(2, `{"id":"m%d","key":"k"}`))
	f.disturb()
	f.awaitCounts("from", counts{TransferDeadLetter: 2})
	assert.Equal(f.t, counts{TransferDeadLetter: 2}, f.queue("from").Counts)
	assert.Equal(f.t, []string{"m0", "m1"}, ids(f.messages("peek from --transfer-dlq")))
	assert.Equal(f.t, "m0", f.one("receive from --transfer-dlq").ID)
	assert.Contains(f.t, f.run("queue purge from --transfer-dlq --yes"), "Removed 1 message from the transfer dead-letter queue")
}

func tryLimits(f trial) {
	f.create("queue create q --max-size 2KiB --status receive-disabled")
	f.create("queue create idle --auto-delete-on-idle 1s")
	large := &client.Message{PartitionKey: "k", Body: make([]byte, 3000)}
	_, err := f.client().Sender("q").Send(f.t.Context(), large)
	require.NoError(f.t, err)
	f.disturb()
	_, err = f.client().Sender("q").Send(f.t.Context(), large)
	assert.ErrorIs(f.t, err, client.ErrEntityFull)
	assert.Contains(f.t, f.fail(1, "receive q"), "disabled")
	f.run("queue update q --status active")
	assert.Len(f.t, f.drain("q"), 1)

	// An entity is not known to be idle while a fragment is down.
	for store := range 4 {
		f.run("store enable", strconv.Itoa(store))
	}
	c := f.client()
	require.Eventually(f.t, func() bool {
		queues, err := c.Queues().List(f.t.Context())
		return err == nil && len(queues) == 1
	}, patience, poll)
}

func TestWhatWaitsForAStoreThatIsDown(t *testing.T) {
	f := trial{node: newNode(t)}
	f.create("queue create q --sessions")
	f.send("q", "stranded", "--session k")
	late := f.send("q", "late", "--session k --delay 1h")
	store := strconv.Itoa(f.queue("q").Fragments[keyFragment].Store)
	f.run("store disable", store)
	for _, words := range []string{"receive q --session k", "session state get q k", "cancel q " + late.Sequence} {
		assert.Contains(t, f.fail(1, words), "store "+store+" is disabled", words)
	}
	assert.Contains(t, f.feed(`{"session":"k"}`, "send q --atomic --file -").exits(1).stderr.String(), "nothing was sent")
	assert.Contains(t, f.fail(0, "session list q"), "their sessions are left out")
	assert.Empty(t, f.drain("q --any-session"))

	// A transfer with that key waits in its source, on a store that is up.
	for i := 0; ; i++ {
		from := "from" + strconv.Itoa(i)
		if decode[queueJSON](t, f.run("queue create --json --forward-to q", from)).Fragments[0].Available {
			f.run("send", from, "body", "--id=forwarded", "--session=k")
			f.kill()
			f.start()
			assert.Equal(t, counts{Transfer: 1}, f.queue(from).Counts)
			f.run("store enable", store)
			f.awaitCounts(from, counts{})
			break
		}
		require.Less(t, i, 4)
	}
	assert.Equal(t, []string{"stranded", "forwarded"}, f.drain("q --any-session"))
}
