package filter

import (
	"encoding/hex"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
)

func fromText[M proto.Message](m M, text string) M {
	if err := prototext.Unmarshal([]byte(text), m); err != nil {
		panic(err)
	}
	return m
}

// values takes names and, in protobuf's text format, values.
func values(pairs ...string) map[string]*api.Value {
	m := map[string]*api.Value{}
	for i := 0; i < len(pairs); i += 2 {
		m[pairs[i]] = fromText(&api.Value{}, pairs[i+1])
	}
	return m
}

func sample() *Input {
	return &Input{Sequence: 42, Enqueued: time.Unix(1000, 0), Seed: 1, Message: &api.Message{
		Id: "m1", Body: []byte("body"), Subject: "order.new", CorrelationId: "c-9",
		Properties: values("qty", "int32:7", "price", "double:2.5", "zone", `text:"EU-west"`, "rush", "bool:true",
			"note", "", "code", `text:"50%_off"`, "who", `text:"O'Neil"`, "ship to", `text:"Oslo"`, "a]b", "int64:1", "pick", `text:"qty"`),
	}}
}

var parameters = values("min", "int64:5", "at", "timestamp:{seconds:999 nanos:500000000}", "half", "duration:{nanos:500000000}",
	"bytes", `binary:"ab"`, "tenth", "float:0.1", "letter", "char:233", "one", `decimal:"\x32\x80\x00\x01"`)

func sqlRule(filter, action string) *api.Rule {
	return &api.Rule{Name: "r", Filter: &api.Rule_Sql{Sql: filter}, Action: action, Parameters: parameters}
}

func compile(t testing.TB, rule *api.Rule) *Rule {
	t.Helper()
	r, err := Compile(rule)
	require.NoError(t, err)
	return r
}

func match(in *Input, rules ...*Rule) []Copy {
	x := NewIndex()
	x.Set(0, rules)
	return x.Match(in, nil)
}

// truthIn tells false from unknown by also trying the filter's negation.
func truthIn(t *testing.T, in *Input, filter string) string {
	t.Helper()
	r, err := Compile(sqlRule(filter, ""))
	if err != nil {
		require.ErrorIs(t, err, api.ErrInvalidArgument)
		return "refused"
	}
	switch copies := match(in, r); {
	case len(copies) == 1 && copies[0].Err != nil:
		require.Equal(t, FilterException, copies[0].Err.Reason)
		return "error"
	case len(copies) == 1:
		return "T"
	}
	if copies := match(in, compile(t, sqlRule("NOT ("+filter+")", ""))); len(copies) == 1 && copies[0].Err == nil {
		return "F"
	}
	return "U"
}

func checkTruths(t *testing.T, in *Input, filters map[string][]string) {
	t.Helper()
	for want, list := range filters {
		for _, filter := range list {
			assert.Equal(t, want, truthIn(t, in, filter), filter)
		}
	}
}

func TestServiceBusFilters(t *testing.T) {
	checkTruths(t, sample(), map[string][]string{
		"T": {
			`user.QTY = 7`, `qty = 7.0`, `qty / 2 = 3`, `qty / 2.0 = 3.5`, `-qty % 4 = -3`, `1 + qty * 2 = 15`,
			`qty * price >= 1.75E1`, `zone + '/1' = 'EU-west/1'`, `who = 'O''Neil'`, `[ship to] = 'Oslo' AND [a]]b] = 1`,
			`sys.label = 'order.new'`, `gone = 1 OR rush = TRUE`, `NOT (gone = 1 AND qty = 0)`, `qty = 7 OR qty = 1 AND price = 0`,
			`gone IS NULL AND note IS NULL`, `EXISTS(qty) AND NOT EXISTS(gone)`, `qty IN (1, 3 + 4)`, `zone like 'EU_west%'`,
			`code LIKE '50!%!_%' ESCAPE '!'`, `p(pick) = 7 AND property('zo' + 'ne') = zone`, `qty > @min`,
		},
		"F": {`qty <> 7`, `zone = 'eu-west'`, `"zone" = 'zone'`, `zone LIKE 'EU-west_'`, `zone LIKE 'EU!_west' ESCAPE '!'`},
		"U": {
			`Label = 'order.new'`, `gone != 1`, `NOT (gone + 1 > 0)`, `gone = 1 OR qty = 0`, `gone NOT IN ('x', 'y')`, `zone NOT LIKE gone`,
		},
		"error":   {`qty / (qty - 7) = 1`},
		"refused": {`zone LIKE 'E%' ESCAPE '!!'`, `sys.Colour = 'red'`, `qty >`},
	})
}

