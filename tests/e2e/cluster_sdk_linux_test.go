package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

var storedMetric = regexp.MustCompile(`busd_messages_sent_total\{result="stored"\} (\d+)`)

// taken counts the sends that clients have brought to this node.
func (n *node) taken() int {
	_, metrics := n.get("/metrics")
	count, err := strconv.Atoi(storedMetric.FindStringSubmatch(metrics)[1])
	require.NoError(n.t, err)
	return count
}

// reaches sends a message, and reports whether it came in through a node.
func reaches(t *testing.T, sdk *client.Client, m *member) bool {
	before := m.taken()
	_, err := sdk.Sender("q").Send(t.Context(), &client.Message{PartitionKey: "k"})
	require.NoError(t, err)
	return m.taken() > before
}

func TestSDKFollowsTheLeader(t *testing.T) {
	c := newCluster(t, "--stores", "1").patient().found(3)
	leader := c.busiest()
	given := c.members[(slices.Index(c.members, leader)+1)%3]
	given.run("queue create q")
	sdk, kept := c.client(given), c.client(given, client.GivenAddressesOnly())
	require.True(t, reaches(t, kept, given))
	require.Eventually(t, func() bool { return reaches(t, sdk, leader) }, patience, poll)

	given.run("cluster drain", leader.name)
	next := c.busiest()
	require.Eventually(t, func() bool { return reaches(t, sdk, next) }, patience, poll)
	require.True(t, reaches(t, kept, given))
}

func TestSDKSpreadsKeylessSendsAndSplitsBatches(t *testing.T) {
	c := newCluster(t).patient().found(3)
	first := c.members[0]
	first.run("queue create q --fragments 8")
	sdk := c.client(first)
	for _, m := range c.members { // it has learned them all
		require.Eventually(t, func() bool {
			before := m.taken()
			_, err := sdk.Sender("q").Send(t.Context(), &client.Message{})
			return err == nil && m.taken() > before
		}, patience, poll)
	}
	first.run("queue purge q --yes")
	for range 160 {
		_, err := sdk.Sender("q").Send(t.Context(), &client.Message{})
		require.NoError(t, err)
	}
	for _, f := range first.queue("q").Fragments {
		assert.InDelta(t, 20, f.Active, 4)
	}

	var batch []*client.Message
	for i := range 40 {
		batch = append(batch, &client.Message{ID: fmt.Sprint("m", i), PartitionKey: []string{"", fmt.Sprint("k", i)}[i%2]})
	}
	results, err := sdk.Sender("q").SendBatch(t.Context(), batch)
	require.NoError(t, err)
	for i, result := range results {
		assert.Equal(t, batch[i].ID, result.ID)
		assert.True(t, i%2 == 1 || result.Fragment() == results[0].Fragment(), "the keyless ones stay together")
	}
}

func TestSDKIgnoresAnAddressThatLeadsToAnotherBroker(t *testing.T) {
	c := newCluster(t, "--stores", "1")
	stranger := c.add()
	leader := c.add("--advertise", stranger.grpc)
	leader.peered("--cluster", leader.name+"="+leader.proxy)
	stranger.flags = append(stranger.flags, "--node", leader.name)
	c.start(stranger, leader)
	given := c.add().peered("--join", leader.proxy)
	c.start(given)
	for _, m := range []*member{stranger, given} {
		m.run("queue create q")
	}

	sdk := c.client(given)
	require.Eventually(t, func() bool { return !reaches(t, sdk, given) || given.taken() > 100 }, patience, poll)
	assert.Zero(t, stranger.taken())
}
