package release

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	printed, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, printed)
	return string(printed)
}

func TestTheArchiveAndThePackageWork(t *testing.T) {
	dist := t.TempDir()
	t.Setenv("DIST", dist)
	t.Setenv("TARGETS", "linux/"+runtime.GOARCH)
	run(t, ".", "./build", "v1.2.3")
	archive, deb := "busd_1.2.3_linux_"+runtime.GOARCH, "busd_1.2.3_"+runtime.GOARCH+".deb"
	assert.Equal(t, deb+": OK\n"+archive+".tar.gz: OK\n", run(t, dist, "sha256sum", "--check", "SHA256SUMS"))

	run(t, dist, "tar", "-xzf", archive+".tar.gz")
	sendAndReceive(t, filepath.Join(dist, archive), "busctl")
	run(t, dist, "dpkg-deb", "--extract", deb, "root")
	sendAndReceive(t, filepath.Join(dist, "root/usr/bin"), "busdctl")
	for path := range strings.FieldsSeq(run(t, dist, "dpkg-query", "--listfiles", "systemd")) {
		info, err := os.Lstat(filepath.Join(dist, "root", path))
		assert.True(t, err != nil || info.IsDir(), "systemd has %s too, so dpkg would refuse the package", path)
	}

	// Within the package's root it finds busd, and none of the system's units.
	assert.Empty(t, run(t, dist, "systemd-analyze", "verify", "--root=root", "--recursive-errors=no", "--man=no", "root/lib/systemd/system/busd.service"))
	run(t, dist, "systemd-analyze", "security", "--offline=yes", "--threshold=20", "root/lib/systemd/system/busd.service")
}

// sendAndReceive does what the README begins with, far from the checkout.
func sendAndReceive(t *testing.T, programs, ctl string) {
	busd := exec.CommandContext(t.Context(), filepath.Join(programs, "busd"), "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	busd.Dir = t.TempDir()
	log, err := busd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, busd.Start())
	defer func() {
		assert.NoError(t, busd.Process.Signal(os.Interrupt))
		assert.NoError(t, busd.Wait())
	}()
	var address []string
	for lines := bufio.NewScanner(log); address == nil; address = regexp.MustCompile(`msg=listening grpc=(\S+)`).FindStringSubmatch(lines.Text()) {
		require.True(t, lines.Scan(), "busd did not start")
	}
	busctl := func(args ...string) string {
		return run(t, busd.Dir, filepath.Join(programs, ctl), append(args, "--server", address[1])...)
	}
	assert.Regexp(t, `^busctl v1.2.3 .*\nbusd v1.2.3 `, busctl("version"))
	busctl("queue", "create", "orders", "--fragments", "4")
	busctl("send", "orders", "two teas", "--id", "o-1", "--key", "cust-9")
	assert.Contains(t, busctl("receive", "orders"), "two teas")
}

// Checking the source's types takes seconds, where compiling for another system takes minutes.
func TestTheProgramsAreSoundOnOtherSystems(t *testing.T) {
	for _, target := range [][]string{{"GOOS=windows", "GOARCH=amd64"}, {"GOOS=darwin", "GOARCH=arm64"}, {"GOOS=linux", "GOARCH=arm64"}} {
		programs, err := packages.Load(&packages.Config{
			Mode: packages.LoadAllSyntax &^ packages.NeedTypesInfo, Dir: "..", Env: append(append(os.Environ(), "CGO_ENABLED=0"), target...),
		}, "./cmd/busd", "./cmd/busctl")
		require.NoError(t, err)
		require.Len(t, programs, 2)
		assert.Zero(t, packages.PrintErrors(programs), target)
	}
}