func TestFilters(t *testing.T) {
	checkTruths(t, sample(), map[string][]string{
		"T": {
			`TRUE`, `1=1`, `qty <> '7'`, `EXISTS(note)`, `EXISTS(p('QTY'))`, `qty IS NOT NULL`, `qty IN (NULL, 1/0, 7)`, `'B' < 'a'`,
			`1/0 = 1 OR qty = 7`, `1.0/0 > 1e308`, `0.0/0 <> 0.0/0`, `zone + qty = 'EU-west7'`, `2 - 5 - 1 = -4`, `-2 * -3 = +6`, `-7 / 2 = -3`,
			`-9223372036854775808 + 18446744073709551615 = 9223372036854775807`, `9007199254740993 > 9007199254740992`, `-3 < -2`, `-1 < 1`, `-0 = 0`,
			`sys.EnqueuedTimeUtc - @at = @half`, `@half + @at = sys.EnqueuedTime`, `@at - sys.EnqueuedTime = -@half`, `-@half < @half`,
			`sys.To IS NULL`, `sys.SequenceNumber = 42`, `p('sys.Subject') = sys.[Label]`, `@letter = 'é'`, `'é' LIKE '_'`, `@one = 1`, `@MIN = 5`,
			`newid() <> newid()`, `code LIKE code`, `(qty) = ((7))`, `.5 = 5e-1`,
		},
		"F": {`FALSE`, `1=0`, `qty = '7'`, `rush = 1`, `zone LIKE 'eu%'`, `1/0 = 1 AND qty = 0`, `@tenth = 0.1`, `@bytes = 'ab'`, `0.0/0 <= 1`},
		"U": {`note = NULL`, `note + 1 = 1`, `qty NOT IN (1, gone)`, `sys.To <> 'x'`, `1/0 = 1 AND gone = 1`, `p(gone) = 1`, `zone LIKE '%' ESCAPE gone`},
		"error": {
			`zone > 1`, `rush >= TRUE`, `qty LIKE '7'`, `zone LIKE 'E%' ESCAPE zone`, `p('sys.Colour') = 1`, `p(qty) = 1`, `qty % 0 = 1`, `-zone = 1`,
			`18446744073709551615 + 1 > 0`, `-9223372036854775808 - 1 < 0`, `4294967296 * 4294967296 > 0`, `1/0 = 1 OR gone = 1`,
			`NOT (1/0 = 1 AND gone = 1)`, `qty IN (1, 1/0)`, `@at + @at = @at`,
		},
	})
}

func TestNamesThatDifferInCase(t *testing.T) {
	in := &Input{Message: &api.Message{Properties: values("ab", "int64:1", "aB", "int64:2", "Ab", "int64:3", "ÉK", "int64:4")}}
	for range 2 { // the second time there are too many properties to search
		checkTruths(t, in, map[string][]string{"T": {"gone IS NULL AND ab = 1 AND aB = 2 AND AB = 3 AND é\u212a = 4", "AB = 3", "é\u212a = 4"}})
		for i := range maxSearched {
			in.Message.Properties[fmt.Sprint("p", i)] = &api.Value{}
		}
	}
	edited := match(in, compile(t, sqlRule("TRUE", "SET x = gone; REMOVE AB; SET y = ab; SET z = 1; SET w = Z")))[0].Edited
	assert.Contains(t, edited.Properties, "w")
	for _, name := range []string{"ab", "aB", "Ab", "x", "y"} {
		assert.NotContains(t, edited.Properties, name)
	}
}

func TestLikeAgreesWithRegexp(t *testing.T) {
	words := func(alphabet string) []string {
		all := []string{""}
		for i := 0; len([]rune(all[i])) < 4; i++ {
			for _, r := range alphabet {
				all = append(all, all[i]+string(r))
			}
		}
		return all
	}
	for _, text := range words("aé%_") {
		p, err := compilePattern([]value{textValue(text)})
		require.NoError(t, err)
		reference := regexp.MustCompile("^" + strings.NewReplacer("%", ".*", "_", ".").Replace(text) + "$")
		for _, s := range words("aé%") {
			matched, err := p.match(&env{}, s)
			require.NoError(t, err)
			require.Equal(t, reference.MatchString(s), matched, "%q LIKE %q", s, text)
		}
	}
}

