package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// underLoad runs faults under a load and a workflow, and then accounts for both.
func underLoad(c *cluster, faults func(awaitTraffic func())) {
	first := c.members[0]
	l, w := c.startLoad(first, 0), startWorkflow(first.node, c.client(first, client.RetryFor(2*patience)))
	awaitTraffic := func() {
		c.t.Helper()
		l.awaitTraffic()
		w.awaitTraffic(50)
	}
	awaitTraffic()
	faults(awaitTraffic)
	awaitTraffic()
	l.account()
	w.finish(c.up().node)
	w.account(c.up().node)
}

func TestClusterRidesOutKillsAndAPause(t *testing.T) {
	c := newCluster(t).found(3)
	underLoad(c, func(awaitTraffic func()) {
		for _, victim := range []*member{c.members[0], c.members[1]} { // the first is the only address that the SDK was given
			c.rest()
			victim.kill()
			awaitTraffic()
			c.start(victim)
		}
		victim := c.busiest()
		victim.signal(syscall.SIGSTOP)
		awaitTraffic()
		victim.signal(syscall.SIGCONT)
		c.rest()

		for _, m := range c.members {
			m.signal(syscall.SIGKILL)
		}
		for _, m := range c.members {
			m.exits(-1)
		}
		c.start(c.members...)
	})
}

func TestClusterRidesOutALeaderThatIsCutOff(t *testing.T) {
	c := newCluster(t).found(3)
	underLoad(c, func(awaitTraffic func()) {
		for _, way := range []struct{ outward, inward bool }{{true, true}, {true, false}, {false, true}} {
			victim := c.busiest()
			c.cut(victim, way.outward, way.inward)
			if way.outward {
				require.Eventually(t, func() bool { return !victim.ready() }, patience, poll)
			} else {
				other := c.members[(slices.Index(c.members, victim)+1)%3]
				require.Eventually(t, func() bool { return strings.Contains(other.run("cluster status"), "unreachable") }, patience, 10*poll)
				sdk := c.client(other, client.GivenAddressesOnly())
				require.Eventually(t, func() bool {
					listed, err := sdk.Stores(t.Context())
					return err == nil && !slices.ContainsFunc(append(listed.Stores, listed.Catalog), func(s *api.Store) bool { return s.Leader == "" })
				}, patience, 10*poll, "it hands over what it leads")
			}
			awaitTraffic()
			c.mend()
		}
	})
}

func TestLostReplicasAreRebuilt(t *testing.T) {
	c := newCluster(t).found(3)
	underLoad(c, func(awaitTraffic func()) {
		founder, second, third := c.members[0], c.members[1], c.members[2]
		founder.kill()
		founder.wipe()
		awaitTraffic()
		c.start(founder)
		require.Len(t, c.rest().Nodes, 3)

		second.kill()
		second.wipe("stores", "1")
		second.wipe("catalog")
		logs, err := filepath.Glob(filepath.Join(second.data, "stores", "0", "*.log"))
		require.NoError(t, err)
		for _, log := range logs {
			require.NoError(t, os.Truncate(log, 10))
		}
		c.start(second)
		c.rest()
		assert.Equal(t, 3, strings.Count(second.stderr.String(), "building a replica"))

		third.kill() // so that all now rests on the rebuilt replicas
		third.wipe()
	})
}

func TestNodeWithoutItsCatalogStandsAside(t *testing.T) {
	c := newCluster(t).found(3)
	l, victim := c.startLoad(c.members[0], 0), c.members[0]
	victim.run("cluster drain n1") // so that another leads the catalog
	victim.run("cluster resume n1")
	dir := filepath.Join(victim.data, "catalog")
	require.NoError(t, os.Rename(dir, dir+".away"))
	require.NoError(t, os.WriteFile(dir, nil, 0o600)) // nothing can be rebuilt there

	other := c.members[1]
	require.Eventually(t, func() bool {
		return !victim.ready() && strings.Contains(other.run("cluster status"), "not a directory")
	}, patience, 10*poll)
	other.run("queue create late --fragments 4")
	other.fill("late", keyed)
	l.awaitTraffic()
	_, err := thinClient(t, victim).Send(t.Context(), &api.SendRequest{Entity: "ledger", Messages: []*api.Message{{}}})
	require.ErrorIs(t, api.AsError(err), api.ErrStoreUnavailable)

	require.NoError(t, os.Remove(dir))
	require.Eventually(t, victim.ready, patience, poll)
	assert.Len(t, victim.messages("receive late --count 1000 --wait 0s"), 200)
	l.account()
}

func TestAbsentNodeCatchesUpByLogOrByCopy(t *testing.T) {
	c := newCluster(t, "--stores", "1", "--catch-up-log", "4MiB").patient().found(3)
	first, away := c.members[0], c.members[2]
	first.run("queue create q")
	fill := func(lines int) {
		first.fill("q", numbered(lines, `{"id":"m%[1]d","body":"`+strings.Repeat("x", 10_000)+`"}`))
	}
	const copying = "taking a copy"

	away.stop()
	fill(100)
	c.start(away)
	c.rest()
	require.NotContains(t, away.stderr.String(), copying)

	away.stop()
	sender := c.client(first).Sender("q")
	for range 300 { // more entries than are kept even for a node that answers
		_, err := sender.Send(t.Context(), &client.Message{Body: make([]byte, 150<<10)})
		require.NoError(t, err)
	}
	away.launch()
	away.stderr.await(t, copying)
	away.kill()
	away.launch()
	fill(100)
	away.awaitReady()
	c.rest()

	first.run("cluster drain n1")
	first.run("cluster drain n2")
	require.Equal(t, "n3", c.rest().Stores[0].Leader)
	require.Equal(t, 500, away.queue("q").Counts.Active)
	require.NoError(t, away.busctl("receive q --count 10000 --wait 0s --json").Run()) // gathering so much output would stall the proxies
	require.Zero(t, away.queue("q").Counts.Active)
}

