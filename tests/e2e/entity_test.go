package e2e

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func (n *node) settings(words string, args ...string) map[string]jsontext.Value {
	n.t.Helper()
	return decode[struct {
		Settings map[string]jsontext.Value `json:"settings"`
	}](n.t, n.run(words+" --json", args...)).Settings
}

func TestEverySettingHasAFlag(t *testing.T) {
	n := newNode(t, "--region", "eu")
	n.run("queue create sink --regions eu")
	const (
		common  = " --ttl 1h --auto-delete-on-idle 7d --status disabled --metadata mine"
		sending = " --fragments 2 --dedup-window 1m --max-message-size 2KiB --max-size 1MiB --key-expr key --partitioner murmur2 --keyless sticky" +
			" --regions EU --region-by key --partition-group shop"
		receiving = " --lock 5s --max-deliveries 3 --retry-delay 1s --retry-factor 1.5 --retry-max-delay 1m --retry-jitter 0.25" +
			" --dead-letter-on-expiry --forward-dead-letters-to sink"
	)
	shown := map[string]string{}
	for _, e := range []struct{ kind, name, flags string }{
		{"topic", "t", common + sending},
		{"subscription", "t s", common + receiving + " --forward-to sink --no-dead-letter-on-filter-error"},
		{"queue", "ordered", " --ordered-by-key"},
		{"queue", "q", common + sending + receiving + " --sessions"},
	} {
		n.run(e.kind + " create " + e.name + e.flags)
		for name, value := range n.settings(e.kind + " show " + e.name) {
			if text := value.String(); text != `""` && (text != "false" || name != "ordered_by_key") {
				shown[name] = text
			}
		}
	}
	assert.Equal(t, map[string]string{
		"ttl": `"1h"`, "auto_delete_on_idle": `"7d"`, "status": `"disabled"`, "metadata": `"mine"`, "fragments": "2", "dedup_window": `"1m"`,
		"max_message_size": "2048", "max_size": "1048576", "lock": `"5s"`, "max_deliveries": "3", "retry_delay": `"1s"`, "retry_factor": "1.5",
		"retry_max_delay": `"1m"`, "retry_jitter": "0.25", "dead_letter_on_expiry": "true", "forward_dead_letters_to": `"sink"`,
		"forward_to": `"sink"`, "dead_letter_on_filter_error": "false", "sessions": "true",
		"key_expr": `"key"`, "partitioner": `"murmur2"`, "keyless": `"sticky"`, "pins": "[]", "hot_keys": "[]", "ordered_by_key": "true",
		"regions": `["eu"]`, "region_by": `"key"`, "partition_group": `"shop"`,
	}, shown)
	assert.Len(t, shown, new(api.Settings).ProtoReflect().Descriptor().Fields().Len(), "a setting has no case here")

	defaults := n.settings("subscription create t plain")
	assert.Equal(t, defaults, n.settings("subscription update t/subscriptions/s --ttl off --auto-delete-on-idle 0 --status active --lock 1m"+
		" --max-deliveries 10 --retry-delay off --retry-factor 2 --retry-max-delay 1h --retry-jitter 0 --no-dead-letter-on-expiry"+
		" --dead-letter-on-filter-error --metadata= --forward-dead-letters-to=", "--forward-to", ""))
	assert.Regexp(t, `(?s)Max size: +off\nTime to live: +1h\n.*Subscriptions: +2,`, n.run("topic update t --max-size off"))
}

func TestTopicAndSubscriptionCommands(t *testing.T) {
	n := newNode(t)
	for _, words := range []string{
		"topic create t", "topic create u", "subscription create t a", "subscription create t/subscriptions/b", "subscription create u c",
	} {
		assert.Contains(t, n.run(words), "Created")
	}
	n.fill("t", numbered(3, `{"id":"m%d"}`))
	assert.Equal(t, "[]\n", n.run("queue list --json"))
	assert.Regexp(t, `^NAME .*\nt +1 +6 .*\nu +1 +0 .*\n$`, n.run("topic list"))
	assert.Len(t, decode[[]queueJSON](t, n.run("subscription list --json")), 3)
	assert.Regexp(t, `^NAME .*\nt/subscriptions/a +1 +3 .*\nt/subscriptions/b +1 +3 .*\n$`, n.run("subscription list t"))

	assert.Contains(t, n.run("subscription purge t a --yes"), "Removed 3 messages")
	assert.Equal(t, counts{Active: 3}, decode[queueJSON](t, n.run("topic show t --json")).Counts)
	assert.Contains(t, n.run("topic purge t --yes"), "Removed 3 messages")
	n.run("subscription delete t/subscriptions/a --yes")
	n.run("topic delete u --yes")
	left := decode[[]queueJSON](t, n.run("subscription list --json"))
	require.Len(t, left, 1)
	assert.Equal(t, "t/subscriptions/b", left[0].Name)
}

func TestRuleCommands(t *testing.T) {
	n := newNode(t)
	const s = "t/subscriptions/s"
	n.run("topic create t")
	n.run("subscription create t s")
	assert.Contains(t, n.fail(0, "rule add "+s+" eu --subject new --prop region=eu"), "$Default still selects every message")
	assert.Empty(t, n.fail(0, "rule add "+s+" big --replace $Default --param @min=10 --filter qty>@min --action", "SET big = TRUE"))
	assert.Contains(t, n.fail(1, "rule add "+s+" bad --filter qty>"), `rule "bad"`)
	assert.JSONEq(t, `[{"name":"big","filter":"qty>@min","action":"SET big = TRUE","parameters":{"min":10}},
		{"name":"eu","correlation":{"subject":"new","properties":{"region":"eu"}}}]`, n.run("rule list --json", s))
	assert.Regexp(t, `\neu +correlation: subject=new \{region=eu\}`, n.run("subscription show", s))

	assert.Regexp(t, `\ns +big +match .*11.*\{RuleName=big big=true qty=11\}\ns +eu +no match .*no property "region"`, n.run("rule test t --prop qty=11"))
	var matched []bool
	for _, line := range decodeLines[struct {
		Verdicts []struct {
			Matched bool `json:"matched"`
		} `json:"verdicts"`
	}](t, n.feed(`{"subject":"new","properties":{"region":"eu"}}`+"\n{}", "rule test --json --file - "+s).exits(0).stdout.String()) {
		for _, v := range line.Verdicts {
			matched = append(matched, v.Matched)
		}
	}
	assert.Equal(t, []bool{false, true, false, false}, matched)
	assert.Empty(t, n.messages("peek "+s))

	n.fail(1, "rule remove "+s+" big nope")
	assert.Contains(t, n.fail(0, "rule remove "+s+" big eu"), "gets no messages")
	assert.Contains(t, n.run("subscription create t none --no-rules"), "with 0 rules")
}