func TestDecimals(t *testing.T) {
	for encoded, want := range map[string]float64{
		"32800001": 1, "b200000f": -1.5, "77f8967f": 9.999999e96, "31c0000000000001": 1, "6c7386f26fc0ffff": 9999999999999999,
		"303c00000000000000000000000004d2": 12.34, "f8000000": math.Inf(-1),
	} {
		b, err := hex.DecodeString(encoded)
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprint(want), fmt.Sprint(decimalToFloat(b)), encoded)
	}
}

func TestActions(t *testing.T) {
	for action, want := range map[string]struct {
		fields     string
		properties map[string]*api.Value
		removed    string
	}{
		`SET total = qty * price`:                  {properties: values("total", "double:17.5")},
		`SET price = 3`:                            {properties: values("price", "double:3")},
		`SET ref = sys.CorrelationId; REMOVE rush`: {properties: values("ref", `text:"c-9"`), removed: "rush"},
		`REMOVE gone`:                              {},
		`SET qty = gone + 1 SET rulename = 'x';`:   {},
		`SET QTY = qty + 1, SET n = qty * qty`:     {properties: values("qty", "int32:8", "n", "int32:64")},
		`SET qty = 2.5; SET zone = NULL`:           {properties: values("qty", "double:2.5", "zone", "")},
		`SET qty = 3000000000; SET c = @letter`:    {properties: values("qty", "int64:3000000000", "c", "char:233")},
		`SET d = -@half; SET t = @at; SET t = '1970-01-01T01:00:05+01:00'`: {
			properties: values("d", "duration:{nanos:-500000000}", "t", "timestamp:{seconds:5}"),
		},
		`SET sys.SessionId = qty; SET sys.Label = 'x'`:        {fields: `session_id:"7" subject:"x"`},
		`SET sys.PartitionKey = 'a'; SET sys.SessionId = 'b'`: {fields: `session_id:"b" partition_key:"b"`},
		`SET sys.To = 'x'; REMOVE sys.To`:                     {},
		`SET sys.TimeToLive = '00:01:30'`:                     {fields: `time_to_live:{seconds:90}`},
		`SET sys.TimeToLive = '1.00:00:01'; SET sys.ScheduledEnqueueTimeUtc = sys.ExpiresAt`: {
			fields: `time_to_live:{seconds:86401} scheduled_at:{seconds:87401}`,
		},
	} {
		expected := sample().Message
		proto.Merge(expected, fromText(&api.Message{}, want.fields))
		proto.Merge(expected, &api.Message{Properties: want.properties})
		expected.Body, expected.Properties["RuleName"] = nil, textValue("r").store()
		delete(expected.Properties, want.removed)

		in := sample()
		copies := match(in, compile(t, sqlRule("1=1", action)))
		require.Len(t, copies, 1, action)
		require.Nil(t, copies[0].Err, action)
		assert.Equal(t, prototext.Format(expected), prototext.Format(copies[0].Edited), action)

		copies[0].Edited.Properties["who"].Kind = nil
		assert.True(t, proto.Equal(sample().Message, in.Message), "%s changed its input", action)
	}
}

func TestNewID(t *testing.T) {
	x, r := NewIndex(), compile(t, sqlRule("TRUE", "SET sys.MessageId = newid()"))
	x.Set(1, []*Rule{r})
	x.Set(2, []*Rule{r})
	ids := map[string]int{}
	for _, seed := range []uint64{1, 2, 1, 2} {
		for _, c := range x.Match(&Input{Message: sample().Message, Seed: seed}, nil) {
			ids[c.Edited.Id]++
		}
	}
	assert.Len(t, ids, 4)
	for id, times := range ids {
		assert.Regexp(t, `^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`, id)
		assert.Equal(t, 2, times)
	}
}

