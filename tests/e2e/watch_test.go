package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

var monitoringFiles = filepath.Join(moduleRoot, "deploy", "monitoring")

func readMonitoringFile(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(monitoringFiles, filepath.Join(path...)))
	require.NoError(t, err)
	return string(text)
}

// scrapeAll gets every metric to appear. Some are of the last seconds' sends.
func (n *node) scrapeAll() (scraped string) {
	n.run("queue create q --fragments 2")
	require.Eventually(n.t, func() bool {
		n.run("send q tea --key ann@example.com")
		_, scraped = n.get("/metrics")
		return strings.Contains(scraped, "busd_entity_skew_ratio")
	}, patience, poll)
	return scraped
}

func TestTheDashboardRulesAndDocsNameRealMetrics(t *testing.T) {
	scraped := newNode(t).scrapeAll()
	assert.NotContains(t, scraped, "ann@example.com")
	metric, page := regexp.MustCompile(`\bbusd_[a-z_]+`), readMonitoringFile(t, "..", "..", "docs", "monitoring.md")
	for _, text := range []string{readMonitoringFile(t, "alerts.yaml"), readMonitoringFile(t, "dashboard.json"), page} {
		names := metric.FindAllString(text, -1)
		require.NotEmpty(t, names)
		for _, name := range names {
			assert.Regexp(t, `(?m)^(# TYPE )?`+name+`[ {]`, scraped)
		}
	}
	for _, declared := range regexp.MustCompile(`# TYPE (busd_\w+)`).FindAllStringSubmatch(scraped, -1) {
		assert.Contains(t, page, "`"+declared[1]+"`")
	}
}

func TestPromtoolAcceptsTheMetricsRulesAndDashboard(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		require.Empty(t, os.Getenv("CI"), "CI must run this test: %v", err)
		t.Skip(err)
	}
	promtool := func(input string, args ...string) {
		cmd := exec.CommandContext(t.Context(), "promtool", args...)
		cmd.Dir, cmd.Stdin = monitoringFiles, strings.NewReader(input)
		printed, err := cmd.CombinedOutput()
		assert.NoError(t, err, "promtool %v: %s", args, printed)
	}
	promtool(newNode(t).scrapeAll(), "check", "metrics")
	promtool("", "check", "rules", "alerts.yaml")
	promtool("", "test", "rules", "alerts_test.yaml")

	var dashboard struct {
		Panels []struct {
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	require.NoError(t, json.Unmarshal([]byte(readMonitoringFile(t, "dashboard.json")), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	require.Contains(t, rules, "busd_entity_messages")
	promtool("", "check", "rules", saveFile(t, rules))
}

func TestWhoMaySeeKeysAndHolders(t *testing.T) {
	n := newSecureNode(t, "--metrics-entities", "0")
	n.run("queue create q")
	n.run("send q tea --key", "ann\x1b[2J")
	monitor := n.with(n.createKey("watcher", "", "monitor").PrimaryAccessKey)
	assert.Contains(t, n.run("queue stats q"), `ann\x1b[2J`)
	assert.NotContains(t, monitor.run("queue stats q --json"), "ann")
	assert.Contains(t, monitor.run("top"), "4 of 4 serving")
	assert.Contains(t, monitor.fail(1, "locks q"), "listen")
	_, scraped := fetch(t, nil, "http://"+n.http+"/metrics", basic(api.RootKey, rootKey))
	assert.Contains(t, scraped, `busd_entity_messages{entity="(others)",kind="queue",state="active"} 1`)

	c := n.client()
	defer c.Close() // while there is a node to take the lock back
	_, err := c.Receiver("q").Fetch(t.Context(), 1, 0)
	require.NoError(t, err)
	type connection struct {
		Address      string   `json:"address"`
		Key          string   `json:"key"`
		ReceivesFrom []string `json:"receives_from"`
	}
	var listed []connection
	require.Eventually(t, func() bool { // until the sender's has closed
		return json.Unmarshal([]byte(n.run("connections q --json")), &listed) == nil && len(listed) == 1
	}, patience, poll)
	assert.Equal(t, connection{listed[0].Address, api.RootKey, []string{"q"}}, listed[0])
	assert.Contains(t, n.run("locks q --json"), `"holders":[{"holder":"`+listed[0].Address+`","messages":1,"sessions":0}]`)
}

func TestTopIsLiveInATerminal(t *testing.T) {
	n := newNode(t)
	n.run("queue create first")
	assert.NotContains(t, n.run("top"), "\x1b")

	tty, keyboard, screen := terminal(t)
	cmd := n.busctl("top --interval 100ms")
	cmd.Stdin, cmd.Stdout, cmd.Env = tty, tty, append(cmd.Env, "TERM=xterm")
	top := start(t, cmd)
	press := func(key string) {
		_, err := io.WriteString(keyboard, key)
		require.NoError(t, err)
	}
	screen.await(t, "first")
	n.run("store disable 3")
	screen.await(t, "store 3 is disabled")
	press("a")
	screen.await(t, "by age")
	press("q")
	top.exits(0)
	screen.await(t, "\x1b[?1049l")
}
