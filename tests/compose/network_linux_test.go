package compose

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	// imageVariable has the image's directory, for a test that runs itself again on a host of its own.
	imageVariable = "BUSD_TEST_IMAGE"
	isolation     = syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS
	// bridge is the network namespace that joins the containers, as Compose's default network does.
	bridge = "bridge"
	subnet = "192.0.2."
)

// onOwnHost runs the test again with only a loopback, and with mounts and processes that end
// with it. It returns the image's directory in that run, and "" in the first.
func onOwnHost(t *testing.T) (root string) {
	if root = os.Getenv(imageVariable); root != "" {
		require.NoError(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
		require.NoError(t, unix.Mount("tmpfs", "/run", "tmpfs", 0, "")) // where ip keeps the namespaces' names
		ip(t, "link set lo up")
		return root
	}
	trial := exec.CommandContext(t.Context(), "ip", "link", "add", "type", "veth")
	trial.SysProcAttr = &syscall.SysProcAttr{Cloneflags: isolation}
	if err := trial.Run(); err != nil && os.Getenv("CI") == "" {
		t.Skipf("this test needs root, and ip from iproute2: %v", err)
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), imageVariable+"="+buildImage(t, runtime.GOARCH), "TMPDIR="+t.TempDir())
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: isolation, Pdeathsig: syscall.SIGKILL}
	output, err := again.CombinedOutput()
	t.Logf("%s", output)
	require.NoError(t, err)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return ""
}

func ip(t *testing.T, format string, args ...any) {
	t.Helper()
	run(t, "ip", strings.Fields(fmt.Sprintf(format, args...))...)
}

func addBridge(t *testing.T) {
	ip(t, "netns add %s", bridge)
	ip(t, "-n %s link add name br0 up type bridge", bridge)
	ip(t, "-n %s address add %s1/24 dev br0", bridge, subnet)
}

func plugIn(t *testing.T, network, address string) {
	ip(t, "-n %s link add name %s master br0 up type veth peer name eth0 netns %[2]s", bridge, network)
	ip(t, "-n %s address add %s/24 dev eth0", network, address)
	ip(t, "-n %s link set eth0 up", network)
}

// within calls do on a thread in a network namespace. Its sockets and child processes stay there.
func within(network string, do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked, so that the thread ends here
		namespace, err := os.Open("/run/netns/" + network)
		if err == nil {
			defer namespace.Close()
			err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
		}
		if err == nil {
			err = do()
		}
		result <- err
	}()
	return <-result
}

func dialFrom(network, address string) (conn net.Conn, _ error) {
	err := within(network, func() (err error) {
		conn, err = net.Dial("tcp", address)
		return err
	})
	return conn, err
}

// publish passes a port of the host on to a container, until the listener is closed.
func publish(t *testing.T, from, to string) net.Listener {
	l, err := net.Listen("tcp", from)
	require.NoError(t, err)
	go func() {
		for front, err := l.Accept(); err == nil; front, err = l.Accept() {
			go func() {
				defer front.Close()
				back, err := dialFrom(bridge, to)
				if err != nil {
					return
				}
				go func() {
					defer back.Close()
					_, _ = io.Copy(back, front)
				}()
				_, _ = io.Copy(front, back)
			}()
		}
	}()
	return l
}
