package topology

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
)

// load gives a file's entities in the form that a broker lists them.
func load(text string) (entities []*api.Entity, _ error) {
	f, err := Parse("f", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	for _, e := range f.entities {
		one := &api.Entity{Name: e.name, Kind: e.kind, Settings: e.settings}
		for _, r := range e.rules {
			one.Rules = append(one.Rules, r.Rule)
		}
		entities = append(entities, one)
	}
	return entities, f.problems.err(f.path)
}

func requireSame(t *testing.T, want []*api.Entity, text string) {
	t.Helper()
	got, err := load(text)
	require.NoError(t, err, text)
	require.True(t, proto.Equal(&api.ListEntitiesResponse{Entities: want}, &api.ListEntitiesResponse{Entities: got}), "%s\nwant %v\ngot  %v", text, want, got)
}

func TestEverySettingHasAKey(t *testing.T) {
	fields := map[string]bool{}
	for _, s := range settings {
		fields[string(s.field.Name())] = true
	}
	assert.Len(t, fields, (*api.Settings)(nil).ProtoReflect().Descriptor().Fields().Len())
	for number, name := range api.Status_name {
		assert.Equal(t, squash(name), squash("status"+statuses[number]))
	}
}

func TestSpellingsMeanTheSame(t *testing.T) {
	want := []*api.Entity{{Name: "007", Kind: queue, Settings: &api.Settings{
		MaxDeliveries: new(uint32(10)), MaxSizeBytes: new(uint64(2048)), Sessions: new(true), Status: new(api.Status_STATUS_SEND_DISABLED),
	}}}
	const plain = "queues:\n- name: 007\n  max-deliveries: 10\n  max-size: 2KiB\n  sessions: true\n  status: send-disabled\n"
	for _, text := range []string{
		plain,
		"\ufeff\r\n" + strings.ReplaceAll(plain, "\n", "  \r\n\r\n"),
		"---\n" + plain + "topics:\n---\n",
		"QUEUES: [{Name: 007, MAX_DELIVERIES: 010, maxSize: 2 kib, sessions: TRUE, status: SendDisabled}]",
		`{"queues":[{"name":"007","max_deliveries":"10","max_size":2048,"sessions":true,"status":"send_disabled"}]}`,
		"queues: [{<<: [{maxDeliveries: 1, sessions: true}, {sessions: false, max-size: 2048}], name: 007, max-deliveries: 10, status: send-disabled}]",
	} {
		requireSame(t, want, text)
	}
}

func TestPinsAndHotKeysReadBackAsWritten(t *testing.T) {
	want := []*api.Entity{{Name: "q", Kind: queue, Settings: &api.Settings{
		Pins:    &api.Pins{Items: []*api.Pin{{Key: "007", Fragments: 1, Store: new(uint32(0))}, {Key: "true", Prefix: true, Fragments: 2}}},
		HotKeys: &api.HotKeys{Items: []*api.HotKey{{Key: "a: b", Fragments: 4, By: "json('a')"}, {Key: "c", Fragments: 2}}},
	}}}
	requireSame(t, want, `queues: [{name: q, pins: [{key: 007, store: 0}, {prefix: true, fragments: 2}],
  hotKeys: [{key: "a: b", fragments: 4, by: json('a')}, {key: c, fragments: 2}]}]`)
	exported, err := encode(want)
	require.NoError(t, err)
	requireSame(t, want, string(exported))
}

func inRule(rule string) string {
	return "topics: [{name: t, subscriptions: [{name: s, rules: [{name: r, " + rule + "}]}]}]"
}

var mistakes = map[string]string{
	"":                            "f: the file is empty",
	"# nothing\n":                 "f: the file is empty",
	"queues: []\n---\ntopics: []": "line 2: a second YAML document",
	"queues:\n\t- name: q":        "not valid YAML: line 2",
	"queues: &a [*a]":             "line 1: the alias *a is inside its own anchor",
	"queues: [&a {<<: *a}]":       "inside its own anchor",
	"queue: []":                   `f:1: the file has no key "queue"; its keys are queues, topics`,
	"queues: {orders: {}}":        "queues must be a list",
	"queues: [orders]":            "a queue must be a mapping",
	"queues: [{lock: 1s}]":        "a queue needs a name",
	"queues: [{name: q, max-size: 1,\n maxSize: 2}]":           `f:2: the key "maxSize" repeats that on line 1`,
	"queues: [{name: q}]\ntopics: [{name: Q}]":                 `f:2: the name "Q" is also on line 1`,
	"topics: [{name: t, lock: 1s}]":                            `a topic has no key "lock"; its keys are name, fragments, dedup-window`,
	"queues: [{name: q, lock: 30}]":                            `lock: "30" is not a duration`,
	"queues: [{name: q, lock: }]":                              `"lock" has no value`,
	"queues: [{name: q, fragments: 4294967297}]":               "is not a whole number",
	"queues: [{name: q, max-message-size: 4097MiB}]":           "more than the limit, 100MiB",
	"queues: [{name: q, max-size: '1,5MiB'}]":                  "is not a size",
	"queues: [{name: q, max-size: 1.000}]":                     "is not a size",
	"queues: [{name: q, sessions: maybe}]":                     "is not true or false",
	"queues: [{name: q, pins: }]":                              "pins is blank",
	"queues: [{name: q, pins: [{key: a, prefix: b}]}]":         "a key or a prefix, and not both",
	"queues: [{name: q, pins: [{key: a, store: -1}]}]":         "store: \"-1\" is not a whole number",
	"queues: [{name: q, hot-keys: acme}]":                      "hot-keys must be a list",
	"queues: [{name: q, status: off}]":                         "active, disabled, send-disabled, receive-disabled",
	"queues: [{name: q, metadata: !urgent now}]":               "has the YAML tag",
	"topics: [{name: t, subscriptions: [{name: a/b}]}]":        "with no slash",
	"topics: [{name: t, subscriptions: [{name: s, rules: }]}]": "rules is blank",
	inRule("filter: "):                                         `"filter" has no value`,
	inRule("filter: a=1, correlation: {to: b}"):                "not both",
	inRule("correlation: {label: b}"):                          "its keys are correlation-id, message-id, to",
	inRule("parameters: {zip: 01234}"):                         "could be text or a number",
	inRule("parameters: {n: 9223372036854775808}"):             "does not fit the type int64",
	inRule("parameters: {n: {type: int}}"):                     "needs both keys",
	inRule("parameters: {n: {type: int, value: 1}}"):           "the types are string, bool, int8",
}

func TestMistakes(t *testing.T) {
	for text, want := range mistakes {
		_, err := load(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestFilesAreBounded(t *testing.T) {
	_, err := load(strings.Repeat("\n", MaxFileBytes+1))
	assert.ErrorContains(t, err, "larger than 16 MiB")

	var doubling strings.Builder
	doubling.WriteString("queues:\n- &a0 {name: q}\n")
	for i := range 80 {
		fmt.Fprintf(&doubling, "- &a%d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	_, err = load(doubling.String())
	assert.ErrorContains(t, err, "expands to more than 64 MiB")
}

func TestPlainValuesHaveTheirTypes(t *testing.T) {
	values := map[string]*api.Value{
		"a": {Kind: &api.Value_Int64{Int64: math.MinInt64}}, "A": {Kind: &api.Value_Double{Double: 2}}, "b": {Kind: &api.Value_Bool{Bool: true}},
		"c": {Kind: &api.Value_Text{Text: "7"}}, "d": {Kind: &api.Value_Text{Text: "no"}}, "e": {Kind: &api.Value_Text{Text: "2026-01-31"}},
		"f": {}, "g": {Kind: &api.Value_Int8{Int8: -7}},
	}
	requireSame(t, []*api.Entity{
		{Name: "t", Kind: topic, Settings: &api.Settings{}},
		{Name: "t/subscriptions/s", Kind: subscription, Settings: &api.Settings{}, Rules: []*api.Rule{{Name: "r", Parameters: values}}},
	}, inRule(`parameters: {a: -9223372036854775808, A: 2.0, b: True, c: "7", d: no, e: 2026-01-31, f: null, g: {type: int8, value: -7}}`))
}

// Whatever reads without a mistake is written so that it reads back the same.
func FuzzParse(f *testing.F) {
	example, err := os.ReadFile("../examples/topology.yaml")
	require.NoError(f, err)
	f.Add(string(example))
	f.Add(inRule(`parameters: {"<<": "\u202e\n ", a: {type: double, value: -0}, b: {type: char, value: "'"}, c: {type: binary, value: ""}}`))
	f.Add(exampleConfig(f))
	for _, texts := range []map[string]string{mistakes, emulatorMistakes} {
		for text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		entities, err := load(text)
		if err != nil {
			return
		}
		for _, e := range entities {
			if _, name, _ := api.SplitSubscription(e.Name); e.Name == "" || e.Kind == subscription && name == "" {
				return // the broker refuses it
			}
		}
		written, err := encode(entities)
		require.NoError(t, err)
		require.False(t, strings.ContainsFunc(strings.ReplaceAll(string(written), "\n", ""), unprintable))
		requireSame(t, entities, string(written))
	})
}
