package e2e

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/pki"
)

func (m *member) authority() string { return filepath.Join(m.data, "tls", "ca.pem") }

// founders are not yet started.
func (c *cluster) founders(count int) []*member {
	var list []string
	for range count {
		m := c.add()
		list = append(list, m.name+"="+m.proxy)
	}
	for _, m := range c.members {
		m.peered("--cluster", strings.Join(list, ","))
	}
	return c.members
}

func TestClusterSharesItsKeysAndAuthority(t *testing.T) {
	c := newCluster(t, "--stores", "1", "--tls").patient()
	for _, m := range c.founders(3) {
		m.flags = append(m.flags, "--root-key", rootKey)
	}
	c.start(c.members...)
	first := c.members[0]
	joiner := c.add().peered("--join", first.proxy)
	c.start(joiner)
	assert.Contains(t, joiner.fail(1, "queue list"), "needs an access key")

	roots, err := pki.ReadRoots(first.authority())
	require.NoError(t, err)
	for _, m := range c.members {
		assert.Equal(t, readFile(t, first.authority()), readFile(t, m.authority()), m.name)
		conn, err := tls.Dial("tcp", m.grpc, &tls.Config{RootCAs: roots})
		require.NoError(t, err, m.name)
		require.NoError(t, conn.Close())
	}
	first.with(rootKey).run("queue create q")

	// These calls have no retries, and stay on the node that they are sent to.
	var nodes []api.MessagingClient
	for _, m := range c.members {
		nodes = append(nodes, api.NewMessagingClient(m.dial()))
	}
	for i, through := range c.members {
		keys := api.NewAdminClient(through.dial())
		asRoot := through.showing(tokenFor(api.RootKey, rootKey, ""))
		k, err := keys.CreateKey(asRoot, &api.CreateKeyRequest{Entity: "q", Name: "worker", Rights: []api.Right{api.Right_RIGHT_SEND, api.Right_RIGHT_LISTEN}})
		require.NoError(t, err)
		asWorker := through.showing(tokenFor(k.Name, k.Primary, "q"))
		send := func(node api.MessagingClient) error {
			_, err := node.Send(asWorker, &api.SendRequest{Entity: "q", Messages: []*api.Message{{}}})
			return err
		}
		for _, node := range nodes {
			require.NoError(t, send(node))
		}

		stream, err := nodes[(i+1)%len(nodes)].ReceiveStream(asWorker)
		require.NoError(t, err)
		require.NoError(t, stream.Send(&api.Credit{Entity: "q", Messages: 1}))
		_, err = stream.Recv()
		require.NoError(t, err)

		_, err = keys.DeleteKey(asRoot, &api.DeleteKeyRequest{Entity: "q", Name: k.Name})
		require.NoError(t, err)
		for _, node := range nodes {
			require.ErrorContains(t, send(node), "access key is wrong")
		}
		_, err = stream.Recv()
		require.ErrorContains(t, err, "regenerated or deleted")
	}
}

func TestFoundersBeyondLoopbackWaitForOneWithTheRootKey(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	c := newCluster(t, "--stores", "1")
	founders := c.founders(3)
	keyed, exposed := founders[2], founders[:2]
	for i, m := range exposed {
		m.grpc = fmt.Sprint(elsewhere, ":", 7420+i)
		m.launch()
	}
	c.start(keyed)
	for _, m := range exposed {
		m.stderr.await(t, "start any of its nodes with --root-key")
		assert.False(t, m.ready())
	}

	keyed.stop()
	keyed.flags = append(keyed.flags, "--root-key", rootKey)
	c.start(keyed)
	for _, m := range exposed {
		m.awaitReady()
		assert.Contains(t, m.fail(1, "queue list --ca-file", m.authority()), "needs an access key")
		m.with(rootKey).run("queue list --ca-file", m.authority())
	}
}
