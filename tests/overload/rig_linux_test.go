//go:build !race

package overload

import (
	"context"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

const (
	moduleRoot = "../.."
	mib        = 1 << 20
	// patience bounds each wait for something that must happen.
	patience = 9 * time.Minute
	poll     = 20 * time.Millisecond
	// noMemory is in each refusal for the lack of it.
	noMemory = "raise busd's --memory"
)

var (
	long = flag.Bool("long", false, "run the full sizes")
	busd string
)

func scaled(short, full int) int {
	if *long {
		return full
	}
	return short
}

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "busd-overload-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	busd = filepath.Join(dir, "busd")
	if output, err := exec.Command("go", "build", "-ldflags=-w", "-o", busd, moduleRoot+"/cmd/busd").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building: %v\n%s", err, output))
	}
	m.Run()
}

// watchSources keeps `go test` from reusing a result after the binary's code has changed.
var watchSources = sync.OnceValue(func() error {
	return filepath.WalkDir(moduleRoot, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
})

// A node is a busd, with a client that was there before the overload.
type node struct {
	*testing.T
	ctx               context.Context
	cmd               *exec.Cmd
	log               string
	exited            chan struct{}
	grpc, http, azure string
	sdk               *client.Client
}

// launch starts busd. A script, if there is one, runs first in a mount namespace of their own, with $DATA set.
func launch(t *testing.T, script string, flags ...string) *node {
	require.NoError(t, watchSources())
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	const anyPort = "127.0.0.1:0"
	data := t.TempDir()
	words := append([]string{busd, "--data", data, "--listen", anyPort, "--http", anyPort, "--azure", anyPort, "--stall-timeout", "1m"}, flags...)
	if script != "" {
		if err := exec.Command("unshare", "-rm", "true").Run(); err != nil && os.Getenv("CI") == "" {
			t.Skipf("this test needs unshare, and user namespaces: %v", err)
		}
		words = append([]string{"unshare", "-rm", "sh", "-ec", script + "\nexec \"$@\"", "sh"}, words...)
	}
	n := &node{T: t, ctx: ctx, cmd: exec.Command(words[0], words[1:]...), log: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(n.log)
	require.NoError(t, err)
	defer log.Close()
	n.cmd.Env, n.cmd.Stdout, n.cmd.Stderr = []string{"PATH=" + os.Getenv("PATH"), "DATA=" + data}, log, log
	n.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, n.cmd.Start())
	go func() {
		defer close(n.exited)
		_ = n.cmd.Wait() // the exit code is in its state
	}()
	t.Cleanup(func() {
		_ = n.cmd.Process.Kill() // it may have ended
		if <-n.exited; t.Failed() {
			t.Logf("busd's log:\n%.4000s", n.output())
		}
	})
	return n
}

func (n *node) output() string {
	text, _ := os.ReadFile(n.log) // an empty one fails the test
	return string(text)
}

var listening = regexp.MustCompile(`(?s)msg=listening grpc=(\S+) http=(\S+) .*sb://[^:;]+:(\d+)`)

// ready waits for the node. When the test ends, the most that it has had resident must be within its budget.
func (n *node) ready() *node {
	var addresses []string
	n.await("listening", func() bool { addresses = listening.FindStringSubmatch(n.output()); return addresses != nil })
	n.grpc, n.http, n.azure = addresses[1], addresses[2], "127.0.0.1:"+addresses[3]
	n.sdk = n.client()
	n.Cleanup(func() {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.cmd.Process.Pid))
		require.NoError(n, err, "busd has ended")
		peak, budget := sum(string(status), `VmHWM:\s+(\d+)`)<<10, n.metric("busd_memory_budget_bytes")
		n.Logf("peak %d MiB of %d MiB; %d refusals, %d evictions", peak/mib, budget/mib, n.metric("busd_memory_refusals_total"), n.evictions())
		assert.Positive(n, peak)
		assert.LessOrEqual(n, peak, budget)
	})
	return n
}

func start(t *testing.T, mebibytes int) *node {
	return launch(t, "", "--memory", fmt.Sprint(mebibytes, "MiB")).ready()
}

func (n *node) await(what string, happened func() bool) {
	n.Helper()
	for !happened() {
		select {
		case <-time.After(poll):
		case <-n.exited:
			n.Fatalf("busd ended before %s", what)
		case <-n.ctx.Done():
			n.Fatalf("gave up waiting for %s:\n%s", what, regexp.MustCompile(`busd_memory\S+ [1-9].*`).FindAllString(n.metrics(), -1))
		}
	}
}

