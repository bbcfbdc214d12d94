package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func voters(s *api.Store) (names []string) {
	for _, r := range s.Replicas {
		if r.Voter {
			names = append(names, r.Node)
		}
	}
	return names
}

func requireEven(t *testing.T, nodes []*api.Node, count func(*api.Node) uint32) {
	t.Helper()
	var counts []uint32
	for _, n := range nodes {
		counts = append(counts, count(n))
	}
	require.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), uint32(1), "%v", counts)
}

func TestClusterGrowsFromOneNodeToFiveAndShrinksAgain(t *testing.T) {
	c := newCluster(t, "--stores", "3")
	first := c.add("--zone", "a")
	c.start(first)
	first.run("queue create early --fragments 3")
	early := first.fill("early", numbered(100, `{"id":"m%[1]d"}`))
	l := c.startLoad(first, 0)
	l.awaitTraffic()

	first.stop()
	c.start(first.peered())
	c.start(c.add("--zone", "a").peered("--join", first.proxy), c.add("--zone", "b").peered("--join", first.proxy))
	requireEven(t, c.rest().Nodes, (*api.Node).GetLeaders)
	l.awaitTraffic()

	third := c.members[2]
	c.start(c.add("--zone", "b").peered("--join", third.proxy), c.add("--zone", "c").peered("--join", third.proxy))
	third.run("cluster add-stores 2")
	third.run("cluster rebalance")
	status := c.rest()
	require.Len(t, status.Stores, 5)
	requireEven(t, status.Nodes[:2], (*api.Node).GetReplicas)
	requireEven(t, status.Nodes, (*api.Node).GetLeaders)
	zones := map[string]string{"n1": "a", "n2": "a", "n3": "b", "n4": "b", "n5": "c"}
	for _, store := range append(status.Stores, status.Catalog) {
		var in []string
		for _, name := range voters(store) {
			in = append(in, zones[name])
		}
		require.ElementsMatch(t, []string{"a", "b", "c"}, in)
	}
	assert.Contains(t, third.run("queue create late --fragments 5"), "on 5 stores")
	l.awaitTraffic()

	third.run("cluster drain n1")
	require.Eventually(t, func() bool { return !first.ready() }, patience, poll)
	require.Zero(t, c.rest().Nodes[0].Leaders)
	third.run("cluster resume n1")
	require.NotZero(t, c.rest().Nodes[0].Leaders)

	first.kill() // it was never told of another node
	first.wipe()
	c.start(first)
	require.Len(t, c.rest().Nodes, 5)
	first.run("queue show early")

	c.members[1].kill()
	assert.Contains(t, third.fail(1, "cluster remove n2"), `this would remove node "n2" for good`)
	assert.Contains(t, third.fail(1, "cluster remove n9 --dry-run"), "there is no node")
	third.run("cluster remove n2 --yes")
	for _, m := range []*member{first, c.members[3], c.members[4]} {
		l.awaitTraffic()
		third.run("cluster remove --yes", m.name)
		m.exits(0)
	}
	assert.Contains(t, third.fail(1, "cluster remove n3 --yes"), "is the last")
	c.members[1].launch()
	assert.Contains(t, c.members[1].exits(1).stderr.String(), "has been removed")
	l.awaitTraffic()
	l.account()
	assert.Len(t, third.messages("receive early --count 1000 --wait 0s"), len(early))
}

// keyed has keys that reach every fragment.
var keyed = numbered(200, `{"id":"m%[1]d","key":"k%[1]d"}`)

