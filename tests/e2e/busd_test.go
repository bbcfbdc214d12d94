package e2e

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
	"github.com/busd/busd/internal/race"
)

func TestNewcomer(t *testing.T) {
	n := newNode(t)
	assert.Equal(t, "Created queue \"orders\" with 4 fragments on 4 stores.\n", n.run("queue create orders --fragments 4"))
	assert.Regexp(t, `^Sent o-17 to fragment \d`, n.run("send orders --id o-17 --key cust-9 --prop qty=2", "two teas"))
	assert.Contains(t, n.run("queue show orders"), "1 active, 0 locked")
	n.stop()
	n.start()
	assert.Regexp(t, `^SEQUENCE .* BODY\n\d+ .* o-17 +key=cust-9 \{qty=2\} +two teas\n$`, n.run("receive orders"))
	assert.Empty(t, n.run("receive orders --wait 0s"))
	assert.Zero(t, n.queue("orders").Counts)
}

func TestHelpHasTheCommandsAndTheFlagsOfANode(t *testing.T) {
	help := start(t, command(t, "busd", "--help")).exits(0).stdout.String()
	for _, word := range []string{"local-cluster", "--listen", "--cluster-secret", "--root-key"} {
		assert.Contains(t, help, word)
	}
	assert.NotContains(t, start(t, command(t, "busd", "check", "--help")).exits(0).stdout.String(), "--listen")
}

func TestHealthAndMetrics(t *testing.T) {
	n := newNode(t)
	n.run("queue create q")
	n.run("send q a")
	n.run("receive q")
	n.run("store disable 3")
	for path, lines := range map[string][]string{
		"/healthz": {"ok"},
		"/readyz":  {"ready"},
		"/metrics": {
			`busd_messages_sent_total{result="stored"} 1`, `busd_messages_settled_total{action="complete"} 1`,
			`busd_store_up{store="0"} 1`, `busd_store_up{store="3"} 0`,
		},
	} {
		status, body := n.get(path)
		assert.Equal(t, http.StatusOK, status, path)
		assert.Subset(t, strings.Split(body, "\n"), lines)
	}
}

func TestSIGTERMDrains(t *testing.T) {
	n := newNode(t)
	n.run("queue create q --fragments 4")
	n.run("queue create idle")
	n.run("send idle first")
	waiting := start(t, n.busctl("receive idle --count 2 --wait 10m"))
	waiting.stdout.await(t, "first")

	const total = 20_000
	sending := n.feed(numbered(total, `{"id":"m%d"}`), "send q --json --file -")
	sending.stdout.await(t, `"m0"`)
	n.stop()
	assert.Regexp(t, `(?s)msg=draining.*msg=stopped`, n.stderr.String())

	n.start()
	assert.Len(t, decodeLines[sentJSON](t, sending.exits(0).stdout.String()), total)
	assert.Equal(t, counts{Active: total}, n.queue("q").Counts)
	n.run("send idle second")
	assert.Contains(t, waiting.exits(0).stdout.String(), "second")
}

func TestASecondBusdIsKeptOffTheDirectory(t *testing.T) {
	n := newNode(t)
	second := start(t, command(t, "busd", "--data", n.data, "--listen", anyPort, "--http", anyPort)).exits(1)
	assert.Contains(t, second.stderr.String(), "in use by another busd")
	n.run("queue create still-served")
}

func TestAStoreForEachFragment(t *testing.T) {
	n := newNode(t, "--stores", "16")
	created := start(t, n.busctl("queue create q --fragments 16")).exits(0)
	assert.Empty(t, created.stderr.String())
	n.fill("q", numbered(400, `{"key":"k%d"}`))
	stores := map[int]bool{}
	for _, f := range n.queue("q").Fragments {
		stores[f.Store] = true
		assert.Positive(t, f.Active)
		assert.DirExists(t, n.storeDir(f.Store))
	}
	assert.Len(t, stores, 16)
	assert.Len(t, n.messages("receive q --count 500 --wait 0s"), 400)
}

func TestDuplicatesAreKnownAcrossRestarts(t *testing.T) {
	n := newNode(t)
	n.run("queue create q --fragments 4 --dedup-window 10m")
	file := numbered(20, `{"id":"m%d"}`)
	want := n.fill("q", file)
	for i := range want {
		require.False(t, want[i].Duplicate)
		want[i].Duplicate = true
	}
	require.Len(t, n.messages("receive q --count 10"), 10)
	for _, end := range []func(){n.kill, n.stop} {
		end()
		n.start()
		assert.Equal(t, want, n.fill("q", file))
	}
	assert.Contains(t, n.run("send q again --id m0"), "duplicate")
	assert.Equal(t, counts{Active: 10}, n.queue("q").Counts)
}

func TestTheLargestMessage(t *testing.T) {
	n := newNode(t)
	limit := 100 << 20
	if race.Enabled() { // the detector would take most of a minute over the full size
		limit = 20 << 20
	}
	n.run("queue create big --max-message-size", strconv.Itoa(limit))
	body := make([]byte, limit+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // it cannot fail
	_, err := n.client().Sender("big").Send(t.Context(), &client.Message{Body: body})
	require.ErrorIs(t, err, client.ErrTooLarge)
	assert.ErrorContains(t, err, strconv.Itoa(limit))

	line := base64.StdEncoding.AppendEncode([]byte(`{"id":"big","body_base64":"`), body[1:])
	n.fill("big", string(line)+`"}`)
	n.kill()
	n.start()
	received := []byte(n.run("receive big --json"))
	assert.True(t, bytes.HasPrefix(received, append(line, `",`...)), "the body has changed")
	assert.Zero(t, n.queue("big").Counts)
}