func TestRollingRestartRedeliversNothing(t *testing.T) {
	c := newCluster(t).patient().found(3)
	l := c.startLoad(c.members[0], 100*time.Millisecond)
	c.members[0].run("queue update ledger --lock 1m")
	c.members[0].run("queue create talk --sessions --fragments 4")
	c.members[0].fill("talk", numbered(8, `{"id":"m%[1]d","session":"s%[1]d"}`))
	var held []*client.Received
	for i := range 8 {
		session, err := l.client.AcceptSession(t.Context(), "talk", fmt.Sprint("s", i))
		require.NoError(t, err)
		messages, err := session.Fetch(t.Context(), 1, patience)
		require.NoError(t, err)
		held = append(held, messages...)
	}

	for _, m := range c.members {
		l.awaitTraffic()
		m.stop()
		c.start(m)
	}
	l.awaitTraffic()
	for _, m := range held {
		require.NoError(t, m.Session().SetState(t.Context(), []byte("done")))
		require.NoError(t, m.Complete(t.Context()))
		require.NoError(t, m.Session().Close(t.Context()))
	}
	l.account()
	assert.Zero(t, l.redelivered)
	assert.Empty(t, l.failures)
}

func thinClient(t *testing.T, m *member) api.MessagingClient {
	conn, err := grpc.NewClient(m.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return api.NewMessagingClient(conn)
}

func TestThinClientsRideOutAnElection(t *testing.T) {
	c := newCluster(t).found(3)
	victim := c.busiest()
	front := c.members[(slices.Index(c.members, victim)+1)%3]
	front.run("queue create plain --fragments 8")
	front.run("queue create once --fragments 8 --dedup-window 1h")
	repeated := numbered(50, `{"id":"m%[1]d"}`)
	front.fill("once", repeated)
	front.run("queue create poison")
	front.run("send poison x")
	front.run("receive poison --settle abandon")

	thin := thinClient(t, front)
	sending, stop := context.WithCancel(t.Context())
	defer stop()
	var senders errgroup.Group
	var sent sync.Map
	for sender := range 16 {
		senders.Go(func() error {
			for i := 0; sending.Err() == nil || i == 0; i++ {
				m := &api.Message{Id: fmt.Sprintf("%d/%d", sender, i), PartitionKey: strings.Repeat("k", sender)}
				if _, err := thin.Send(t.Context(), &api.SendRequest{Entity: "plain", Messages: []*api.Message{m}}); err != nil {
					return err
				}
				sent.Store(m.Id, nil)
			}
			return nil
		})
	}
	require.Eventually(t, func() bool { return front.queue("plain").Counts.Active > 100 }, patience, poll)
	victim.kill()
	for _, result := range front.fill("once", repeated) {
		require.True(t, result.Duplicate)
	}
	stop()
	require.NoError(t, senders.Wait())

	var want []string
	for id := range sent.Range {
		want = append(want, id.(string))
	}
	require.ElementsMatch(t, want, ids(front.messages("receive plain --count 1000000 --wait 0s")))
	require.Equal(t, 2, front.messages("receive poison")[0].DeliveryCount)
}

func TestCutOffLeaderGrantsNoLocks(t *testing.T) {
	c := newCluster(t, "--stores", "1").found(3)
	old := c.busiest()
	other := c.members[(slices.Index(c.members, old)+1)%3]
	old.run("queue create q")
	old.fill("q", numbered(2, `{"id":"m%[1]d"}`))
	thin, request := thinClient(t, old), &api.ReceiveRequest{Entity: "q", Wait: durationpb.New(time.Second)}
	before, err := thin.Receive(t.Context(), request)
	require.NoError(t, err)
	token := before.Deliveries[0].LockToken

	c.cut(old, true, true)
	require.Equal(t, []string{"m0"}, ids(other.messages("receive q --settle none --wait 1m")), "the next leader has no such lock")
	after, _ := thin.Receive(t.Context(), request) // it may fail, or wait in vain
	require.Empty(t, after.GetDeliveries())
	_, err = thin.Renew(t.Context(), &api.RenewRequest{Entity: "q", LockTokens: [][]byte{token}})
	require.ErrorIs(t, api.AsError(err), api.ErrStoreUnavailable)

	c.mend()
	c.rest()
	_, err = thin.Settle(t.Context(), &api.SettleRequest{Entity: "q", Settlements: []*api.Settlement{{LockToken: token}}})
	require.ErrorIs(t, api.AsError(err), api.ErrLockLost)
}

// The stores are given up one after another, and the receivers of each must hear of it, whichever is the last.
func TestWaitingReceiversAreSentAwayFromANodeThatIsCutOff(t *testing.T) {
	const stores = 4
	c := newCluster(t, "--stores", fmt.Sprint(stores)).found(3)
	victim := c.busiest()
	thin, streams := thinClient(t, victim), []api.Messaging_ReceiveStreamClient{}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for i := range stores {
		name := fmt.Sprint("q", i)
		victim.run("queue create " + name)
		victim.fill(name, numbered(1, `{"id":"m%[1]d"}`))
		stream, err := thin.ReceiveStream(ctx)
		require.NoError(t, err)
		require.NoError(t, stream.Send(&api.Credit{Entity: name, Messages: 2}))
		_, err = stream.Recv()
		require.NoError(t, err)
		streams = append(streams, stream)
	}

	c.cut(victim, true, true)
	for _, stream := range streams {
		_, err := stream.Recv()
		require.True(t, api.AsError(err).GetNodeIsolated(), "%v", err)
	}
}
