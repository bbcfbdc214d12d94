package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNodeExample(t *testing.T) {
	for _, program := range []string{"node", "npm"} {
		if _, err := exec.LookPath(program); err != nil {
			require.Empty(t, os.Getenv("CI"), "CI must run this test: %v", err)
			t.Skip(err)
		}
	}
	n, root := newNode(t), t.TempDir()
	// The copy has nothing of busd's but the .proto.
	for _, path := range []string{
		"api/busd.proto", "examples/node/package.json", "examples/node/package-lock.json", "examples/node/busd.js", "examples/node/main.js",
	} {
		content, err := os.ReadFile(filepath.Join(moduleRoot, path))
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(path)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, path), content, 0o644))
	}
	run := func(program string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = filepath.Join(root, "examples", "node")
		return start(t, cmd).exits(0).stdout.String()
	}
	run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
	assert.Equal(t, "ok streamingReceive\nok renewal\nok errorDetails\nok retryById\nok retryOnStream\nok session\nok transaction\n",
		run("node", "main.js", n.grpc))
	assert.Empty(t, n.definitions(), "it leaves nothing behind")
}
