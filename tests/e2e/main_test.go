package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/internal/race"
)

const (
	moduleRoot = "../.."
	// patience bounds each wait for something that should be prompt.
	patience = 60 * time.Second
	poll     = 10 * time.Millisecond
	// binariesVariable is set for a test that runs itself again in a network of its own.
	binariesVariable = "BUSD_E2E_BINARIES"
)

var (
	binaries string
	// racedTests, if there are any, are those that run by default under the race detector.
	racedTests []func(*testing.T)
)

// chooseDefaults sets flags that the command line can still change.
func chooseDefaults() error {
	if !race.Enabled() {
		return flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+1)) // they spend half their time waiting
	}
	var patterns []string
	for _, test := range racedTests {
		patterns = append(patterns, "^"+strings.TrimPrefix(filepath.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()), ".")+"$")
	}
	return flag.Set("test.run", strings.Join(patterns, "|"))
}

func TestMain(m *testing.M) {
	if binaries = os.Getenv(binariesVariable); binaries != "" {
		m.Run()
		return
	}
	err := chooseDefaults()
	if err != nil {
		panic(err)
	}
	if binaries, err = os.MkdirTemp("", "busd-e2e-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaries)
	// Starting busctl is much of what these tests do, and that is several times slower under the race detector.
	for program, raced := range map[string]bool{"./cmd/busd": race.Enabled(), "./cmd/busctl": false} {
		build := exec.Command("go", "build", fmt.Sprint("-race=", raced), "-ldflags=-w", "-o", binaries, program)
		build.Dir = moduleRoot
		if output, err := build.CombinedOutput(); err != nil {
			panic(fmt.Sprintf("building: %v\n%s", err, output))
		}
	}
	m.Run()
}

// watchSources keeps `go test` from reusing a result after the binaries' code has
// changed. It knows only of what a test imports or opens.
var watchSources = sync.OnceValue(func() error {
	return filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != moduleRoot && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
})

// command prepares one of the binaries, free of the developer's own settings.
func command(t *testing.T, name string, args ...string) *exec.Cmd {
	require.NoError(t, watchSources())
	cmd := exec.CommandContext(t.Context(), filepath.Join(binaries, name), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "BUSD_") || strings.HasPrefix(v, "BUSCTL_")
	})
	cmd.Env = append(cmd.Env, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return cmd
}

// A transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *transcript) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *transcript) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *transcript) await(t *testing.T, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(o.String(), text) }, patience, poll, "no %q in:\n%s", text, o)
}

// A process is a binary that has been started. It is killed when its test ends.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	require.NoError(t, cmd.Start())
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // the exit code is in its state
	}()
	t.Cleanup(func() {
		<-p.exited
		require.NotContains(t, p.stderr.String(), "DATA RACE")
	})
	return p
}

func (p *process) signal(s os.Signal) *process {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(s), "%s", &p.stderr)
	return p
}

// exits waits for the process to end with a code, which is -1 for a signal.
func (p *process) exits(code int) *process {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s did not exit:\n%s", p.cmd, &p.stderr)
	}
	require.Equal(p.t, code, p.cmd.ProcessState.ExitCode(), "%s\n%s", p.cmd, &p.stderr)
	return p
}
