package compose

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	// patience bounds each wait for something that should be prompt.
	patience = 60 * time.Second
	poll     = 100 * time.Millisecond
)

// An engine runs a project's services much as Docker would: each in the image's files, as
// its user, with its own host name, network and volumes. The host reaches only published ports.
type engine struct {
	t          *testing.T
	image      image
	volumes    string
	containers map[string]*container
}

type container struct {
	*engine
	service            types.ServiceConfig
	root, address, log string
	// main is nil while the container is stopped.
	main  *exec.Cmd
	ports []net.Listener
}

func newEngine(t *testing.T, imageRoot string, project *types.Project) *engine {
	e := &engine{t: t, image: readImage(t), volumes: t.TempDir(), containers: map[string]*container{}}
	addBridge(t)
	hosts := "127.0.0.1 localhost\n"
	for i, name := range project.ServiceNames() {
		c := &container{engine: e, service: project.Services[name], root: filepath.Join("/run", name), log: filepath.Join(t.TempDir(), "log")}
		e.containers[name] = c
		ip(t, "netns add %s", name)
		ip(t, "-n %s link set lo up", name)
		if c.service.NetworkMode != "none" {
			c.address = fmt.Sprint(subnet, i+2)
			plugIn(t, name, c.address)
			hosts += c.address + " " + name + "\n"
		}
		t.Cleanup(func() {
			if c.main != nil {
				_ = c.main.Wait() // it has been killed
			}
			if text, _ := os.ReadFile(c.log); len(text) > 0 {
				t.Logf("%s's log:\n%s", name, text)
			}
		})
	}
	require.NoError(t, os.Chmod(imageRoot, 0o755))
	run(t, "install", "-d", filepath.Join(imageRoot, "etc"))
	require.NoError(t, os.WriteFile(filepath.Join(imageRoot, "etc", "hosts"), []byte(hosts), 0o644))
	for _, c := range e.containers {
		if c.service.Build != nil {
			c.mount(imageRoot)
		}
	}
	return e
}

func (c *container) mount(imageRoot string) {
	bind := func(from, to string, readOnly bool) {
		require.NoError(c.t, unix.Mount(from, to, "", unix.MS_BIND, ""), to)
		if readOnly {
			require.NoError(c.t, unix.Mount("", to, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""))
		}
	}
	require.NoError(c.t, os.Mkdir(c.root, 0o755))
	bind(imageRoot, c.root, c.service.ReadOnly)
	for _, v := range c.service.Volumes {
		require.Equal(c.t, types.VolumeTypeVolume, v.Type)
		volume := filepath.Join(c.volumes, v.Source)
		if _, err := os.Stat(volume); err != nil {
			run(c.t, "cp", "-a", filepath.Join(imageRoot, v.Target), volume)
		}
		bind(volume, filepath.Join(c.root, v.Target), v.ReadOnly)
	}
}

// spawn starts a program of the image, with its output going to a file.
func (c *container) spawn(args []string, output *os.File) *exec.Cmd {
	cmd := exec.CommandContext(c.t.Context(), filepath.Join("/usr/local/bin", args[0]), args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", slices.Clone(c.image.env), output, output
	for name, value := range c.service.Environment {
		cmd.Env = append(cmd.Env, name+"="+*value)
	}
	require.Empty(c.t, c.service.User)
	require.Empty(c.t, c.service.Entrypoint)
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: c.root, Credential: credential(c.t, c.image.user)}
	require.NoError(c.t, within(c.service.Name, func() error {
		if err := unix.Unshare(unix.CLONE_NEWUTS); err != nil {
			return err
		}
		if err := unix.Sethostname([]byte(c.service.Hostname)); err != nil {
			return err
		}
		return cmd.Start()
	}))
	return cmd
}

// exec runs one more program in the container, and returns what it printed.
func (c *container) exec(args ...string) (string, error) {
	output, err := os.CreateTemp(filepath.Dir(c.log), "")
	require.NoError(c.t, err)
	defer output.Close()
	err = c.spawn(args, output).Wait()
	return string(readFile(c.t, output.Name())), err
}

func (c *container) start() {
	log, err := os.OpenFile(c.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(c.t, err)
	defer log.Close()
	c.main = c.spawn(slices.Concat(c.image.entrypoint, c.service.Command), log)
	for _, p := range c.service.Ports {
		c.ports = append(c.ports, publish(c.t, net.JoinHostPort(p.HostIP, p.Published), fmt.Sprint(c.address, ":", p.Target)))
	}
}

// succeeds waits for the container to end, which it must within limit.
func (c *container) succeeds(limit time.Duration) {
	main := c.main
	defer time.AfterFunc(limit, func() { _ = main.Process.Kill() }).Stop()
	c.main = nil
	require.NoError(c.t, main.Wait(), c.service.Name)
	for _, l := range c.ports {
		require.NoError(c.t, l.Close())
	}
	c.ports = nil
}

func (c *container) stop() {
	require.NoError(c.t, c.main.Process.Signal(syscall.SIGTERM))
	c.succeeds(time.Duration(*c.service.StopGracePeriod))
}

func (c *container) healthy() bool {
	check := c.service.HealthCheck.Test
	require.Equal(c.t, "CMD", check[0], "the image has no shell")
	_, err := c.exec(check[1:]...)
	return err == nil
}

func (c *container) awaitHealth() {
	for deadline := time.Now().Add(patience); !c.healthy(); time.Sleep(poll) {
		require.True(c.t, time.Now().Before(deadline), "%s is not healthy", c.service.Name)
	}
}

// up starts the services that are stopped, after what they depend on.
func (e *engine) up(names ...string) {
	for _, name := range names {
		c := e.containers[name]
		if c.main != nil {
			continue
		}
		e.provideFor(c)
		c.start()
	}
}

func (e *engine) provideFor(c *container) {
	for name, dependency := range c.service.DependsOn {
		e.up(name)
		switch dependency.Condition {
		case types.ServiceConditionCompletedSuccessfully:
			e.containers[name].succeeds(patience)
		case types.ServiceConditionHealthy:
			e.containers[name].awaitHealth()
		}
	}
}
