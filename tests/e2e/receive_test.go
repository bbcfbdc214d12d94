package e2e

import (
	"bufio"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSettlements(t *testing.T) {
	n := newNode(t)
	n.run("queue create q --max-deliveries 2")
	n.fill("q", numbered(5, `{"id":"m%d"}`))

	assert.Equal(t, []string{"m0"}, ids(n.messages("receive q")))
	assert.Equal(t, []string{"m1"}, ids(n.messages("receive q --settle none")))
	assert.Equal(t, []string{"m2"}, ids(n.messages("receive q --settle dead-letter --reason stale")))
	assert.Equal(t, counts{Active: 2, Locked: 1, DeadLetter: 1}, n.queue("q").Counts)
	for delivery := 1; delivery <= 2; delivery++ {
		abandoned := n.messages("receive q --settle abandon --count 100 --wait 50ms")
		require.Equal(t, []string{"m3", "m4"}, ids(abandoned))
		assert.Equal(t, delivery, abandoned[0].DeliveryCount)
	}

	reasons := map[string]string{}
	for _, m := range n.messages("receive q --dlq --count 3") {
		reasons[m.ID] = m.DeadLetterReason
	}
	assert.Equal(t, map[string]string{"m2": "stale", "m3": "MaxDeliveryCountExceeded", "m4": "MaxDeliveryCountExceeded"}, reasons)
	assert.Equal(t, counts{Locked: 1}, n.queue("q").Counts)
}

// fillPastAPipe makes a queue with far more text than a pipe holds.
func (n *node) fillPastAPipe(flags string) (total int) {
	n.run("queue create q --fragments 4 " + flags)
	return len(n.fill("q", numbered(100, `{"id":"m%d","body":"`+strings.Repeat("x", 30_000)+`"}`)))
}

func TestPeekPagesThroughEveryFragment(t *testing.T) {
	n := newNode(t)
	total := n.fillPastAPipe("")
	assert.Len(t, n.messages("peek q --count 70"), 70)
	peeked := n.messages("peek q --count 1000")
	assert.Len(t, peeked, total)
	assert.ElementsMatch(t, ids(peeked), ids(n.messages("receive q --count 1000 --wait 0s")))
}

// receiveIntoAPipe starts a receive, reads one message, and leaves it blocked on the next few.
func (n *node) receiveIntoAPipe() (_ *process, pipe *os.File, rest io.Reader) {
	pipe, stdout, err := os.Pipe()
	require.NoError(n.t, err)
	defer stdout.Close()
	n.t.Cleanup(func() { pipe.Close() })
	cmd := n.busctl("receive q --count 1000 --wait 0s --json")
	cmd.Stdout = stdout
	p, lines := start(n.t, cmd), bufio.NewReader(pipe)
	_, err = lines.ReadString('\n')
	require.NoError(n.t, err)
	return p, pipe, lines
}

func (n *node) requireUntouched(active int) {
	n.t.Helper()
	require.Equal(n.t, counts{Active: active}, n.queue("q").Counts)
	for _, m := range n.messages("peek q --count 1000") {
		require.Zero(n.t, m.DeliveryCount)
	}
}

func TestAClosedPipeLosesNothingUnprinted(t *testing.T) {
	n := newNode(t)
	total := n.fillPastAPipe("")
	p, pipe, _ := n.receiveIntoAPipe()
	require.NoError(t, pipe.Close())
	assert.Contains(t, p.exits(1).stderr.String(), "not printed, and put back")
	active := n.queue("q").Counts.Active
	assert.InDelta(t, total-3, active, 2, "only what fitted in the pipe is gone")
	n.requireUntouched(active)
}

func TestInterruptingABlockedReceive(t *testing.T) {
	n := newNode(t)
	total := n.fillPastAPipe("")
	p, _, rest := n.receiveIntoAPipe()
	p.signal(syscall.SIGINT).exits(1)
	text, err := io.ReadAll(rest)
	require.NoError(t, err)
	active := n.queue("q").Counts.Active
	assert.GreaterOrEqual(t, active+1+strings.Count(string(text), "\n"), total, "each is printed whole, or still there")
	n.requireUntouched(active)
}

func TestLocksOutlastASlowReader(t *testing.T) {
	n := newNode(t)
	total := n.fillPastAPipe("--lock 3s --max-deliveries 1")
	p, _, rest := n.receiveIntoAPipe()

	// A later lock that nobody renews runs out meanwhile.
	n.run("queue create clock --lock 4s")
	n.run("send clock tick")
	n.run("receive clock --settle none")
	require.Len(t, n.messages("receive clock --wait 1m"), 1)

	text, err := io.ReadAll(rest)
	require.NoError(t, err)
	p.exits(0)
	assert.Equal(t, total-1, strings.Count(string(text), "\n"))
	assert.Zero(t, n.queue("q").Counts)
}

func TestSendToKeepsOrderAndLosesNothing(t *testing.T) {
	n := newNode(t)
	n.run("queue create from --dedup-window 1h")
	n.run("queue create to")
	n.fill("from", numbered(70, `{"id":"m%d"}`))
	assert.Contains(t, n.fail(1, "receive from --send-to from"), "detects duplicates")
	n.run("queue create failed")
	n.run("send failed x --id m1")
	n.run("receive failed --settle dead-letter")
	assert.Contains(t, n.fail(1, "receive failed --dlq --send-to from"), `could drop the dead letter "m1"`)
	assert.Len(t, n.messages("peek failed --dlq"), 1)
	moved := n.messages("receive from --count 100 --wait 0s --send-to to")
	n.awaitCounts("to", counts{Active: 70})
	assert.Equal(t, ids(moved), ids(n.messages("peek to --count 100")))

	n.run("queue create small --max-message-size 1KiB")
	n.run("send from", strings.Repeat("x", 2048))
	assert.Contains(t, n.fail(1, "receive from --send-to small"), "limit is 1.0 KiB")
	n.awaitCounts("from", counts{Active: 1})
}