func TestFailures(t *testing.T) {
	in := sample()
	in.Message.Properties["long"] = textValue(strings.Repeat("a", 40_000)).store()
	for _, c := range []struct{ filter, action, want string }{
		{`qty / 0 = 1`, ``, `rule "r": qty / 0 = 1: division by zero`},
		{`(1/0 = 1 AND gone = 1) OR zone > 1`, ``, `zone > 1: cannot order 'EU-west' and 1`},
		{`long + long = ''`, ``, `the joined text is 78 KiB, limit is 64 KiB`},
		{`long LIKE '%` + strings.Repeat("a", 1000) + `b'`, ``, `more than 1048576 steps`},
		{`long` + strings.Repeat(" + 'a'", 100) + ` = ''`, ``, `more than 1048576 steps`},
		{`TRUE`, `SET x = 1 / 0`, `SET x = 1 / 0: division by zero`},
		{`TRUE`, `SET x = long`, `fields and properties is 78 KiB, limit is 64 KiB`},
		{`TRUE`, `SET sys.MessageId = ''`, `without an id`},
		{`TRUE`, `REMOVE sys.MessageId`, `without an id`},
		{`TRUE`, `SET sys.MessageId = long`, `40000 characters, limit is 128`},
		{`TRUE`, `SET sys.SessionId = '` + strings.Repeat("é", 129) + `'`, `129 characters, limit is 128`},
		{`TRUE`, `SET sys.SessionId = 'a'; SET sys.PartitionKey = 'b'`, `differ`},
		{`TRUE`, `SET sys.TimeToLive = '0s'`, `must be positive`},
		{`TRUE`, `SET sys.TimeToLive = -@half`, `must be positive`},
		{`TRUE`, `SET sys.TimeToLive = 5`, `5 is not a duration`},
		{`TRUE`, `SET sys.ScheduledEnqueueTime = 'soon'`, `'soon' is not a timestamp`},
	} {
		copies := match(in, compile(t, sqlRule(c.filter, c.action)))
		require.Len(t, copies, 1)
		require.NotNil(t, copies[0].Err, c.want)
		assert.Contains(t, copies[0].Err.Description, c.want)
		assert.Equal(t, map[bool]string{true: FilterException, false: RuleActionException}[c.action == ""], copies[0].Err.Reason)
	}
	assert.Equal(t, "F", truthIn(t, in, `long LIKE '`+strings.Repeat("%a", 500)+`%b'`))
}

func correlationRule(text string) *api.Rule { return fromText(&api.Rule{}, "correlation:{"+text+"}") }

func TestRefusals(t *testing.T) {
	for want, rule := range map[string]*api.Rule{
		`filter, column 6: expected a value, found the end`:          sqlRule(`qty >`, ``),
		`filter, column 1: expected a value, found the end`:          sqlRule(``, ``),
		`line 2, column 7: this ' has no closing '`:                  sqlRule("a = 1 OR\n  é = 'x", ``),
		`column 5: expected a comparison`:                            sqlRule(`rush`, ``),
		`column 7: expected AND, OR or the end, found "b"`:           sqlRule(`a = 1 b`, ``),
		`column 1: expected a value, found a condition`:              sqlRule(`(a = 1) + 1 = 2`, ``),
		`column 3: unexpected character '\x1b'`:                      sqlRule("a \x1b", ``),
		`column 5: the rule has no parameter "max"`:                  sqlRule(`a = @max`, ``),
		`column 5: "1x" is not a number`:                             sqlRule(`a = 1x`, ``),
		`column 5: number 1e999 is out of range`:                     sqlRule(`a = 1e999`, ``),
		`column 1: no function "len"`:                                sqlRule(`len(a) = 1`, ``),
		`column 1: no scope "a"`:                                     sqlRule(`a.b = 1`, ``),
		`column 8: the pattern ends with its escape`:                 sqlRule(`a LIKE 'x!' ESCAPE '!'`, ``),
		`filter is not valid UTF-8`:                                  sqlRule("a = '\xff'", ``),
		`action, column 9: no system property "Colour"; there are M`: sqlRule(`1=1`, `SET x = sys.Colour`),
		`action, column 5: sys.SequenceNumber is read-only`:          sqlRule(`1=1`, `SET sys.SequenceNumber = 1`),
		`action, column 1: expected SET or REMOVE`:                   sqlRule(`1=1`, `x = 1`),
		`correlation filter is empty`:                                correlationRule(``),
		`parameter "n" does not fit its type`:                        {Parameters: values("n", "int8:200")},
	} {
		_, err := Compile(rule)
		assert.ErrorIs(t, err, api.ErrInvalidArgument)
		assert.ErrorContains(t, err, want)
	}
}

func TestLimits(t *testing.T) {
	repeat := strings.Repeat
	for _, c := range []struct {
		limit int
		rule  func(n int) *api.Rule
	}{
		{MaxTextBytes, func(n int) *api.Rule { return sqlRule("1=1"+repeat(" ", n-3), "") }},
		{MaxTextBytes, func(n int) *api.Rule { return sqlRule("1=1", "REMOVE "+repeat("a", n-7)) }},
		{MaxNesting, func(n int) *api.Rule { return sqlRule(repeat("(", n)+"1=1"+repeat(")", n), "") }},
		{MaxNesting, func(n int) *api.Rule { return sqlRule(repeat("p(", n)+"a"+repeat(")", n)+"=1", "") }},
		{MaxNesting, func(n int) *api.Rule { return sqlRule(repeat("NOT ", n)+"1=1", "") }},
		{MaxNesting, func(n int) *api.Rule { return sqlRule(repeat("-", n)+"a=1", "") }},
		{MaxStatements, func(n int) *api.Rule { return sqlRule("1=1", repeat("SET a = 1;", n)) }},
	} {
		compile(t, c.rule(c.limit))
		_, err := Compile(c.rule(c.limit + 1))
		assert.ErrorIs(t, err, api.ErrTooLarge)
		assert.ErrorContains(t, err, fmt.Sprint(c.limit))
	}
}

