package topology

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

func exampleConfig(t testing.TB) string {
	text, err := os.ReadFile("../examples/Config.json")
	require.NoError(t, err)
	return string(text)
}

func TestEmulatorConfigAsPeopleSaveIt(t *testing.T) {
	want := []*api.Entity{
		{Name: "orders", Kind: queue, Settings: &api.Settings{
			LockDuration: durationpb.New(30 * time.Second), MaxDeliveries: new(uint32(5)),
			DedupWindow: durationpb.New(20 * time.Second), ForwardTo: new(""),
		}},
		{Name: "events", Kind: topic, Settings: &api.Settings{TimeToLive: durationpb.New(time.Hour)}},
		{Name: "events/subscriptions/audit", Kind: subscription, Settings: &api.Settings{MaxDeliveries: new(uint32(3))}},
		{
			Name: "events/subscriptions/europe", Kind: subscription, Settings: &api.Settings{MaxDeliveries: new(uint32(3)), ForwardTo: new("orders")},
			Rules: []*api.Rule{
				{Name: "new-orders", Filter: &api.Rule_Correlation{Correlation: &api.CorrelationFilter{
					Subject: new("order.new"), Properties: map[string]*api.Value{"city": api.ValueOf("Zürich"), "tier": api.ValueOf(2)},
				}}},
				{Name: "large", Filter: &api.Rule_Sql{Sql: "total > 100"}, Action: "SET review = TRUE"},
			},
		},
	}
	plain := exampleConfig(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	require.NoError(t, err)
	for _, text := range []string{
		plain, utf16,
		"\ufeff" + strings.NewReplacer("\n", "\r\n", "  ", "\t").Replace(plain),
		"// ours\n" + strings.Replace(plain, `"ForwardTo": ""`, `/* off: */ "ForwardTo": "", // "x"`, 1) + "// end",
		strings.NewReplacer(`"Name"`, `"name"`, `"UserConfig"`, `"$schema": "s", "userConfig"`, `"Sql"`, `"SQL"`, "ü", `\u00fc`).Replace(plain),
		strings.NewReplacer(`: 5`, `: "5", "RequiresSession": null`, `true`, `"True"`, `"Label"`, `"To": "", "Label"`).Replace(plain),
		strings.Replace(plain, `"ForwardTo": "orders"`, `"ForwardTo": "sb://localhost/orders"`, 1),
	} {
		requireSame(t, want, text)
	}

	f, err := Parse("f", strings.NewReader(plain))
	require.NoError(t, err)
	assert.False(t, f.entities[2].ruled, "no rules means $Default")
}

func inNamespace(keys string) string {
	return `{"UserConfig": {"Namespaces": [{` + "\n" + keys + `}]}}`
}

func inEmulatorRule(properties string) string {
	return inNamespace(`"Topics": [{"Name": "t", "Subscriptions": [{"Name": "s", "Rules": [{"Name": "r", "Properties": {` + properties + `}}]}]}]`)
}

var emulatorMistakes = map[string]string{
	`{"UserConfig": {}}`:                                  "f:1: Namespaces must list exactly one namespace, and lists 0",
	`{"UserConfig": {"Namespaces": [{}, {}]}}`:            "and lists 2",
	"{\"UserConfig\": {\n\"Logging\" {}}}":                "not valid JSON: line 2, column 11",
	inNamespace(`"Name": "` + "\xfc" + `"`):               "not UTF-8",
	inNamespace(`"Queue": []`):                            `f:2: a namespace has no key "Queue"; its keys are Name, Queues, Topics`,
	inNamespace(`"Queues": {}`):                           "f:2: Queues must be a list",
	inNamespace(`"Queues": ["q"]`):                        "f:2: a queue must be an object",
	inNamespace(`"Queues": [{}]`):                         "f:2: a queue needs a name",
	inEmulatorRule(`"FilterType": "SqlFilter"`):           `f:2: a rule's FilterType is "SqlFilter", and must be Correlation or Sql`,
	inEmulatorRule(`"FilterType": "Sql"`):                 "needs a SqlFilter",
	inEmulatorRule(`"FilterType": "Correlation"`):         "needs a CorrelationFilter with at least one value",
	inEmulatorRule(`"Action": {"Expression": "SET a=1"}`): "its keys are SqlExpression",

	inNamespace(`"Queues": [{"Name": "q", "Properties": {` + "\n" + `"LockDuration": "00:01:00"}}]`): `f:3: LockDuration: "00:01:00" is not a duration above zero; write one such as PT30S`,
	inNamespace(`"Queues": [{"Name": "q", "Properties": {"MaxDeliveryCount": 0}}]`):                  "not a whole number from 1 to",
	inNamespace(`"Topics": [{"Name": "t", "Properties": {"LockDuration": "PT1M"}}]`):                 `has no key "LockDuration"; its keys are EnablePartitioning`,
}

func TestEmulatorMistakes(t *testing.T) {
	for text, want := range emulatorMistakes {
		_, err := load(text)
		assert.ErrorContains(t, err, want, text)
	}
	_, err := load(`{"UserConfig": ` + strings.Repeat("[", maxJSONBrackets))
	assert.ErrorContains(t, err, "more than 100000 objects and lists")
}
