package e2e

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQueueCommands(t *testing.T) {
	n := newNode(t)
	assert.Equal(t, "[]\n", n.run("queue list --json"))
	created := start(t, n.busctl("--json queue create wide --fragments 8 --lock PT30S --dedup-window 7d --max-message-size 2KiB")).exits(0)
	assert.Len(t, decode[queueJSON](t, created.stdout.String()).Fragments, 8)
	assert.Contains(t, created.stderr.String(), "8 fragments share 4 stores")
	assert.Contains(t, n.run("queue --json update wide --max-deliveries 3"),
		`"settings":{"fragments":8,"sessions":false,"ordered_by_key":false,"lock":"30s","max_deliveries":3,"dedup_window":"7d","max_message_size":2048,`)

	n.run("queue create plain")
	n.fill("plain", numbered(3, `{"id":"m%d"}`))
	n.run("receive plain --settle dead-letter")
	assert.Contains(t, n.run("queue show plain --json"), `"counts":{"active":2,"locked":0,"scheduled":0,"deferred":0,"dead_letter":1`)
	assert.Regexp(t, `^NAME .*\nplain +1 +2 +0 +1 +0 +active\nwide +8 +0 +0 +0 +0 +active\n$`, n.run("queue list"))

	assert.JSONEq(t, `{"name":"plain","purged":1,"unavailable_fragments":[]}`, n.run("queue purge plain --dlq --json --yes"))
	assert.Equal(t, counts{Active: 2}, n.queue("plain").Counts)
	assert.Equal(t, "Removed 2 messages from \"plain\".\n", n.run("queue purge plain --yes"))
	assert.JSONEq(t, `{"name":"plain","pending_fragments":[]}`, n.run("queue delete plain --json --yes"))
	left := decode[[]queueJSON](t, n.run("queue list --json"))
	require.Len(t, left, 1)
	assert.Equal(t, "wide", left[0].Name)
}

func TestExitCodes(t *testing.T) {
	n := newNode(t)
	n.run("queue create q")
	for words, cause := range map[string]string{
		"queue create q": "already exists", "queue create r --fragments 257": "256", "queue create a*b": "a*b",
		"queue show nope": "nope", "queue update nope --lock 1m": "nope", "queue purge nope": "nope", "queue delete nope": "nope",
		"send nope a": "nope", "receive nope": "nope", "peek nope": "nope", "store disable 9": "no store 9",
		"topic show q": "not a topic", "subscription create q s": "not a topic", "cancel q 7": "7", "receive q --sequence 7": "not deferred",
		"receive q --any-session": "no sessions", "session list q": "no sessions", "rule test q": "no rules", "receive q --send-to nope": "nope",
		"send q a --key k --session s": "differ", "send q a --key \xff": "UTF-8", "send q --file no-such-file": "no-such-file",
	} {
		assert.Contains(t, n.fail(1, words), cause, words)
	}
	for words, cause := range map[string]string{
		"": "Usage:", "frobnicate": "frobnicate", "queue create": "<name>", "queue update q": "a setting", "send q": "body or --file",
		"send q a --file -": "body or --file", "send q --file - --key k": "each line", "send q a --prop n:int8=300": "int8",
		"receive q --count 0": "1 or more", "receive q --wait 5": "not a duration", "receive q --settle eat": "eat",
		"receive q --dlq --settle dead-letter": "--dlq", "bench --size big": "not a size", "queue list --server nowhere": "host:port",
		"topic create t --lock 1m": "--lock", "subscription create t s --fragments 2": "--fragments", "subscription show t": "TOPIC NAME",
		"queue update q --status off": "send-disabled", "send q a --delay 1s --at 2030-01-01T00:00:00Z": "together", "send q a --at noon": "timestamp",
		"send q a --atomic": "--file", "cancel q x": "sequence number", "receive q --session s --any-session": "together",
		"receive q --retry-after 1s --settle none": "--retry-after", "receive q --send-to q --settle defer": "--send-to",
		"peek q --dlq --transfer-dlq": "together", "receive q --dlq --any-session": "no sessions", "rule list q": "TOPIC/subscriptions/NAME",
		"rule add t/subscriptions/s r --filter 1=1 --subject a": "one filter", "session state set q s": "state or --file",
		"queue list --\x1b[2J": `\x1b[2J`, "queue create q --max-size 1,5GiB": "without commas",
	} {
		assert.Contains(t, n.fail(2, words), cause, words)
	}
	assert.Contains(t, n.run("receive --help"), "busctl receive orders")
	assert.Zero(t, n.queue("q").Counts)
}

func TestServerFlag(t *testing.T) {
	n := newNode(t)
	cmd := n.busctl("queue list --server", n.grpc)
	cmd.Env = append(cmd.Env, "BUSCTL_SERVER=not an address")
	start(t, cmd).exits(0)

	n.stop()
	assert.Contains(t, n.fail(1, "queue list --retry-for 0s"), "cannot reach busd at "+n.grpc)
	waiting := start(t, n.busctl("queue list"))
	waiting.stderr.await(t, "busctl: waiting for busd")
	n.start()
	assert.Equal(t, 1, strings.Count(waiting.exits(0).stderr.String(), "\n"))
}

// terminal returns a terminal for a process, its keyboard, and what it has shown.
func terminal(t *testing.T) (tty *os.File, keyboard io.Writer, screen *transcript) {
	controller, tty, err := pty.Open()
	require.NoError(t, err)
	t.Cleanup(func() { tty.Close(); controller.Close() })
	screen = &transcript{}
	go func() { _, _ = io.Copy(screen, controller) }() // it ends when the terminal closes
	return tty, controller, screen
}

func TestATerminalIsAskedFirst(t *testing.T) {
	n := newNode(t)
	n.run("queue create q")
	n.run("send q a")
	answer := func(words, typed string) *process {
		tty, keyboard, _ := terminal(t)
		cmd := n.busctl(words)
		cmd.Stdin = tty
		_, err := io.WriteString(keyboard, typed)
		require.NoError(t, err)
		return start(t, cmd)
	}
	assert.Contains(t, answer("queue purge q", "\n").exits(1).stderr.String(), "[y/N]")
	answer("queue delete q", "n\n").exits(1)
	assert.Equal(t, counts{Active: 1}, n.queue("q").Counts)
	answer("queue purge q", "y\n").exits(0)
	assert.Zero(t, n.queue("q").Counts)
	assert.Empty(t, answer("queue delete q --yes", "").exits(0).stderr.String())
	n.fail(1, "queue show q")
}

func TestBench(t *testing.T) {
	n := newNode(t)
	result := decode[map[string]float64](t, n.run("bench --size 128 --duration 200ms --json"))
	assert.Positive(t, result["completed"])
	assert.InEpsilon(t, result["completed"]/result["seconds"], result["completed_per_sec"], 1e-6)
	assert.Equal(t, "[]\n", n.run("queue list --json"))

	bench := start(t, n.busctl("bench --duration 10m"))
	c := n.client()
	require.Eventually(t, func() bool {
		queues, _ := c.Queues().List(t.Context())
		return len(queues) == 1 && len(queues[0].Fragments) == 16
	}, patience, poll)
	assert.Contains(t, bench.signal(syscall.SIGINT).exits(1).stderr.String(), "interrupted")
	assert.Equal(t, "[]\n", n.run("queue list --json"))
}
