package console

import (
	"fmt"
	"testing"

	"github.com/go-rod/rod/lib/input"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
	"github.com/busd/busd/server"
)

func TestOverviewLeadsToEntitiesAndTheirFaults(t *testing.T) {
	r := start(t, func(c *server.Config) { c.Stores = 2 })
	r.open("")
	r.See("No queues or topics yet", "All is well")

	r.Press("Entities")
	r.Press("New entity")
	r.Fill("Name", "orders")
	r.Fill("Fragments", "2")
	r.Press("Create")
	r.See("Created orders.", "Fragments 2", "Max deliveries 10")

	r.failOrders("Declined", orders(1)...)
	r.send("orders", orders(7)...)
	for n := range 50 {
		r.Queue(fmt.Sprintf("idle-%02d", n))
	}
	r.Press("Overview")
	r.See("51 entities on 2 stores", "Backlog 7", "orders 1 dead letter")
	r.Until(`() => document.querySelectorAll('.chart .trace').length >= 5`)

	r.Press("Entities")
	r.See("1–50 of 51")
	r.Press("Next")
	r.listed("orders")
	r.Fill("Search by name", "LE-07")
	r.listed("idle-07")

	_, err := r.SetStoreEnabled(t.Context(), 1, false)
	require.NoError(t, err)
	r.Press("Cluster")
	r.See("Stores 1 of 2", "Disabled", "gRPC")
	r.Go("entity?name=orders")
	r.See("1 fragment down")
	r.Go("entity?name=absent")
	r.See("No such entity")
}

func TestSessionIsReleasedAndItsHandoverShown(t *testing.T) {
	r := start(t)
	r.Queue("carts", client.Sessions(), client.Fragments(2))
	for n := range 16 { // so that some must move
		r.send("carts", &client.Message{SessionID: fmt.Sprint("cart-", n)})
	}
	session, err := r.AcceptSession(t.Context(), "carts", "cart-1", client.Holder("worker-7"))
	require.NoError(t, err)
	require.NoError(t, session.SetState(t.Context(), []byte("step two")))

	r.open("entity/locks?name=carts")
	r.See("Held sessions", "cart-1 worker-7")
	r.Press("Sessions")
	r.Press("8 B")
	r.See("step two")
	r.Press("Close")
	r.See("Sessions Those with")
	r.Press("Release")
	r.See("is taken from worker-7")
	r.Press("Release")
	r.See("Released cart-1.", "cart-1 Free")
	_, err = r.AcceptSession(t.Context(), "carts", "cart-1")
	require.NoError(t, err)

	_, err = r.Queues().Resize(t.Context(), "carts", 8)
	require.NoError(t, err)
	r.Press("Summary")
	r.See("Handover under way", "Old fragment")
}

func TestRulesAreChangedAndTested(t *testing.T) {
	r := start(t)
	r.Topic("events")
	subscription := r.Subscription("events", "large")
	r.open("entity/subscriptions?name=events")
	r.Press(subscription)
	r.See("Of the topic")
	r.Press("Rules")
	r.Press("Remove")
	r.See("its last rule")
	r.Press("Remove")
	r.See("No rules")
	r.Press("Add a rule")
	r.Fill("Name", "many")
	r.Fill("SQL filter", "qty >")
	r.Press("Add")
	r.Until(`() => document.querySelector('dialog [role=alert]') !== null`)
	r.Fill("SQL filter", "qty > 5")
	r.Press("Add")
	r.listed("many")

	r.Press("Add a property")
	r.Fill("Name of property 1", "qty")
	r.Choose("Type of property 1", "int32")
	for qty, verdict := range map[string]string{"9": "1 of 1 rule matched", "2": "0 of 1 rule matched", "lots": `"qty" must be a whole number`} {
		r.Fill("Value of property 1", qty)
		r.Press("Test the rules")
		r.See(verdict)
	}
	assert.Empty(t, r.Messages(subscription))
}

func TestKeyboardAloneIsEnough(t *testing.T) {
	r := start(t)
	r.Queue("invoices")
	r.Queue("orders")
	r.send("orders", orders(1)...)
	r.open("")
	r.See("Top entities")
	r.Type(input.Tab)
	r.focused("Skip to content")
	assert.Equal(t, "solid", r.MustEval(`() => getComputedStyle(document.activeElement).outlineStyle`).Str())
	r.Type(input.Enter, input.Tab)
	r.focused("Busiest")

	r.Type('g', 'e')
	r.listed("invoices", "orders")
	r.Type('/', 'g', 'c') // in a field, these are text
	r.See("No entity matches")

	r.KeyActions().Press(input.ControlLeft).Type('k').MustDo()
	r.See("invoices orders")
	r.Type(input.ArrowDown)
	r.Until(`() => document.querySelector('[aria-selected=true]').textContent === 'orders'`)
	r.Type(input.Enter)
	r.See("Settings")

	r.Press("Messages")
	r.Press("o-0")
	r.focused("Close")
	r.KeyActions().Press(input.ShiftLeft).Type(input.Tab).MustDo()
	r.focused("0 teas.")
	r.Type(input.Tab)
	r.focused("Close")
	r.Type(input.Escape)
	r.focused("o-0")

	background := func() string { return r.MustEval(`() => getComputedStyle(document.body).backgroundColor`).Str() }
	before := background()
	r.Press("Switch between light and dark")
	assert.NotEqual(t, before, background())
}
