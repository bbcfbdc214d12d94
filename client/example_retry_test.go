package client_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/busd/busd/client"
)

// With a retry delay, a message that fails waits longer each time, and the others go on.
func Example_retry() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, stop := start(ctx, client.RetryDelay(50*time.Millisecond), client.RetryBackoff(2, time.Minute, 0.1))
	defer stop()
	_, err := c.Sender("orders").Send(ctx, &client.Message{ID: "charge"})
	check(err)

	check(c.Process(ctx, "orders", func(_ context.Context, m *client.Received) error {
		if m.DeliveryCount < 3 {
			return errors.New("the bank is down")
		}
		fmt.Println(m.ID, "succeeded on delivery", m.DeliveryCount)
		cancel()
		return nil
	}, client.OnError(func(_ *client.Received, err error) { fmt.Println(err) })))
	// Output:
	// the bank is down
	// the bank is down
	// charge succeeded on delivery 3
}

// A handler can choose the delay itself. In a session, the messages behind wait too.
func ExampleReceived_RetryAfter() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, stop := start(ctx, client.Sessions())
	defer stop()
	_, err := c.Sender("orders").SendBatch(ctx, []*client.Message{{ID: "charge", SessionID: "order-9"}, {ID: "ship", SessionID: "order-9"}})
	check(err)

	check(c.ProcessSessions(ctx, "orders", func(ctx context.Context, m *client.Received) error {
		fmt.Println(m.ID, "delivery", m.DeliveryCount)
		if m.ID == "charge" && m.DeliveryCount == 1 {
			return m.RetryAfter(ctx, 100*time.Millisecond)
		}
		if m.ID == "ship" {
			cancel()
		}
		return nil
	}))
	// Output:
	// charge delivery 1
	// charge delivery 2
	// ship delivery 1
}
