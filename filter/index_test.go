package filter

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
)

// oneByOne is the reference for [Index.Match]: it explains each rule in turn.
func oneByOne(in *Input, subscription uint64, rules []*Rule) []Copy {
	var plain, edited, failed []Copy
	for _, r := range rules {
		switch v := r.Explain(in); {
		case v.Failed && failed == nil:
			reason, description, _ := strings.Cut(v.Reason, ": ")
			failed = []Copy{{Subscription: subscription, Err: &Failure{reason, description}}}
		case v.Copy != nil:
			edited = append(edited, Copy{Subscription: subscription, Edited: v.Copy})
		case v.Matched && !v.Failed:
			plain = []Copy{{Subscription: subscription}}
		}
	}
	return slices.Concat(plain, edited, failed)
}

func describe(t *testing.T, copies []Copy) (lines []string) {
	for _, c := range copies {
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(c.Edited)
		require.NoError(t, err)
		lines = append(lines, fmt.Sprintf("%d %q %v", c.Subscription, encoded, c.Err))
	}
	return lines
}

func TestCopyRules(t *testing.T) {
	r3 := compile(t, &api.Rule{Name: "r3", Filter: &api.Rule_Sql{Sql: "1=1"}, Action: "SET n = 1"})
	rules := []*Rule{r3, compile(t, sqlRule("qty = 7", "")), compile(t, sqlRule("price > 1", ""))}
	copies := match(sample(), rules...)
	require.Len(t, copies, 2)
	assert.Equal(t, Copy{}, copies[0])
	assert.EqualValues(t, 1, copies[1].Edited.Properties["n"].GetInt64())
	assert.Equal(t, "r3", copies[1].Edited.Properties["RuleName"].GetText())

	failing := []*Rule{compile(t, sqlRule("1/0 = 1", "")), compile(t, sqlRule("zone > 1", ""))}
	copies = append(copies, Copy{Err: &Failure{FilterException, `rule "r": 1/0 = 1: division by zero`}})
	assert.Equal(t, describe(t, copies), describe(t, match(sample(), append(failing, rules...)...)))
	assert.Empty(t, match(sample()))
}

type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) name() string { return pick(g, "k", "K", "\u212a", "ab", "Ab", "AB", "Label") }

func (g generator) value() *api.Value {
	return fromText(&api.Value{}, pick(g, "", "int8:1", "uint64:1", "float:1", `decimal:"\x32\x80\x00\x01"`, "int32:-1", "double:-1",
		"int64:0", "double:-0.0", "double:nan", "int64:9007199254740993", "int64:9007199254740992", "double:9007199254740992",
		`text:"a"`, `char:97`, `uri:"a"`, `binary:"a"`, `text:""`, "bool:true", "timestamp:{seconds:1}", "duration:{seconds:1}"))
}

func (g generator) condition(depth int) string {
	if depth > 0 && g.IntN(3) > 0 {
		return fmt.Sprintf(pick(g, "%s AND %s", "(%s AND %s)", "(%s OR %s)", "NOT (%s AND %s)"), g.condition(depth-1), g.condition(depth-1))
	}
	return fmt.Sprintf(pick(g, "%s = %s", "%s = %s", "%[2]s = %[1]s", "%s <> %s", "%s > %s", "1 / %s = %s", "%s IN (%s, 0)",
		"%s <= %s", "%[2]s < %[1]s", "%[1]s >= %[2]s AND %[1]s < 2", "%s NOT IN (%s)", "%[1]s LIKE '%%a'", "%[1]s LIKE 'b_'", "%[1]s NOT LIKE 'b'"),
		pick(g, g.name(), g.name(), g.name(), "sys.Label", "sys.SessionId"), pick(g, "@v", "@v", "1", "-1.0", "'a'", g.name()))
}

func (g generator) rule() *api.Rule {
	r := &api.Rule{Name: fmt.Sprint(g.Uint32()), Parameters: map[string]*api.Value{"v": g.value()}, Action: pick(g, "", "", "SET ab = 1 / k")}
	switch g.IntN(8) {
	case 0:
	case 1, 2:
		r.Filter = &api.Rule_Correlation{Correlation: &api.CorrelationFilter{
			Subject: pick(g, nil, nil, new("a"), new("")), Properties: map[string]*api.Value{g.name(): g.value()},
		}}
	default:
		r.Filter = &api.Rule_Sql{Sql: g.condition(g.IntN(3))}
	}
	return r
}

func TestIndexAgreesWithEachRuleInTurn(t *testing.T) {
	for seed := range uint64(10) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		x, model := NewIndex(), map[uint64][]*Rule{}
		for range 300 {
			id := g.Uint64N(16)
			model[id] = nil
			for range g.IntN(5) {
				model[id] = append(model[id], compile(t, g.rule()))
			}
			if x.Set(id, model[id]); g.IntN(5) == 0 {
				id = g.Uint64N(16)
				x.Remove(id)
				delete(model, id)
			}
			in := &Input{Message: &api.Message{Subject: pick(g, "", "a"), SessionId: pick(g, nil, new(""), new("a")), Properties: values()}}
			for range g.IntN(7) {
				in.Message.Properties[g.name()] = g.value()
			}
			want := []Copy{{}} // what Match appends to
			for _, id := range slices.Sorted(maps.Keys(model)) {
				want = append(want, oneByOne(in, id, model[id])...)
			}
			require.Equal(t, describe(t, want), describe(t, x.Match(in, []Copy{{}})), "seed %d, message %v", seed, in.Message)
		}
		for id := range model {
			x.Remove(id)
		}
		assert.Zero(t, len(x.subscriptions)+len(x.buckets)+len(x.fields)+len(x.names)+len(x.unfiled)+len(x.read)+x.readAny)
	}
}

