package client_test

import (
	"context"
	"fmt"
	"time"

	"github.com/busd/busd/client"
)

// Each session's messages are handled one at a time and in order, and its state outlives them.
func Example_sessions() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, stop := start(ctx, client.Sessions(), client.Fragments(4))
	defer stop()
	for _, event := range []string{"placed", "paid", "shipped"} {
		_, err := c.Sender("orders").Send(ctx, &client.Message{SessionID: "order-9", Body: []byte(event)})
		check(err)
	}

	check(c.ProcessSessions(ctx, "orders", func(ctx context.Context, m *client.Received) error {
		previous, err := m.Session().State(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("%s: %q -> %q\n", m.SessionID, previous, m.Body)
		if string(m.Body) == "shipped" {
			cancel()
		}
		return m.Session().SetState(ctx, m.Body)
	}))
	// Output:
	// order-9: "" -> "placed"
	// order-9: "placed" -> "paid"
	// order-9: "paid" -> "shipped"
}

// A session that is accepted by name gives only its own messages, and has one holder.
func ExampleClient_AcceptSession() {
	ctx := context.Background()
	c, stop := start(ctx, client.Sessions())
	defer stop()
	_, err := c.Sender("orders").SendBatch(ctx, []*client.Message{{ID: "a", SessionID: "order-1"}, {ID: "b", SessionID: "order-2"}})
	check(err)

	session, err := c.AcceptSession(ctx, "orders", "order-2", client.Holder("packer"))
	check(err)
	for page, err := range c.Sessions(ctx, "orders") {
		check(err)
		for _, s := range page.Sessions {
			if s.Holder != "" {
				fmt.Println(s.Holder, "holds", s.Id)
			}
		}
	}
	messages, err := session.Fetch(ctx, 10, time.Second)
	check(err)
	for _, m := range messages {
		fmt.Println("received", m.ID)
		check(m.Complete(ctx))
	}
	check(session.Close(ctx))
	// Output:
	// packer holds order-2
	// received b
}
