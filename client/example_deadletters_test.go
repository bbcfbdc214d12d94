package client_test

import (
	"context"
	"fmt"

	"github.com/busd/busd/client"
)

// A message is dead-lettered by its receiver, or by the broker once it has failed too often.
func Example_deadLetters() {
	ctx := context.Background()
	c, stop := start(ctx, client.MaxDeliveries(2))
	defer stop()
	_, err := c.Sender("orders").SendBatch(ctx, []*client.Message{{ID: "garbled"}, {ID: "unlucky"}})
	check(err)

	receiver := c.Receiver("orders")
	for range 3 {
		messages, err := receiver.Receive(ctx, 1)
		check(err)
		if m := messages[0]; m.ID == "garbled" {
			check(m.DeadLetter(ctx, "BadJSON", "the body is empty"))
		} else {
			check(m.Abandon(ctx))
		}
	}

	dead, err := c.Receiver("orders", client.DeadLetters()).Fetch(ctx, 10, 0)
	check(err)
	for _, m := range dead {
		fmt.Println(m.ID, m.DeadLetterReason)
		check(m.Complete(ctx))
	}
	// Output:
	// garbled BadJSON
	// unlucky MaxDeliveryCountExceeded
}
