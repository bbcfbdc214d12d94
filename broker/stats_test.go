package broker

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

// stats waits for every fragment to answer. On a slow machine, another node's lease may lapse for a moment.
func (n *node) stats(name string) (stats *api.GetStatsResponse) {
	n.t.Helper()
	n.await("every fragment answers", func() bool { stats = n.statsNow(name); return stats.Entity.UnavailableFragments == 0 })
	return stats
}

func (n *node) statsNow(name string) *api.GetStatsResponse {
	n.t.Helper()
	stats, err := n.GetStats(n.t.Context(), &api.GetStatsRequest{Entity: name}, true)
	require.NoError(n.t, err)
	return stats
}

// recent is how many were sent, delivered, completed, abandoned, lost their lock, were dead-lettered and expired.
func (n *node) recent(name string) (counts [7]int) {
	r := n.stats(name).Entity.Stats.Rates
	for i, rate := range []float64{r.Sent, r.Delivered, r.Completed, r.Abandoned, r.LockExpired, r.DeadLettered, r.Expired} {
		counts[i] = int(math.Round(10 * rate))
	}
	return counts
}

func (n *node) takeAs(holder string, count int) []*api.Delivery {
	n.t.Helper()
	r, err := n.Receiver("q", mainQueue, nil)
	require.NoError(n.t, err)
	r.Holder = holder
	response, err := r.Receive(ended(), count, MaxResponseBytes)
	require.NoError(n.t, err)
	require.Len(n.t, response.Deliveries, count)
	return response.Deliveries
}

func (n *node) locks(request *api.ListLocksRequest) (locks *api.ListLocksResponse) {
	n.t.Helper()
	n.await("every fragment answers", func() bool { locks = n.locksNow(request); return len(locks.UnavailableFragments) == 0 })
	return locks
}

func (n *node) locksNow(request *api.ListLocksRequest) *api.ListLocksResponse {
	n.t.Helper()
	locks, err := n.ListLocks(n.t.Context(), request)
	require.NoError(n.t, err)
	return locks
}

// scrape sums the nodes' series, by name and label values.
func scrape(t require.TestingT, nodes ...prometheus.Gatherer) map[string]float64 {
	sums := map[string]float64{}
	for _, node := range nodes {
		families, err := prometheus.Gatherers{node}.Gather() // which refuses a series that comes twice
		require.NoError(t, err)
		for _, family := range families {
			for _, m := range family.Metric {
				name := strings.TrimPrefix(family.GetName(), "busd_")
				for _, l := range m.Label {
					if l.GetName() != "kind" {
						name += " " + l.GetValue()
					}
				}
				sums[name] += m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return sums
}

func assertSeries(t assert.TestingT, scraped, want map[string]float64) {
	for name, value := range want {
		if assert.Contains(t, scraped, name) {
			assert.InDelta(t, value, scraped[name], 1e-6, name)
		}
	}
}

// awaitSeries is for the sums of both nodes, which leave out a store whose lease has lapsed.
func (n *node) awaitSeries(want map[string]float64) {
	n.t.Helper()
	require.EventuallyWithT(n.t, func(t *assert.CollectT) {
		assertSeries(t, scrape(t, n.EntityMetrics(9), n.far.EntityMetrics(9)), want)
	}, patience, 10*time.Millisecond)
}

func TestEachEventIsCountedOnce(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", &api.Settings{LockDuration: durationpb.New(time.Second), DedupWindow: durationpb.New(time.Minute)})
		n.post("q", scattered("m", 12)...)
		n.post("q", scattered("m", 3)...)
		taken := n.take("q", mainQueue, nil, 10)
		n.end("q", api.Action_ACTION_COMPLETE, taken[:4]...)
		n.end("q", api.Action_ACTION_DEAD_LETTER, taken[4:6]...)
		n.end("q", api.Action_ACTION_ABANDON, taken[6])
		n.end("q", api.Action_ACTION_COMPLETE, n.take("q", deadLetters, nil, 1)...)
		n.post("q", &api.Message{Id: "brief", TimeToLive: durationpb.New(time.Second)})
		n.pass(2 * time.Second)
		n.awaitCounts("q", &api.Counts{Active: 6, DeadLetter: 1})
		_, err := n.PurgeEntity(t.Context(), &api.PurgeEntityRequest{Name: "q"})
		require.NoError(t, err)
		assert.Equal(t, [7]int{13, 10, 4, 4, 3, 2, 1}, n.recent("q"))

		n.pass(10 * time.Second)
		n.pass(time.Second)
		assert.Zero(t, n.recent("q"))
	})
}

func TestATopicSumsItsSubscriptions(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		const all, some, sessions = "t/subscriptions/all", "t/subscriptions/some", "t/subscriptions/sessions"
		n.addTopic("t", nil)
		n.subscribe(all, nil)
		n.subscribe(some, nil, sqlRule("r", "sys.MessageId = 'm1'"))
		n.subscribe(sessions, &api.Settings{Sessions: new(true)})
		n.post("t", scattered("m", 8)...)
		n.end(all, api.Action_ACTION_COMPLETE, n.take(all, mainQueue, nil, 3)...)
		assert.Equal(t, [7]int{8, 3, 3}, n.recent(all))
		assert.Equal(t, [7]int{1}, n.recent(some))
		assert.Equal(t, [7]int{0: 8, 5: 8}, n.recent(sessions))
		assert.Equal(t, [7]int{0: 8, 1: 3, 2: 3, 5: 8}, n.recent("t"))
		assert.NotEmpty(t, n.stats("t").HotKeys)
		assert.Empty(t, n.stats(some).HotKeys, "they are of messages that it may not get")

		list := func(request *api.ListStatsRequest) (names []string) {
			var listed *api.ListStatsResponse
			n.await("the total is whole", func() bool {
				listed, _ = n.ListStats(t.Context(), request)
				total := listed.GetTotal().GetCounts()
				return total.GetActive() == 6 && total.GetDeadLetter() == 8
			})
			for _, e := range listed.Entities {
				names = append(names, e.Name)
			}
			return names
		}
		assert.Equal(t, []string{"t", all, some, sessions}, list(&api.ListStatsRequest{Order: api.StatsOrder_STATS_ORDER_BACKLOG}))
		assert.Equal(t, []string{sessions}, list(&api.ListStatsRequest{Order: api.StatsOrder_STATS_ORDER_DEAD_LETTERS, Kind: api.Kind_KIND_SUBSCRIPTION, Limit: 1}))
		assert.Equal(t, []string{some}, list(&api.ListStatsRequest{Contains: "ONS/S", Offset: 1}))
		assert.Empty(t, list(&api.ListStatsRequest{Offset: 9}))
	})
}

