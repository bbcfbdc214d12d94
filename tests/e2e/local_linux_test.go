package e2e

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var printedServers = regexp.MustCompile(`export BUSCTL_SERVER=(\S+)\n`)

// startLocalCluster returns a node whose address is what the command says to connect to.
func startLocalCluster(t *testing.T, data string, flags ...string) *node {
	p := start(t, command(t, "busd", append([]string{"local-cluster", "--data", data}, flags...)...))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("busd's log:\n%s", &p.stderr)
		}
	})
	p.stdout.await(t, "busctl cluster status")
	return &node{process: p, t: t, grpc: printedServers.FindStringSubmatch(p.stdout.String())[1]}
}

// It has a network of its own, so that it can use the default ports.
func TestLocalCluster(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	data := filepath.Join(t.TempDir(), "new")
	taken, err := net.Listen("tcp", "127.0.0.1:7440")
	require.NoError(t, err)
	refused := start(t, command(t, "busd", "local-cluster", "--data", data)).exits(1)
	assert.Contains(t, refused.stderr.String(), "n3: listen tcp 127.0.0.1:7440")
	require.NoError(t, taken.Close())

	topology := saveFile(t, "queues:\n  - name: q\n    fragments: 4\n")
	c := startLocalCluster(t, data, "--topology", topology)
	assert.Equal(t, "127.0.0.1:7420,127.0.0.1:7430,127.0.0.1:7440", c.grpc)
	c.run("cluster wait --timeout 1m")
	for _, name := range []string{"n1", "n2", "n3"} {
		assert.DirExists(t, filepath.Join(data, name, "stores", "3"))
	}
	c.fill("q", numbered(40, `{"key":"k%d"}`))
	assert.Len(t, c.messages("receive q --count 10 --server 127.0.0.1:7430"), 10)
	c.signal(os.Interrupt).exits(0)

	c = startLocalCluster(t, data, "--base-port", "8420", "--topology", topology)
	assert.Len(t, c.messages("receive q --count 30 --server 127.0.0.1:8440"), 30)
	assert.Zero(t, c.queue("q").Counts)
	c.signal(os.Interrupt).exits(0)

	c = startLocalCluster(t, t.TempDir(), "--root-key", rootKey)
	c.with(rootKey).run("queue create q")
	assert.Contains(t, c.fail(1, "queue list"), "needs an access key")
	c.signal(os.Interrupt).exits(0)
	assert.NotContains(t, c.stdout.String(), rootKey)
}
