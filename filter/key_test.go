package filter

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

var order = &api.Message{
	Id: "o-1", PartitionKey: "1001_ORD20250101001", Subject: "Größe",
	Body: []byte("\uFEFF" + `{"n":1.2345e4,"skip":{"id":[1]},"cust\u006fmer":{"id":"12345","vip":true,"gone":null},` +
		`"lines":[{"sku":"a"},{"sku":"b"}],"long":123456789012345678901234567890}`),
	Properties: map[string]*api.Value{
		"int": api.ValueOf(int32(12345)), "text": api.ValueOf("12345"), "double": api.ValueOf(12345.0), "float": api.ValueOf(float32(12345)),
		"million": api.ValueOf(1e6), "Tenant": api.ValueOf("ACME"), "empty": api.ValueOf(""), "key": api.ValueOf("own"),
		"x-tenant-1": api.ValueOf("Globex"), "large": api.ValueOf(strings.Repeat("x", 129)),
	},
}

var keyCases = map[string]string{
	"int": "12345", "text": "12345", "double": "12345", "float": "12345", "json('n')": "12345", "json('$.customer.id')": "12345",
	"number('012345')": "12345", "number('-1.50')": "-1.5", "million": "1000000", "tenant + '/' + million": "ACME/1000000",
	"key": "1001_ORD20250101001", "[key]": "own", "user.key": "own", "sys.MessageId": "o-1",
	"prefix(key, 4)": "1001", "PREFIX(sys.Label, 4)": "Größ", "prefix(int, 99)": "12345", "lower(tenant)": "acme",
	"split(key, '_', 1)": "1001", "split(key, '_', 2)": "ORD20250101001", "text(int) + int": "1234512345",
	"hash('')": "17241709254077376921", "number(prefix(key, 4)) % 10": "1", "coalesce(absent, empty, tenant, 1 / 0)": "ACME",
	"json('lines.1.sku')": "b", "json('customer.vip')": "true", "json('long')": "123456789012345678901234567890",
	"x-tenant-1": "Globex", "lower(user.x-tenant-1)": "globex", "int - 1": "12344", "number(text)-1": "12344",
	"number(text) + number(int)": "24690", "coalesce(sys.To, key) + int": "1001_ORD2025010100112345",

	"absent": "", "empty": "", "lower(absent)": "", "split(key, '_', 3)": "", "text(tenant) + absent": "", "sys.SessionId": "",
	"json('id')": "", "json('customer.gone')": "", "json('lines.2.sku')": "", "json('lines.sku')": "", "json('n.deeper')": "",
}

func TestKeyExpressions(t *testing.T) {
	for text, want := range keyCases {
		x, err := CompileKey("key", text)
		require.NoError(t, err, text)
		got, err := x.Key(order)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestKeyExpressionSaysWhyItFails(t *testing.T) {
	for _, c := range []struct{ text, body, says string }{
		{"number(tenant)", "", "number(tenant): 'ACME' is not a number"},
		{"number('0x1.8p1')", "", "not a number"},
		{"int / 0", "", "division by zero"},
		{"large", "", "129 characters, limit is 128"},
		{"sys.MessageId", "", "needs an id"},
		{"json('a')", "tea", "not JSON at byte"},
		{"json('a')", `{"b":1,`, "not JSON"},
		{"json('a')", "7", "not a JSON object"},
		{"json('a')", `{"a":[]}`, "an object or an array"},
		{"json('a')", `{"b":"` + strings.Repeat("x", MaxJSONBytes) + `","a":1}`, "limit is"},
	} {
		x, err := CompileKey("key", c.text)
		require.NoError(t, err)
		_, err = x.Key(&api.Message{Body: []byte(c.body), Properties: order.Properties})
		assert.ErrorContains(t, err, c.says, c.text)
	}
}

func TestBadKeyExpressionIsRefused(t *testing.T) {
	for text, says := range map[string]string{
		"":                        "expected a value",
		"tenant = 'a'":            "expected an operator or the end",
		"int + text":              "give one value two keys",
		"lower(json('a') + 1)":    "give one value two keys",
		"coalesce(key, 1) + 1":    "give one value two keys",
		"newid()":                 `no function "newid"`,
		"sys.SequenceNumber":      "not known until",
		"prefix(key)":             "as in prefix(key, 4)",
		"split(key, '_', 0)":      "a whole number from 1",
		`split(key, "_", 1)`:      "single quotes",
		"lower(a, b)":             `expected ")"`,
		"json('lines[0]')":        "lines.0.sku",
		strings.Repeat("a", 1025): "limit is",
	} {
		_, err := CompileKey("key", text)
		assert.ErrorContains(t, err, says, text)
	}
}

func TestKeyExpressionKnowsWhatItReads(t *testing.T) {
	for text, want := range map[string]reads{
		"prefix(key, 4)":             {key: true},
		"lower(sys.SessionId) + key": {true, "sys.SessionId", ""},
		"coalesce(key, tenant)":      {true, "tenant", "tenant"},
		"key + json('a')":            {true, "json('a')", "json('a')"},
		"lower('a')":                 {},
	} {
		x, err := CompileKey("key", text)
		require.NoError(t, err)
		assert.Equal(t, want, x.reads, text)
	}
}

func FuzzKeyExpr(f *testing.F) {
	for text := range keyCases {
		f.Add(text, order.Body)
	}
	f.Fuzz(func(t *testing.T, text string, body []byte) {
		if selector, err := CompileSelector(text, 4); err == nil {
			chosen, _ := selector.Select("17", 4)
			require.Less(t, chosen, uint32(4))
		}
		x, err := CompileKey("key", text)
		if err != nil {
			return
		}
		m := &api.Message{Id: order.Id, PartitionKey: order.PartitionKey, Properties: order.Properties, Body: body}
		before := string(body)
		if key, err := x.Key(m); err == nil {
			again, _ := x.Key(m)
			require.Equal(t, key, again)
			require.True(t, utf8.ValidString(key))
			require.LessOrEqual(t, utf8.RuneCountInString(key), api.MaxKeyChars)
		}
		require.Equal(t, before, string(body))
	})
}