func TestTheOldestMessageIsActiveOrLocked(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", &api.Settings{LockDuration: durationpb.New(time.Hour), RetryDelay: durationpb.New(time.Minute)})
		age := func() float64 { return math.Round(n.stats("q").Entity.Stats.OldestAgeSeconds) }
		for range 3 {
			n.post("q", &api.Message{PartitionKey: "k"})
			n.pass(10 * time.Second)
		}
		assert.InDelta(t, 30, age(), 0)
		taken := n.take("q", mainQueue, nil, 3)
		assert.InDelta(t, 30, age(), 0)
		n.end("q", api.Action_ACTION_ABANDON, taken[0])
		assert.InDelta(t, 20, age(), 0)
		n.end("q", api.Action_ACTION_DEFER, taken[1])
		assert.InDelta(t, 10, age(), 0)
		n.pass(time.Minute)
		n.awaitCounts("q", &api.Counts{Active: 1, Locked: 1, Deferred: 1})
		assert.InDelta(t, 90, age(), 0, "the first is back")
		n.end("q", api.Action_ACTION_COMPLETE, append(n.take("q", mainQueue, nil, 1), taken[2])...)
		assert.Zero(t, age())
	})
}

func TestSkewAndHotKeys(t *testing.T) {
	t.Parallel()
	n := newRemoteNode(t)
	n.addQueue("q", fragments(4))
	hot, warm := keyIn(2, 0), keyIn(1, 0)
	n.post("q", slices.Repeat([]*api.Message{{PartitionKey: hot}}, 20)...)
	n.far.post("q", slices.Repeat([]*api.Message{{PartitionKey: hot}, {PartitionKey: warm}}, 10)...)

	stats := n.stats("q")
	assert.InDelta(t, 3, stats.Entity.Skew, 1e-6)
	assert.InDelta(t, 3, stats.Entity.BacklogSkew, 1e-6)
	assert.InDelta(t, 3, stats.Fragments[2].Stats.Rates.Sent, 1e-6)
	var keys []string
	for _, k := range stats.HotKeys {
		keys = append(keys, fmt.Sprintf("%s %d %.2f", k.Key, k.Fragment, k.Share))
	}
	assert.Equal(t, []string{hot + " 2 0.75", warm + " 1 0.25"}, keys)

	withheld, err := n.GetStats(t.Context(), &api.GetStatsRequest{Entity: "q"}, false)
	require.NoError(t, err)
	assert.True(t, withheld.HotKeysWithheld)
	assert.Empty(t, withheld.HotKeys)

	n.awaitSeries(map[string]float64{
		"entity_messages q active": 40, "entity_sent_total q": 40, "entity_skew_ratio q": 3, "entity_hottest_key_ratio q": 0.75,
		"fragment_backlog_messages q 0": 0, "fragment_backlog_messages q 2": 30, "fragment_sent_total q 1": 10,
	})
}

