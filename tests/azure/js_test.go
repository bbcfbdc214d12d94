package azure

import (
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
	"github.com/busd/busd/server"
)

var installPackages = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("npm", "--prefix", "js", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline").CombinedOutput()
})

// runJS runs a file of tests in js against the node. Any connection but to the Azure port fails.
func (r *rig) runJS(file string) {
	if _, err := exec.LookPath("npm"); err != nil {
		require.Empty(r, os.Getenv("CI"), "CI must run this test: %v", err)
		r.Skip(err)
	}
	output, err := installPackages()
	require.NoError(r, err, "%s", output)
	node := exec.CommandContext(r.ctx, "node", "--import", "./confine.js", "--test-reporter", "tap", file)
	node.Dir = "js"
	node.Env = []string{"BUSD_ADDRESS=" + r.address, "BUSD_CONNECTION=" + r.connectionString(), "NODE_EXTRA_CA_CERTS=" + r.node.AuthorityFile()}
	output, err = node.CombinedOutput()
	require.NoError(r, err, "%s", output)
	require.Regexp(r, `# pass [1-9]`, string(output))
}

func realTime(c *server.Config) { c.Clock = nil }

func TestJavaScriptSDK(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		for _, name := range []string{"settle", "batch", "peek", "schedule", "subscribe", "iterate", "types", "drain", "many"} {
			r.queue(name)
		}
		r.queue("small", client.MaxMessageSize(1024))
		r.queue("sessions", client.Sessions())
		r.topic("t")
		r.subscription("t", "s")
		r.runJS("messaging.js")
	}, realTime, withRootKey)
}

func TestWhatOnlyDotNetAndJavaSend(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		for _, name := range []string{"commit", "rollback", "in", "out", "spoiled", "orphan", "requests", "purge", "dotnet", "closing", "keyless"} {
			r.queue(name)
		}
		r.queue("sessions", client.Sessions())
		r.topic("t")
		r.subscription("t", "s")
		r.fragments = 1
		r.queue("plain")
		r.runJS("dialects.js")
	}, realTime)
}
