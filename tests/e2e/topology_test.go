package e2e

import (
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

const exampleTopology = moduleRoot + "/examples/topology.yaml"

func topologyFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "topology.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// definitions gives each entity's kind, settings and rules, by name.
func (n *node) definitions() map[string]string {
	entities, err := n.client().Entities().List(n.t.Context())
	require.NoError(n.t, err)
	all := map[string]string{}
	for _, e := range entities {
		all[e.Name] = prototext.Format(&api.Entity{Kind: e.Kind, Settings: e.Settings, Rules: e.Rules})
	}
	return all
}

func (n *node) apply(flags, text string) *process { return n.feed(text, "apply - "+flags) }

func TestTopologyOfTheDocs(t *testing.T) {
	n := newNode(t)
	file, err := os.ReadFile(exampleTopology)
	require.NoError(t, err)
	page, err := os.ReadFile(moduleRoot + "/docs/topology.md")
	require.NoError(t, err)
	assert.Contains(t, string(page), "```yaml\n"+string(file)+"```")

	plan := n.run("apply --dry-run", exampleTopology)
	assert.Empty(t, n.definitions())
	assert.Equal(t, strings.Replace(plan, "Dry run: 7 changes not applied.", "Applied 7 changes.", 1), n.run("apply", exampleTopology))
	assert.Equal(t, "Nothing to change.\n", n.run("apply --prune", exampleTopology))

	n.run("send events large --prop total=101")
	n.run("send events european --subject order.new --prop total=1 --prop region=eu --prop tier:int32=2")
	assert.Regexp(t, `"review":true.*"body":"large"`, n.run("receive billing --json --wait 1m"))
	assert.Len(t, n.messages("peek events/subscriptions/audit --count 9"), 2)
	assert.Len(t, n.messages("peek events/subscriptions/europe --count 9"), 1)
}

func TestTopologyMistakesComeAtOnceAndChangeNothing(t *testing.T) {
	n := newNode(t)
	n.run("queue create old")
	n.run("queue create taken")
	before := n.definitions()
	complaint := n.apply("", `queues:
  - name: good
  - name: old
    fragments: 2
    lock: 2d
    forward-to: OLD
  - name: bad name
    max-deliveries: 0
    lokc: 1s
    forward-to: nowhere
  - {name: both, sessions: true, forward-to: good}
topics:
  - name: taken
  - name: t
    subscriptions:
      - name: s
        forward-to: T
        forward-dead-letters-to: t/subscriptions/s2
        rules:
          - {name: a, filter: "x >"}
          - {name: b, correlation: {properties: {n: {type: int8, value: 200}}}}
`).exits(1).stderr.String()
	want := []string{
		"4: fragments: .*resize", "5: lock: .*from 1s to 1d", "6: .*to itself", "7: bad name", "8: max-deliveries: .*from 1 to",
		`9: a queue has no key "lokc"; its keys are .* lock,`, `10: forward-to: there is no queue or topic "nowhere"`,
		"11: .*sessions cannot forward", `13: "taken" exists as a queue`, "17: .*its own topic", "18: .*cannot forward to the subscription",
		`20: rule "a"`, `21: "n": "200" does not fit`,
	}
	assert.Regexp(t, "^stdin:"+strings.Join(want, ".*\nstdin:")+".*\nbusctl: the file has 13 mistakes; nothing was changed\n$", complaint)
	assert.Equal(t, before, n.definitions())
}

func TestTopologyChangesOnlyWhatItNames(t *testing.T) {
	n := newNode(t)
	n.run("queue create q --lock 5s --max-deliveries 3 --ttl 1h")
	n.run("queue create other")
	assert.Equal(t, "update queue Q\n    lock: 5s -> 1m\n    ttl: 1h -> 0s\nApplied 1 change.\n",
		n.apply("", "queues: [{name: Q, lock: PT60S, ttl: 0, fragments: 1}]").exits(0).stdout.String())
	q, err := n.client().Queues().Get(t.Context(), "q")
	require.NoError(t, err)
	assert.Equal(t, time.Minute, q.Settings.LockDuration.AsDuration())
	assert.Zero(t, q.Settings.TimeToLive.AsDuration())
	assert.EqualValues(t, 3, q.Settings.GetMaxDeliveries())
	assert.Contains(t, n.definitions(), "other")
}

func TestTopologyForwardsOnlyOnceTheTargetIsWhole(t *testing.T) {
	n := newNode(t)
	n.run("queue create source")
	n.fill("source", numbered(100, `{"id":"m%d"}`))
	const file = `
queues:
  - {name: source, forward-to: Fan}
  - {name: a, forward-dead-letters-to: b}
  - {name: b, forward-dead-letters-to: a}
topics:
  - {name: fan, subscriptions: [{name: first}, {name: last, forward-to: b}]}`
	n.apply("", file).exits(0)
	assert.Len(t, n.messages("receive b --count 100 --wait 1m"), 100)
	assert.Equal(t, "Nothing to change.\n", n.apply("", strings.ToLower(file)).exits(0).stdout.String())
}

func TestTopologyKeepsRulesUnlessPruned(t *testing.T) {
	n := newNode(t)
	with := func(rules string) string { return "topics: [{name: t, subscriptions: [{name: s" + rules + "}]}]" }
	selects := func(value string) bool {
		n.run("send t body --prop n=" + value)
		return len(n.messages("receive t/subscriptions/s --wait 0s")) == 1
	}
	n.apply("", with("")).exits(0)
	filtered := with(", rules: [{name: big, filter: n > 5}]")
	for range 2 {
		assert.Contains(t, n.apply("", filtered).exits(0).stdout.String(), "keeps the rule $Default, which the file lacks, and so still gets every message")
	}
	assert.True(t, selects("1"))
	assert.Contains(t, n.apply("--prune", filtered).exits(1).stderr.String(), "needs --yes")
	assert.Contains(t, n.apply("--prune --yes", filtered).exits(0).stdout.String(), "delete rule $Default")
	assert.Equal(t, []bool{false, true}, []bool{selects("1"), selects("6")})

	assert.Equal(t, "Nothing to change.\n", n.apply("--prune", with("")).exits(0).stdout.String())
	assert.Contains(t, n.apply("", with(", rules: [{name: BIG, filter: n > 7}]")).exits(0).stdout.String(), "{filter: n > 5} -> {filter: n > 7}")
	assert.Equal(t, []bool{false, true}, []bool{selects("6"), selects("8")})
}

func TestTopologyPruneShowsAndAsks(t *testing.T) {
	n := newNode(t)
	n.apply("", "queues: [{name: gone}, {name: kept, forward-to: gone}]\ntopics: [{name: t, subscriptions: [{name: s}]}]").exits(0)
	n.fill("gone", numbered(3, `{"id":"m%d"}`))
	n.run("send t now")
	n.run("send t later --delay 1h")
	assert.Contains(t, n.apply("--prune --yes", "queues: [{name: kept}]").exits(1).stderr.String(), `forwards to "gone", which --prune would delete`)
	assert.Contains(t, n.apply("--prune --yes", "").exits(1).stderr.String(), "the file is empty")

	file := topologyFile(t, `queues: [{name: kept, forward-to: ""}]`)
	assert.Contains(t, n.run("apply --prune --dry-run", file), "delete subscription t/subscriptions/s\n    messages destroyed: 1\n"+
		"delete topic t\n    messages destroyed: 1\ndelete queue gone\n    messages destroyed: 3\n")
	assert.Contains(t, n.run("apply --prune --dry-run --json", file), `"name":"gone","details":["messages destroyed: 3"],"destroys":true,"messages":3`)
	answer := func(text string) *process {
		keyboard, terminal, err := pty.Open()
		require.NoError(t, err)
		t.Cleanup(func() { _, _ = keyboard.Close(), terminal.Close() })
		cmd := n.busctl("apply --prune", file)
		cmd.Stdin = terminal
		asking := start(t, cmd)
		asking.stderr.await(t, "[y/N]")
		_, err = io.WriteString(keyboard, text)
		require.NoError(t, err)
		return asking
	}
	answer("\n").exits(1)
	assert.Len(t, n.definitions(), 4)
	answer("y\n").exits(0)
	assert.Len(t, n.definitions(), 1)
}

func TestTopologyExportReproducesEverything(t *testing.T) {
	n := newNode(t, "--topology", exampleTopology)
	c := n.client()
	values := client.Properties{
		"null": {}, "<<": client.ValueOf("true"), "text": client.ValueOf(" a: 'b'\n\x1b[2J\u202e😀 "), "1": client.ValueOf("1"), "bool": client.ValueOf(false),
		"int8": client.ValueOf(int8(-8)), "int16": client.ValueOf(int16(16)), "int32": client.ValueOf(int32(32)), "int64": client.ValueOf(math.MinInt64),
		"uint8": client.ValueOf(uint8(8)), "uint16": client.ValueOf(uint16(16)), "uint32": client.ValueOf(uint32(32)),
		"uint64": client.ValueOf(uint64(math.MaxUint64)), "float": client.ValueOf(float32(0.1)), "whole": client.ValueOf(2.0),
		"tiny": client.ValueOf(1e-9), "inf": client.ValueOf(math.Inf(-1)), "nan": client.ValueOf(math.NaN()), "binary": client.ValueOf([]byte{0xff, 0}),
		"time": client.ValueOf(time.Unix(1e9, 1)), "duration": {Kind: &api.Value_Duration{Duration: &durationpb.Duration{Seconds: -3e11}}},
		"char": {Kind: &api.Value_Char{Char: '"'}}, "uuid": {Kind: &api.Value_Uuid{Uuid: []byte("0123456789abcdef")}},
		"uri": {Kind: &api.Value_Uri{Uri: "urn:x#y"}}, "decimal": {Kind: &api.Value_Decimal{Decimal: []byte{1, 2, 3, 4}}},
	}
	_, err := c.Subscriptions("events").Create(t.Context(), "typed", client.DeadLetterOnFilterError(false), client.Rules(
		client.CorrelationRule("c", &client.Correlation{SessionId: new(""), To: new("null"), Properties: values}),
		&client.Rule{Name: "all", Action: "SET a = @text;\nREMOVE b", Parameters: values}))
	require.NoError(t, err)
	_, err = c.Subscriptions("events").Create(t.Context(), "none", client.Rules())
	require.NoError(t, err)
	_, err = c.Queues().Create(t.Context(), "1e3", client.MaxSize(1<<60+1), client.MaxMessageSize(1025), client.Metadata("~"),
		client.TimeToLive(49*time.Hour+time.Nanosecond), client.AutoDeleteOnIdle(time.Hour), client.DeadLetterOnExpiry(true),
		client.RetryDelay(2*time.Hour), client.RetryBackoff(1.1, 3*time.Hour, 1.0/3), client.Status(client.StatusReceiveDisabled), client.ForwardTo("events"))
	require.NoError(t, err)

	want := n.definitions()
	for _, command := range []string{"export", "export --json"} {
		file := n.run(command)
		assert.False(t, strings.ContainsAny(file, "\x1b\u202e"))
		assert.Equal(t, "Nothing to change.\n", n.apply("--prune", file).exits(0).stdout.String())
		n.apply("--prune --yes", "queues: []").exits(0)
		require.Empty(t, n.definitions())
		n.apply("", file).exits(0)
		assert.Equal(t, want, n.definitions())
	}
}

func TestTopologyAtStart(t *testing.T) {
	file := topologyFile(t, "queues: [{name: q, fragments: 4}]")
	n := newNode(t, "--topology", file)
	n.run("queue create by-hand")
	n.fill("q", numbered(8, `{"id":"m%d"}`))
	want := n.definitions()
	n.kill()

	require.NoError(t, os.WriteFile(file, []byte("queues:\n- name: new\n- name: q\n  sessions: true\n"), 0o644))
	refused := start(t, command(t, "busd", "--data", n.data, "--listen", anyPort, "--http", anyPort, "--topology", file)).exits(1)
	assert.Contains(t, refused.stderr.String(), file+":4: sessions:")
	assert.NotContains(t, refused.stderr.String(), "msg=listening")

	require.NoError(t, os.WriteFile(file, []byte("queues: [{name: q, fragments: 4}]"), 0o644))
	require.NoError(t, os.Rename(n.storeDir(1), filepath.Join(n.data, "away")))
	n.start()
	assert.NotContains(t, n.stderr.String(), "msg=topology")
	assert.Equal(t, want, n.definitions())
	assert.Equal(t, 6, n.queue("q").Counts.Active)
	assert.Contains(t, n.apply("--prune --dry-run", "queues: []").exits(0).stdout.String(), "which is down and cannot be counted")
}

func TestTopologyWaitsForTheCatalog(t *testing.T) {
	n := newNode(t)
	n.stop()
	catalog, away := filepath.Join(n.data, "catalog"), filepath.Join(n.data, "away")
	require.NoError(t, os.Rename(catalog, away))
	n.process = start(t, command(t, "busd", "--data", n.data, "--listen", n.grpc, "--http", n.http, "--topology", exampleTopology))
	n.stderr.await(t, "waiting to apply the topology")
	status, _ := n.get("/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, status)

	require.NoError(t, os.Rename(away, catalog))
	n.stderr.await(t, "msg=listening")
	assert.Len(t, n.definitions(), 7)
}
