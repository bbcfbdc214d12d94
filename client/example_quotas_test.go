package client_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/busd/busd/client"
)

// A queue that refuses sends can still be drained.
func Example_status() {
	ctx := context.Background()
	c, stop := start(ctx)
	defer stop()
	_, err := c.Sender("orders").Send(ctx, &client.Message{ID: "early"})
	check(err)
	_, err = c.Queues().Update(ctx, "orders", client.Status(client.StatusSendDisabled))
	check(err)

	_, err = c.Sender("orders").Send(ctx, &client.Message{ID: "late"})
	fmt.Println("refused:", errors.Is(err, client.ErrDisabled))
	messages, err := c.Receiver("orders").Receive(ctx, 1)
	check(err)
	fmt.Println("received", messages[0].ID)
	// Output:
	// refused: true
	// received early
}

// A full queue refuses sends until messages have left it.
func Example_maximumSize() {
	ctx := context.Background()
	c, stop := start(ctx, client.MaxSize(1<<20))
	defer stop()
	sender, large := c.Sender("orders"), &client.Message{Body: make([]byte, 400<<10)}
	var err error
	for err == nil {
		_, err = sender.Send(ctx, large)
	}
	fmt.Println("full:", errors.Is(err, client.ErrEntityFull))

	messages, err := c.Receiver("orders").Receive(ctx, 1)
	check(err)
	check(messages[0].Complete(ctx))
	_, err = sender.Send(ctx, large)
	fmt.Println("stored:", err == nil)
	// Output:
	// full: true
	// stored: true
}