func TestSkewLeavesPinsOut(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	n.addQueue("q", &api.Settings{Fragments: new(uint32(2)), Pins: &api.Pins{Items: []*api.Pin{{Key: "busy"}, {Key: "idle"}}}})
	n.post("q", slices.Repeat([]*api.Message{{PartitionKey: "busy"}}, 12)...)
	assert.Zero(t, n.stats("q").Entity.Skew)
	assertSeries(t, scrape(t, n.EntityMetrics(9)), map[string]float64{"entity_hottest_key_ratio q": 1})

	n.post("q", &api.Message{Fragment: new(uint32(0))}, &api.Message{Fragment: new(uint32(1))})
	stats := n.stats("q").Entity
	assert.EqualValues(t, 14, stats.Stats.Counts.Active)
	assert.InDelta(t, 1, stats.Skew, 1e-6)
	assert.InDelta(t, 1, stats.BacklogSkew, 1e-6)
}

func TestAStoreThatIsDownIsLeftOutAndNamed(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	down := n.addQueue("q", fragments(4)).Fragments[0].Store
	n.post("q", scattered("m", 8)...)
	_, err := n.SetStoreEnabled(t.Context(), down, false)
	require.NoError(t, err)
	n.await("the store is down", func() bool { return n.statsNow("q").Entity.UnavailableFragments == 2 })

	stats := n.statsNow("q")
	assert.False(t, stats.Fragments[0].Available)
	assert.EqualValues(t, 4, stats.Entity.Stats.Counts.Active)
	assert.InDelta(t, 1, stats.Entity.Skew, 1e-6)
	assert.Len(t, n.locksNow(&api.ListLocksRequest{Entity: "q"}).UnavailableFragments, 2)
	assertSeries(t, scrape(t, n.EntityMetrics(9)), map[string]float64{"entity_messages q active": 4, "entity_sent_total q": 8})

	_, err = n.SetStoreEnabled(t.Context(), down, true)
	require.NoError(t, err)
	n.await("the store is back", func() bool { return n.statsNow("q").Entity.UnavailableFragments == 0 })
	assertSeries(t, scrape(t, n.EntityMetrics(9)), map[string]float64{"entity_messages q active": 8, "entity_sent_total q": 8})
}

func TestEntitiesPastTheLimitAreSummed(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	for i, name := range []string{"z", "y", "x", "w"} {
		n.addQueue(name, nil)
		n.post(name, scattered("m", 1<<i)...)
	}
	metrics := n.EntityMetrics(1)
	scraped := scrape(t, metrics)
	assert.NotContains(t, scraped, "entity_messages y active")
	assertSeries(t, scraped, map[string]float64{
		"entity_messages z active": 1, "entity_messages (others) active": 14, "entity_sent_total (others)": 14, "entities_without_series": 3,
	})

	n.remove("z")
	n.remove("x")
	n.post("y", &api.Message{})
	n.post("w", &api.Message{})
	assertSeries(t, scrape(t, metrics), map[string]float64{
		"entity_messages y active": 3, "entity_sent_total y": 1, "entity_messages (others) active": 9, "entity_sent_total (others)": 15,
	})
}

