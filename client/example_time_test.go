package client_test

import (
	"context"
	"fmt"
	"time"

	"github.com/busd/busd/client"
)

// A message expires on time, with or without a receiver.
func Example_timeToLive() {
	ctx := context.Background()
	c, stop := start(ctx, client.DeadLetterOnExpiry(true))
	defer stop()
	_, err := c.Sender("orders").Send(ctx, &client.Message{ID: "quote", TimeToLive: 50 * time.Millisecond})
	check(err)

	expired, err := c.Receiver("orders", client.DeadLetters()).Receive(ctx, 1)
	check(err)
	fmt.Println(expired[0].ID, expired[0].DeadLetterReason)
	// Output: quote TTLExpiredException
}

// A scheduled message is held back until its time, and can be canceled until then.
func Example_scheduling() {
	ctx := context.Background()
	c, stop := start(ctx)
	defer stop()
	sender := c.Sender("orders")
	reminder, err := sender.Send(ctx, &client.Message{ID: "remind", ScheduledAt: time.Now().Add(time.Hour)})
	check(err)
	_, err = sender.Send(ctx, &client.Message{ID: "ship", ScheduledAt: time.Now().Add(100 * time.Millisecond)})
	check(err)

	messages, err := c.Receiver("orders").Receive(ctx, 10)
	check(err)
	for _, m := range messages {
		fmt.Println("received", m.ID)
		check(m.Complete(ctx))
	}
	check(sender.CancelScheduled(ctx, reminder.Sequence))
	queue, err := c.Queues().Get(ctx, "orders")
	check(err)
	fmt.Println("still scheduled:", queue.Counts.Scheduled)
	// Output:
	// received ship
	// still scheduled: 0
}

// A deferred message is set aside until it is asked for by its sequence number.
func Example_deferral() {
	ctx := context.Background()
	c, stop := start(ctx)
	defer stop()
	_, err := c.Sender("orders").SendBatch(ctx, []*client.Message{{ID: "payment"}, {ID: "order"}})
	check(err)
	receiver := c.Receiver("orders")

	early, err := receiver.Receive(ctx, 1)
	check(err)
	check(early[0].Defer(ctx)) // its order has not come yet

	next, err := receiver.Receive(ctx, 1)
	check(err)
	fmt.Println(next[0].ID)
	check(next[0].Complete(ctx))

	deferred, err := receiver.ReceiveDeferred(ctx, early[0].Sequence)
	check(err)
	fmt.Println(deferred[0].ID)
	check(deferred[0].Complete(ctx))
	// Output:
	// order
	// payment
}