func (n *node) client() *client.Client {
	c, err := client.New(n.grpc, client.GivenAddressesOnly(), client.Plaintext(), client.RetryFor(api.MaxRetryTime), client.Logger(slog.New(slog.DiscardHandler)))
	require.NoError(n, err)
	n.Cleanup(func() { _ = c.Close() }) // it has nothing left to say
	return c
}

func (n *node) metrics() string {
	response, err := http.Get("http://" + n.http + "/metrics")
	require.NoError(n, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(n, err)
	return string(text)
}

func sum(text, pattern string) (total int) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		value, _ := strconv.ParseFloat(match[1], 64) // the patterns match only numbers
		total += int(value)
	}
	return total
}

// metric sums the series that begin with a name, or with a name and some labels.
func (n *node) metric(name string) int {
	return sum(n.metrics(), `(?m)^`+regexp.QuoteMeta(name)+`\S* (\S+)$`)
}

func (n *node) evictions() int      { return n.metric("busd_memory_evictions_total") }
func (n *node) used(use string) int { return n.metric(`busd_memory_used_bytes{use="` + use) }

// givesAllBack waits until no message or request holds any memory.
func (n *node) givesAllBack() {
	n.Helper()
	n.await("all memory to be given back", func() bool {
		return sum(n.metrics(), `busd_memory_used_bytes.use="(?:sends|calls|deliveries|large|waiting|peers)\S+ (\S+)`) == 0
	})
}

func (n *node) create(queue string, settings ...client.Setting) {
	_, err := n.sdk.Queues().Create(n.ctx, queue, append([]client.Setting{client.LockDuration(time.Hour)}, settings...)...)
	require.NoError(n, err)
}

// A bystander uses another queue, which must work throughout.
type bystander struct {
	*node
	sender   *client.Sender
	receiver *client.Receiver
	slowest  time.Duration
}

func (n *node) bystander() *bystander {
	n.create("other")
	b := &bystander{node: n, sender: n.sdk.Sender("other"), receiver: n.sdk.Receiver("other")}
	n.Cleanup(func() { n.Logf("the other queue's slowest round trip took %v", b.slowest.Round(time.Millisecond)) })
	b.works()
	return b
}

func (b *bystander) works() {
	b.Helper()
	began := time.Now()
	sent, err := b.sender.Send(b.ctx, &client.Message{Body: []byte("two teas")})
	require.NoError(b, err)
	received, err := b.receiver.Receive(b.ctx, 1)
	require.NoError(b, err)
	require.Equal(b, sent.Sequence, received[0].Sequence)
	require.NoError(b, received[0].Complete(b.ctx))
	b.slowest = max(b.slowest, time.Since(began))
}

// worksDuring runs a load for each number below count, all at once.
func (b *bystander) worksDuring(count int, load func(i int)) {
	b.Helper()
	var running sync.WaitGroup
	for i := range count {
		running.Go(func() { load(i) })
	}
	defer running.Wait()
	done := make(chan struct{})
	go func() {
		running.Wait()
		close(done)
	}()
	for {
		b.works()
		select {
		case <-done:
			return
		case <-time.After(5 * poll):
		}
	}
}

// fill sends messages as fast as the node takes them, and returns the ids of those that it has acknowledged.
func (n *node) fill(c *client.Client, queue, prefix string, count int, body []byte) (ids []string) {
	sender, pending := c.Sender(queue), make([]*client.Pending, count)
	for i := range pending {
		ids = append(ids, fmt.Sprint(prefix, "-", i))
		pending[i] = sender.SendAsync(n.ctx, &client.Message{ID: ids[i], Body: body})
	}
	for i, p := range pending {
		if _, err := p.Wait(n.ctx); !assert.NoError(n, err) {
			return ids[:i]
		}
	}
	return ids
}

// drain completes messages until it has seen each of some ids, and fails on any other.
func (n *node) drain(queue string, ids []string) {
	n.Helper()
	slices.Sort(ids)
	calls, seen := n.dial(), map[string]bool{}
	for len(seen) < len(ids) {
		response, err := calls.Receive(n.ctx, &api.ReceiveRequest{Entity: queue, MaxMessages: api.MaxBatchMessages, Wait: second, Delete: true})
		if strings.Contains(fmt.Sprint(err), "lock") { // a short one ran out on a slow machine
			continue
		}
		require.NoError(n, err, "%d of %d are missing", len(ids)-len(seen), len(ids))
		for _, d := range response.Deliveries {
			_, sent := slices.BinarySearch(ids, d.Message.Id)
			require.True(n, sent && !seen[d.Message.Id], "%q was not acknowledged, or has come twice", d.Message.Id)
			seen[d.Message.Id] = true
		}
	}
}
