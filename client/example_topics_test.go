package client_test

import (
	"context"
	"fmt"

	"github.com/busd/busd/client"
)

// Each subscription gets its own copy of the messages that its rules select.
func Example_topics() {
	ctx := context.Background()
	c, stop := start(ctx)
	defer stop()
	_, err := c.Topics().Create(ctx, "events")
	check(err)
	subscriptions := c.Subscriptions("events")
	_, err = subscriptions.Create(ctx, "all")
	check(err)
	_, err = subscriptions.Create(ctx, "large", client.Rules(client.SQLRule("over-100", "amount > 100")))
	check(err)
	_, err = subscriptions.Create(ctx, "refunds", client.Rules(client.CorrelationRule("refund", &client.Correlation{Subject: new("refund")})))
	check(err)

	_, err = c.Sender("events").SendBatch(ctx, []*client.Message{
		{ID: "a", Subject: "sale", Properties: client.Properties{"amount": client.ValueOf(250)}},
		{ID: "b", Subject: "refund", Properties: client.Properties{"amount": client.ValueOf(40)}},
	})
	check(err)

	for _, name := range []string{"all", "large", "refunds"} {
		messages, err := c.Receiver("events/subscriptions/"+name).Fetch(ctx, 10, 0)
		check(err)
		for _, m := range messages {
			fmt.Println(name, "got", m.ID)
			check(m.Complete(ctx))
		}
	}
	// Output:
	// all got a
	// all got b
	// large got a
	// refunds got b
}

// A sample message shows what each rule would do. Nothing is sent.
func ExampleClient_TestRules() {
	ctx := context.Background()
	c, stop := start(ctx)
	defer stop()
	_, err := c.Topics().Create(ctx, "events")
	check(err)
	large := client.SQLRule("large", "amount > 100")
	large.Action = "SET priority = 'high'"
	_, err = c.Subscriptions("events").Create(ctx, "review", client.Rules(large, client.SQLRule("overseas", "country <> 'NZ'")))
	check(err)

	verdicts, err := c.TestRules(ctx, "events", &client.Message{Properties: client.Properties{"amount": client.ValueOf(250)}})
	check(err)
	for _, v := range verdicts {
		fmt.Println(v.Rule, "matched:", v.Matched)
		if v.Copy != nil {
			fmt.Println("  priority:", v.Copy.Properties["priority"].GetText())
		}
	}
	// Output:
	// large matched: true
	//   priority: high
	// overseas matched: false
}
