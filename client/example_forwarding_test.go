package client_test

import (
	"context"
	"fmt"

	"github.com/busd/busd/client"
)

// A subscription forwards to a queue, which forwards its dead letters to another.
func Example_forwarding() {
	ctx := context.Background()
	c, stop := start(ctx)
	defer stop()
	_, err := c.Queues().Create(ctx, "failures")
	check(err)
	_, err = c.Queues().Update(ctx, "orders", client.ForwardDeadLettersTo("failures"))
	check(err)
	_, err = c.Topics().Create(ctx, "shop")
	check(err)
	_, err = c.Subscriptions("shop").Create(ctx, "to-orders", client.ForwardTo("orders"))
	check(err)

	_, err = c.Sender("shop").Send(ctx, &client.Message{ID: "order-9"})
	check(err)
	orders, err := c.Receiver("orders").Receive(ctx, 1)
	check(err)
	fmt.Println("orders got", orders[0].ID)
	check(orders[0].DeadLetter(ctx, "OutOfStock", ""))

	failures, err := c.Receiver("failures").Receive(ctx, 1)
	check(err)
	fmt.Println("failures got", failures[0].ID, "from", failures[0].DeadLetterSource+":", failures[0].DeadLetterReason)
	// Output:
	// orders got order-9
	// failures got order-9 from orders: OutOfStock
}
