package client_test

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/client"
)

// Each process that runs this gets a share of the fragments.
func ExampleClient_ProcessInGroup() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, stop := start(ctx)
	defer stop()
	_, err := c.Sender("orders").Send(ctx, &client.Message{ID: "o-1", PartitionKey: "cust-9"})
	check(err)

	check(c.ProcessInGroup(ctx, "orders", func(_ context.Context, m *client.Received) error {
		fmt.Println("handled", m.ID)
		cancel()
		return nil
	},
		client.OnAssigned(func(a *client.Assignment) { fmt.Println("load the state of fragment", a.Fragment) }),
		client.OnRevoked(func(a *client.Assignment) { fmt.Println("save the state of fragment", a.Fragment) }),
	))
	// Output:
	// load the state of fragment 0
	// handled o-1
	// save the state of fragment 0
}

// Equal keys have equal fragments in both queues, so a member can join them in its own memory.
func ExampleAlongWith() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, stop := start(ctx, client.Fragments(4))
	defer stop()
	_, err := c.Queues().Create(ctx, "payments", client.Fragments(4))
	check(err)
	queues := []string{"orders", "payments"}
	for _, queue := range queues {
		_, err = c.Sender(queue).Send(ctx, &client.Message{PartitionKey: "order-17"})
		check(err)
	}

	check(c.JoinGroup(ctx, "orders", func(ctx context.Context, a *client.Assignment) error {
		var mu sync.Mutex
		halves := map[string]int{}
		match := func(_ context.Context, m *client.Received) error {
			mu.Lock()
			defer mu.Unlock()
			if halves[m.PartitionKey]++; halves[m.PartitionKey] == 2 {
				fmt.Println(m.PartitionKey, "is paid")
				cancel()
			}
			return nil
		}
		both, ctx := errgroup.WithContext(ctx)
		for _, queue := range queues {
			both.Go(func() error { return c.Process(ctx, queue, match, client.Under(a)) })
		}
		return both.Wait()
	}, client.AlongWith("payments")))
	// Output: order-17 is paid
}
