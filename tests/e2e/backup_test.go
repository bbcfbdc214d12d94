package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBackupRestoreAndCheck(t *testing.T) {
	n, dir := newNode(t), t.TempDir()
	file := filepath.Join(dir, "b.busd")
	n.run("queue create q")
	n.run("backup", file)
	n.run("send q tea --id m1")
	assert.Contains(t, n.fail(1, "backup", file), "exists; choose another name")
	assert.Contains(t, n.run("backup --force", file), "Backed up 4 stores")

	n.run("store disable 3")
	assert.Contains(t, n.fail(1, "backup --force", file), "store 3 is disabled")
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, left, 1)
	info, err := left[0].Info()
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	n.stop()

	busd := func(code int, args ...string) *process { return start(t, command(t, "busd", args...)).exits(code) }
	assert.Contains(t, busd(1, "restore", file, "--data", n.data).stderr.String(), "a restore overwrites nothing")
	require.NoError(t, os.RemoveAll(n.storeDir(0)))
	assert.Contains(t, busd(1, "check", "--data", n.data).stdout.String(), "WITNESS is missing")

	require.NoError(t, os.RemoveAll(n.data))
	assert.Contains(t, busd(0, "restore", file, "--dry-run", "--data", n.data).stdout.String(), "is whole")
	assert.NoDirExists(t, n.data)
	busd(0, "restore", file, "--data", n.data)
	assert.Contains(t, busd(0, "check", "--data", n.data).stdout.String(), "whole: 1 message in 1 fragment")
	n.start()
	assert.Equal(t, []string{"m1"}, ids(n.messages("receive q")))
}