func TestCorrelationFilters(t *testing.T) {
	in := sample()
	proto.Merge(in.Message, fromText(&api.Message{}, `to:"t" reply_to:"r" reply_to_session_id:"s" content_type:"c"`))
	for filter, want := range map[string]int{
		`correlation_id:"c-9" message_id:"m1" subject:"order.new" to:"t" reply_to:"r" reply_to_session_id:"s" content_type:"c"`: 1,

		`correlation_id:"C-9"`:        0,
		`correlation_id:"c-9" to:"x"`: 0,
		`session_id:""`:               0,
		`to:""`:                       0,
		`properties:{key:"QTY" value:{double:7}}`: 1,
		`properties:{key:"qty" value:{text:"7"}}`: 0,
		`properties:{key:"note" value:{}}`:        1,
		`properties:{key:"gone" value:{}}`:        0,
	} {
		assert.Len(t, match(in, compile(t, correlationRule(filter))), want, filter)
	}
	assert.Len(t, match(&Input{Message: &api.Message{SessionId: new("")}}, compile(t, correlationRule(`session_id:"" to:""`))), 1)
}

func TestExplain(t *testing.T) {
	in := sample()
	in.Message.To = "\x1b[2J"
	for filter, want := range map[string]string{
		`qty > 10`:                 `qty > 10 is false: qty is 7`,
		`1/0 = 1 AND gone = 1`:     `gone = 1 is unknown: the message has no property "gone"`,
		`gone + 1 = qty`:           `gone + 1 = qty is unknown: the message has no property "gone"`,
		`qty = 7 AND price > 3`:    `price > 3 is false: price is 2.5`,
		`qty = 1 OR who LIKE 'x%'`: `qty = 1 is false: qty is 7; who LIKE 'x%' is false: who is 'O''Neil'`,
		`NOT qty IN (@min + 2)`:    `NOT qty IN (@min + 2) is false, since qty IN (@min + 2) is true: qty is 7, @min + 2 is 7`,
		`note = NULL`:              `note = NULL is unknown: note is null, nothing compares with NULL; use IS NULL`,
		`sys.To IS NULL`:           `sys.To IS NULL is false: sys.To is '\x1b[2J'`,
	} {
		assert.Equal(t, (&api.RuleVerdict{Rule: "r", Reason: want}).String(), compile(t, sqlRule(filter, "")).Explain(in).String())
	}
	verdict := compile(t, &api.Rule{Action: "SET n = 1"}).Explain(in)
	assert.True(t, verdict.Matched)
	assert.Equal(t, "the rule selects every message", verdict.Reason)
	assert.EqualValues(t, 1, verdict.Copy.Properties["n"].GetInt64())

	verdict = compile(t, sqlRule("qty / 0 = 1", "")).Explain(in)
	assert.True(t, verdict.Failed && !verdict.Matched)
	assert.Equal(t, `FilterException: rule "r": qty / 0 = 1: division by zero`, verdict.Reason)
}

func FuzzRule(f *testing.F) {
	f.Add(`qty * -price >= 1.75E1 AND NOT ([a]]b] IN (1, @min) OR "zone" IS NOT NULL)`, `SET total = qty % 2; REMOVE rush`)
	f.Add(`code LIKE '50!%_' + pick ESCAPE '!' OR EXISTS(p('sys.' + 'To'))`, `SET sys.TimeToLive = '1.02:03:04' SET id = newid()`)
	f.Add(`sys.EnqueuedTime - @at = @half`, `SET sys.TimeToLive = 'PT1S', SET sys.To = @bytes + zone`)
	f.Fuzz(func(t *testing.T, filter, action string) {
		r, err := Compile(sqlRule(filter, action))
		if err != nil {
			require.Contains(t, []string{api.ErrInvalidArgument.Code, api.ErrTooLarge.Code}, api.AsError(err).Code)
			return
		}
		in := sample()
		require.Equal(t, describe(t, oneByOne(in, 0, []*Rule{r})), describe(t, match(in, r)))
		require.True(t, proto.Equal(sample().Message, in.Message))
	})
}
