package console

import (
	"math"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

func TestSearchIsNarrowedPagedAndStopped(t *testing.T) {
	r := start(t)
	r.Queue("orders")
	r.send("orders", orders(52)...)
	r.send("orders", &client.Message{ID: "later", ScheduledAt: r.Now().Add(time.Hour)})
	r.open("entity/messages?name=orders")
	r.Press("Next")
	r.listed("o-50", "o-51", "later")

	r.Fill("Text in the body", "1 teas")
	r.Press("Filters")
	r.Fill("SQL filter", "qty > 35")
	r.Press("Search")
	r.listed("o-41", "o-51")

	r.Press("Clear the search")
	r.See("o-49")
	r.Choose("State", "Scheduled")
	r.Press("Search")
	r.Press("later")
	r.Press("Run now")
	r.See("stops waiting")
	r.Press("Run now")
	r.See("No message matches")

	r.Go("entity/messages?name=orders&since=2001-01-01T00:00&text=51")
	r.listed("o-51")
	r.Go("entity/messages?name=orders&until=2001-01-01T00:00&text=51")
	r.See("No message matches")

	// The browser now holds each search back, as a long scan would.
	require.NoError(t, proto.FetchEnable{Patterns: []*proto.FetchRequestPattern{{URLPattern: "*/api/Find"}}}.Call(r.Page))
	r.Press("Search")
	r.Press("Stop")
	r.See("Stopped.")
}

func TestSentMessageKeepsItsTypes(t *testing.T) {
	r := start(t)
	r.Queue("orders")
	r.open("entity/send?name=orders")
	r.Fill("Body", `{"thé":12345678901234567890}`)
	r.Fill("Message id", "o-1")
	r.Press("Add a property")
	r.Fill("Name of property 1", "big")
	r.Choose("Type of property 1", "int64")
	r.Fill("Value of property 1", "9223372036854775807")
	r.MustElement("form [type=submit]").MustClick()
	r.See("Sent o-1 to fragment 0")

	stored := r.Messages("orders")
	require.Len(t, stored, 1)
	assert.Equal(t, `{"thé":12345678901234567890}`, string(stored[0].Body))
	assert.Equal(t, int64(math.MaxInt64), stored[0].Properties["big"].GetInt64())

	r.Press("Messages")
	r.Press("o-1")
	r.See("big int64 9223372036854775807", `"thé": 12345678901234567890`)
	r.Press("Delete")
	r.See("removed for good")
	r.Press("Delete")
	r.See("No messages here")
	assert.Empty(t, r.Messages("orders"))
}

func TestResendChangesOnlyWhatWasEdited(t *testing.T) {
	r := start(t)
	r.Queue("orders")
	sent := &client.Message{ID: "o-1", Body: []byte("\ufefftwo\r\nteas"), TimeToLive: time.Hour, Properties: client.Properties{"none": {}}}
	for name, text := range map[string]string{
		"string": " a ", "bool": "false", "int8": "-8", "uint64": "18446744073709551615", "float": "0.1", "double": "1e+21", "char": "🍵",
		"binary": "AP8=", "uuid": "00112233-4455-6677-8899-aabbccddeeff", "uri": "urn:tea", "timestamp": "2026-01-31T09:30:00.000000001Z",
		"duration": "1.5s", "decimal": "0x01020304",
	} {
		value, err := api.ParseValue(name, text)
		require.NoError(t, err)
		sent.Properties[name] = value
	}
	r.failOrders("Declined", sent)

	r.open("entity/messages?name=orders&list=DEAD_LETTER")
	r.Press("o-1")
	r.See("uuid 00112233-4455-6677-8899-aabbccddeeff", "because of Declined")
	r.Press("Edit and resend")
	r.Fill("Subject", "fixed")
	r.Press("Resend")
	r.See("Resent o-1.")

	assert.Empty(t, r.Messages("orders", client.DeadLetters()))
	stored := r.Messages("orders")
	require.Len(t, stored, 1)
	assert.Equal(t, "fixed", stored[0].Subject)
	assert.Equal(t, sent.Body, stored[0].Body)
	assert.Equal(t, sent.TimeToLive, stored[0].TimeToLive)
	for name, value := range sent.Properties {
		assert.Equal(t, value.String(), stored[0].Properties[name].String(), name)
	}
}

func TestRedriveMovesWhatWasConfirmedAndCanBeCanceled(t *testing.T) {
	r := start(t)
	r.Queue("orders")
	r.failOrders("Declined", orders(300)...)
	r.failOrders("OutOfStock", orders(3)...)
	r.open("entity/dead-letters?name=orders")
	r.See("because of Declined 300", "because of OutOfStock 3")

	r.MustElement("tbody tr:last-child button").MustClick()
	r.See("Redrive 3 messages")
	r.Advance(time.Second)
	r.failOrders("OutOfStock", orders(1)...)
	r.Press("Redrive 3 messages")
	r.See("3 of 3 moved", "because of OutOfStock 1")
	assert.Len(t, r.Messages("orders"), 3)

	r.Press("Redrive all")
	r.Fill("Messages a second", "1")
	r.Press("Redrive 301 messages")
	r.Press("Cancel the redrive")
	r.See("Canceled")
	assert.NotEmpty(t, r.Messages("orders", client.DeadLetters()))
}