func TestLocksNameTheirHolders(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", nil)
		var sequences []uint64
		for _, m := range scattered("m", 12) {
			sequences = append(sequences, n.post("q", m)...)
			n.pass(time.Second)
		}
		first, _ := n.takeAs("ann", 3), n.takeAs("bob", 9)
		locks := n.locks(&api.ListLocksRequest{Entity: "q", Limit: 2})
		assert.EqualValues(t, 12, locks.TotalMessages)
		assert.Equal(t, "bob 9, ann 3", fmt.Sprintf("%s %d, %s %d", locks.Holders[0].Holder, locks.Holders[0].Messages, locks.Holders[1].Holder, locks.Holders[1].Messages))
		require.Len(t, locks.Messages, 2)
		listed := []uint64{locks.Messages[0].Sequence, locks.Messages[1].Sequence}
		assert.Equal(t, sequences[:2], listed)

		n.end("q", api.Action_ACTION_COMPLETE, first[0])
		n.end("q", api.Action_ACTION_DEFER, first[1])
		r, err := n.DeferredReceiver("q", nil)
		require.NoError(t, err)
		r.Holder = "cy"
		again, err := r.ReceiveDeferred([]uint64{first[1].Sequence})
		require.NoError(t, err)
		for holder, d := range map[string]*api.Delivery{"ann": first[2], "cy": again.Deliveries[0]} {
			own := n.locks(&api.ListLocksRequest{Entity: "q", Holder: holder}).Messages
			require.Len(t, own, 1)
			assert.Equal(t, fmt.Sprint(d.Sequence, d.LockedUntilUnixMicros, d.DeliveryCount), fmt.Sprint(own[0].Sequence, own[0].LockedUntilUnixMicros, own[0].DeliveryCount))
		}

		n.addQueue("s", &api.Settings{Sessions: new(true)})
		n.post("s", &api.Message{SessionId: new("cart")})
		session, err := n.AcceptSession(t.Context(), "s", nil, "dee")
		require.NoError(t, err)
		n.take("s", mainQueue, session, 1)
		locks = n.locks(&api.ListLocksRequest{Entity: "s"})
		require.Len(t, locks.Sessions, 1)
		require.Len(t, locks.Messages, 1)
		assert.Equal(t, "cart dee 1 cart dee", fmt.Sprintf("%s %s %d %s %s",
			locks.Sessions[0].Id, locks.Sessions[0].Holder, locks.Sessions[0].Messages, locks.Messages[0].GetSessionId(), locks.Messages[0].Holder))
	})
}

func TestHoldersAndSumsOutlastAHandover(t *testing.T) {
	t.Parallel()
	n := newRemoteNode(t)
	n.addQueue("q", nil)
	n.post("q", scattered("m", 5)...)
	n.takeAs("ann", 1)
	n.takeAs("bob", 2)
	for _, change := range []*api.ChangeClusterRequest{
		{Change: &api.ChangeClusterRequest_ResumeNode{ResumeNode: "near"}}, {Change: &api.ChangeClusterRequest_DrainNode{DrainNode: "far"}},
	} {
		n.await("the change is recorded", func() bool { _, err := n.ChangeCluster(t.Context(), change); return err == nil })
	}
	n.await("this node leads the queue", func() bool { return scrape(t, n.EntityMetrics(9))["entity_messages q locked"] == 3 })
	n.post("q", &api.Message{})

	assert.EqualValues(t, 2, n.locks(&api.ListLocksRequest{Entity: "q", Holder: "bob"}).TotalMessages)
	n.awaitSeries(map[string]float64{
		"entity_messages q active": 3, "entity_messages q locked": 3, "entity_sent_total q": 6, "entity_delivered_total q": 3,
	})
}

func TestConnectionsOfEveryNodeAreListed(t *testing.T) {
	t.Parallel()
	n := newRemoteNode(t)
	n.addQueue("Orders", nil)
	list := func(entity string) (lines []string) {
		var listed *api.ListConnectionsResponse
		n.await("both nodes answer", func() bool {
			var err error
			listed, err = n.ListConnections(t.Context(), &api.ListConnectionsRequest{Entity: entity})
			return err == nil && len(listed.UnreachableNodes) == 0
		})
		for _, c := range listed.Connections {
			lines = append(lines, fmt.Sprint(c.Node, " ", c.Protocol, " ", c.Address, " ", c.SendsTo, c.ReceivesFrom))
		}
		return lines
	}
	here, there := n.Connect(GRPC, "a:1"), n.far.Connect(AMQP, "b:2")
	for _, name := range []string{"orders", "ORDERS", "missing"} {
		there.ReceivesFrom(name)
	}
	assert.Equal(t, []string{"near grpc a:1 [] []", "far amqp b:2 [] [Orders]"}, list(""))
	assert.Len(t, list("orders"), 1)
	here.Close()
	there.Close()
	assert.Empty(t, list(""))
}
