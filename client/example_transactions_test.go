package client_test

import (
	"context"
	"fmt"

	"github.com/busd/busd/client"
)

// The order is completed and its invoice is sent, or neither happens.
func Example_transactions() {
	ctx := context.Background()
	c, stop := start(ctx, client.Fragments(4))
	defer stop()
	_, err := c.Queues().Create(ctx, "invoices")
	check(err)
	_, err = c.Sender("orders").Send(ctx, &client.Message{ID: "order-9"})
	check(err)

	orders, err := c.Receiver("orders").Receive(ctx, 1)
	check(err)
	_, err = c.Begin("orders").
		Complete(orders[0]).
		SendVia("invoices", &client.Message{ID: "invoice-for-" + orders[0].ID}).
		Commit(ctx)
	check(err)

	invoices, err := c.Receiver("invoices").Receive(ctx, 1)
	check(err)
	fmt.Println(invoices[0].ID)
	queue, err := c.Queues().Get(ctx, "orders")
	check(err)
	fmt.Println("orders left:", queue.Counts.Active+queue.Counts.Locked)
	// Output:
	// invoice-for-order-9
	// orders left: 0
}

// A session's state changes exactly once for each message, since they commit together.
func ExampleTransaction_SetState() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, stop := start(ctx, client.Sessions(), client.Fragments(4))
	defer stop()
	_, err := c.Sender("orders").SendBatch(ctx, []*client.Message{
		{SessionID: "cart-9", Body: []byte("tea;")},
		{SessionID: "cart-9", Body: []byte("milk;")},
		{SessionID: "cart-9", Subject: "checkout"},
	})
	check(err)

	check(c.ProcessSessions(ctx, "orders", func(ctx context.Context, m *client.Received) error {
		cart, err := m.Session().State(ctx)
		if err != nil {
			return err
		}
		if m.Subject == "checkout" {
			fmt.Printf("%s\n", cart)
			cancel()
		}
		_, err = c.Begin("orders").Complete(m).SetState(m.Session(), append(cart, m.Body...)).Commit(ctx)
		return err
	}))
	// Output: tea;milk;
}
