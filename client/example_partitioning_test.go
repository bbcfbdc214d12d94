package client_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/busd/busd/client"
)

// One city's orders stay together, whichever client sends them.
func Example_keyExpression() {
	ctx := context.Background()
	c, stop := start(ctx, client.Fragments(8), client.KeyExpr("prefix(key, 4)"))
	defer stop()
	for _, order := range []string{"1001_ORD20250101001", "1001_ORD20250101002", "2002_ORD20250101003"} {
		sent, err := c.Sender("orders").Send(ctx, &client.Message{PartitionKey: order})
		check(err)
		fmt.Println(order, "went to fragment", sent.Fragment())
	}
	// Output:
	// 1001_ORD20250101001 went to fragment 0
	// 1001_ORD20250101002 went to fragment 0
	// 2002_ORD20250101003 went to fragment 3
}

// A hot tenant is spread under traffic, and each of its users' messages stay in order.
func Example_hotKey() {
	ctx := context.Background()
	c, stop := start(ctx, client.Fragments(8), client.KeyExpr("tenant"))
	defer stop()
	_, err := c.Queues().Update(ctx, "orders", client.AddHotKey(&client.HotKey{Key: "acme", Fragments: 4, By: "user"}))
	check(err)
	_, err = c.Queues().AwaitHandover(ctx, "orders", nil)
	check(err)
	for _, user := range []string{"ann", "bob", "ann"} {
		sent, err := c.Sender("orders").Send(ctx, &client.Message{
			Properties: client.Properties{"tenant": client.ValueOf("acme"), "user": client.ValueOf(user)},
		})
		check(err)
		fmt.Println(user, "went to fragment", sent.Fragment())
	}
	// Output:
	// ann went to fragment 0
	// bob went to fragment 2
	// ann went to fragment 0
}

// The sender keeps fragment 0 for urgent work.
func Example_partitioner() {
	ctx := context.Background()
	c, stop := start(ctx, client.Fragments(2), client.PartitionBy(client.SenderChooses))
	defer stop()
	sender := c.Sender("orders", client.WithPartitioner(func(m *client.Message, fragments []client.FragmentInfo) int {
		if strings.HasPrefix(m.Subject, "urgent") {
			return 0
		}
		return len(fragments) - 1
	}))
	for _, subject := range []string{"urgent refund", "newsletter"} {
		sent, err := sender.Send(ctx, &client.Message{Subject: subject})
		check(err)
		fmt.Println(subject, "went to fragment", sent.Fragment())
	}
	// Output:
	// urgent refund went to fragment 0
	// newsletter went to fragment 1
}