func TestStoreWithoutAMajorityFailsAloneAndIsRecovered(t *testing.T) {
	c := newCluster(t, "--stores", "5").found(5)
	status := c.rest()
	lost := voters(status.Stores[0])[:2]
	survivor := c.named(voters(status.Stores[0])[2])
	survivor.run("queue create q --fragments 5")
	survivor.fill("q", keyed)
	require.Eventually(t, func() bool {
		return !slices.ContainsFunc(c.status().Stores, func(s *api.Store) bool {
			return slices.ContainsFunc(s.Replicas, func(r *api.Replica) bool { return r.Lag > 0 })
		})
	}, patience, poll)
	assert.Contains(t, survivor.fail(1, "cluster recover --yes"), "no store has lost its majority")
	for _, name := range lost {
		c.named(name).kill()
	}

	down := map[int]bool{}
	for _, store := range status.Stores {
		down[int(store.Id)] = len(slices.DeleteFunc(voters(store), func(name string) bool { return slices.Contains(lost, name) })) < 2
	}
	require.Eventually(t, func() bool {
		return !slices.ContainsFunc(survivor.queue("q").Fragments, func(f fragmentJSON) bool { return f.Available == down[f.Store] })
	}, patience, poll)
	fragments, stored := survivor.queue("q").Fragments, 200
	for i, result := range decodeLines[sentJSON](t, survivor.feed(keyed, "send --json --file - q").exits(1).stdout.String()) {
		if down[fragments[api.SlotOf(fmt.Sprint("k", i))%5].Store] {
			require.Equal(t, "store_unavailable", result.Code)
			require.Contains(t, result.Error, "has no majority")
		} else {
			require.Empty(t, result.Error)
			stored++
		}
	}
	stored += len(survivor.fill("q", numbered(50, `{"id":"keyless%[1]d"}`)))

	assert.Contains(t, survivor.fail(1, "cluster recover --yes --lost", lost[0]), "is out of reach too")
	assert.Contains(t, survivor.fail(1, "cluster recover --lost", strings.Join(lost, ",")), "needs --yes")
	assert.Contains(t, survivor.run("cluster recover --dry-run --lost", strings.Join(lost, ",")), "store 0 goes on from its replica on "+survivor.name)
	survivor.run("cluster recover --yes --lost", strings.Join(lost, ","))
	for _, store := range c.rest().Stores {
		require.Len(t, voters(store), 3)
	}
	stored += len(survivor.fill("q", keyed))
	sequences := map[string]bool{}
	for _, m := range survivor.messages("receive q --count 10000 --wait 0s") {
		sequences[m.Sequence] = true
	}
	require.Len(t, sequences, stored)
}

func TestLastNodeIsRecoveredAndGetsNewPeers(t *testing.T) {
	c := newCluster(t, "--stores", "2").found(3)
	last := c.members[2]
	last.run("queue create q --fragments 4")
	last.fill("q", keyed)
	c.members[0].stop() // the others then have all
	last.run("send q x")
	last.run("store disable 1")
	assert.Contains(t, last.fail(1, "cluster remove n1 --yes"), "store 1 is disabled")
	c.members[1].kill()
	require.Eventually(t, func() bool { return !last.ready() }, patience, poll)
	assert.Contains(t, last.fail(1, "queue create late"), "has no majority")

	last.kill()
	refused := start(t, command(t, "busd", "store", "salvage", "0", "--data", last.data)).exits(1)
	assert.Contains(t, refused.stderr.String(), "busctl cluster recover")
	last.launch()
	last.stderr.await(t, "msg=listening")
	assert.Contains(t, last.fail(0, "cluster recover --lost n1,n2 --yes"), "store 1 is disabled")
	last.run("store enable 1")
	assert.Contains(t, last.fail(0, "cluster recover --lost n1,n2 --yes"), "store 1 goes on")
	c.start(c.add().peered("--join", last.proxy), c.add().peered("--join", last.proxy))
	c.rest()
	last.kill()
	assert.Len(t, c.members[3].messages("receive q --count 1000 --wait 0s"), 201)
}

func TestMistakesInFormingAClusterAreNamed(t *testing.T) {
	c := newCluster(t, "--stores", "1").found(2)
	first := c.members[0]
	refusal := func(m *member) string {
		m.launch()
		return m.exits(1).stderr.String()
	}
	assert.Contains(t, refusal(c.add("--peer", anyPort)), "--peer needs --cluster-secret")
	assert.Contains(t, refusal(c.add().peered("--cluster", "a=127.0.0.1:1,b=127.0.0.1:2")), "does not list this node")

	namesake := c.add().peered("--join", first.proxy, "--node", "n2")
	assert.Contains(t, refusal(namesake), `has a node "n2", which is up`)

	stranger := c.add().peered("--join", first.proxy, "--cluster-secret", "another")
	stranger.launch()
	stranger.stderr.await(t, "different cluster secret")
	stranger.kill()

	aimless := c.add().peered()
	aimless.launch()
	aimless.stderr.await(t, "give --join, or --cluster")
	aimless.kill()

	used := c.add()
	c.start(used)
	used.stop()
	assert.Contains(t, refusal(used.peered("--join", first.proxy)), "has data of its own")
	assert.Len(t, c.rest().Nodes, 2)

	first.stop()
	first.flags = nil
	assert.Contains(t, refusal(first), "needs --peer")
}