func TestRulesNeedOnlyThePropertiesThatTheyRead(t *testing.T) {
	g, left := generator{rand.New(rand.NewPCG(1, 0))}, 0
	for range 3000 {
		x, rule := NewIndex(), g.rule()
		if g.IntN(10) == 0 {
			rule.Filter = &api.Rule_Sql{Sql: pick(g, "p('a' + 'b') = 1", "EXISTS(user.AB)", "k IS NULL")}
		}
		x.Set(1, []*Rule{compile(t, rule)})
		in := &Input{Message: &api.Message{Properties: values()}}
		for range g.IntN(7) {
			in.Message.Properties[g.name()] = g.value()
		}
		want := describe(t, x.Match(in, nil))
		left += len(in.Message.Properties)
		maps.DeleteFunc(in.Message.Properties, func(name string, _ *api.Value) bool { return !x.Reads([]byte(name)) })
		left -= len(in.Message.Properties)
		require.Equal(t, want, describe(t, x.Match(in, nil)), rule)
	}
	assert.Greater(t, left, 1000, "properties left out")
}

// oneOf builds n subscriptions, and messages that each match one of them.
func oneOf(t testing.TB, n int, rule string) (*Index, []*Input) {
	x, inputs := NewIndex(), make([]*Input, min(n, 1000))
	for i := range n {
		x.Set(uint64(i), []*Rule{compile(t, fromText(&api.Rule{}, strings.ReplaceAll(rule, "#", fmt.Sprint(i))))})
	}
	for i := range inputs {
		id := fmt.Sprint(i * (n / len(inputs)))
		inputs[i] = &Input{Message: &api.Message{CorrelationId: id, Properties: values("tenant", "int32:"+id, "type", `text:"order"`)}}
	}
	return x, inputs
}

var indexedRules = map[string]string{
	"field":    `correlation:{correlation_id:"#"}`,
	"property": `correlation:{properties:{key:"tenant" value:{int64:#}}}`,
	"sql":      `sql:"type = 'order' AND # = tenant AND tenant >= 0"`,
}

func TestRangesPatternsAndListsAreScreened(t *testing.T) {
	for _, rule := range []string{`sql:"tenant >= # AND #.5 > tenant"`, `sql:"sys.CorrelationId LIKE '#'"`, `sql:"tenant IN (#, 9999)"`} {
		x, inputs := oneOf(t, 500, rule)
		assert.Equal(t, []Copy{{Subscription: 477}}, x.Match(inputs[477], nil), rule)
		assert.Empty(t, x.always, rule)
		assert.LessOrEqual(t, len(x.candidates), 6, rule)
	}
}

// Short texts have their parts looked up, and long ones are searched for each rule's.
func TestManyPatternsAgreeWithEachInTurn(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 0))}
	spell := func(most int, letters ...string) (word string) {
		for range g.IntN(most + 1) {
			word += pick(g, letters...)
		}
		return word
	}
	x, rules := NewIndex(), make([][]*Rule, 200)
	for id := range rules {
		rules[id] = []*Rule{compile(t, &api.Rule{Filter: &api.Rule_Sql{Sql: "k LIKE '" + spell(5, "a", "b", "é", "%", "%", "_") + "'"}})}
		x.Set(uint64(id), rules[id])
	}
	for range 200 {
		in := &Input{Message: &api.Message{Properties: map[string]*api.Value{"k": api.ValueOf(spell(pick(g, 5, 5, 80), "a", "b", "é"))}}}
		var want []Copy
		for id := range rules {
			want = append(want, oneByOne(in, uint64(id), rules[id])...)
		}
		require.Equal(t, want, x.Match(in, nil), in.Message)
	}
}

func TestEqualitiesAreIndexed(t *testing.T) {
	for name, rule := range indexedRules {
		x, inputs := oneOf(t, 500, rule)
		assert.Equal(t, []Copy{{Subscription: 77}}, x.Match(inputs[77], nil), name)
		assert.Empty(t, x.unfiled, name)
		assert.LessOrEqual(t, len(x.candidates), 2, name)
	}
}

func BenchmarkMatch(b *testing.B) {
	run := func(name string, n int, rule string) {
		b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
			x, inputs := oneOf(b, n, rule)
			var copies []Copy
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				copies = x.Match(inputs[i%len(inputs)], copies[:0])
			}
		})
	}
	for name, rule := range indexedRules {
		run(name, 2000, rule)
		run(name, 100_000, rule)
	}
	run("range", 2000, `sql:"tenant >= # AND tenant < #.5"`)
	run("like", 2000, `sql:"sys.CorrelationId LIKE '%-#-%'"`)
	run("all", 10, `sql:"1=1"`)
	run("action", 1, `action:"SET n = tenant + 1"`)
}
