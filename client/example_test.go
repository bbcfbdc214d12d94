package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/busd/busd/client"
	"github.com/busd/busd/server"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// start embeds a node with the queue "orders". A program that uses a running busd needs only client.New.
func start(ctx context.Context, settings ...client.Setting) (c *client.Client, stop func()) {
	dir, err := os.MkdirTemp("", "busd")
	check(err)
	node, err := server.Start(ctx, server.Config{DataDir: dir, Listen: "127.0.0.1:0"})
	check(err)
	c, err = client.New(node.Addr())
	check(err)
	_, err = c.Queues().Create(ctx, "orders", settings...)
	check(err)
	return c, func() { check(errors.Join(c.Close(), node.Close(), os.RemoveAll(dir))) }
}

// Messages with one key are processed in the order sent.
func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, stop := start(ctx, client.Fragments(4))
	defer stop()

	for _, event := range []string{"placed", "paid", "shipped"} {
		_, err := c.Sender("orders").Send(ctx, &client.Message{PartitionKey: "order-9", Body: []byte(event)})
		check(err)
	}

	check(c.Process(ctx, "orders", func(_ context.Context, m *client.Received) error {
		fmt.Printf("%s %s\n", m.PartitionKey, m.Body)
		if string(m.Body) == "shipped" {
			cancel() // Process completes this message, and returns
		}
		return nil
	}))
	// Output:
	// order-9 placed
	// order-9 paid
	// order-9 shipped
}

// Each message of a batch has its own result.
func ExampleSender_SendBatch() {
	ctx := context.Background()
	c, stop := start(ctx, client.Fragments(4))
	defer stop()

	results, err := c.Sender("orders").SendBatch(ctx, []*client.Message{
		{ID: "a", PartitionKey: "order-1"},
		{ID: "b", PartitionKey: "order-2", Body: make([]byte, 2<<20)},
		{ID: "c", PartitionKey: "order-3"},
	})
	fmt.Println("too large:", errors.Is(err, client.ErrTooLarge))
	for _, result := range results {
		fmt.Println(result.ID, "stored:", result.Err == nil)
	}
	// Output:
	// too large: true
	// a stored: true
	// b stored: false
	// c stored: true
}

// An error says whether to try again, and whether the call may have taken effect.
func ExampleError() {
	ctx := context.Background()
	c, stop := start(ctx)
	defer stop()

	_, err := c.Sender("invoices").Send(ctx, &client.Message{})
	fmt.Println(errors.Is(err, client.ErrNotFound))
	if e, ok := errors.AsType[*client.Error](err); ok {
		fmt.Println(e.Code, "retryable:", e.Retryable, "outcome unknown:", e.OutcomeUnknown)
	}
	// Output:
	// true
	// not_found retryable: false outcome unknown: false
}

// The cursor of each page leads to the next.
func ExampleClient_Peek() {
	ctx := context.Background()
	c, stop := start(ctx)
	defer stop()
	_, err := c.Sender("orders").SendBatch(ctx, []*client.Message{{ID: "a"}, {ID: "b"}, {ID: "c"}})
	check(err)

	for cursor := []byte(nil); ; {
		page, err := c.Peek(ctx, "orders", cursor, 2)
		check(err)
		if len(page.Messages) == 0 {
			break
		}
		for _, m := range page.Messages {
			fmt.Println(m.Sequence, m.ID)
		}
		cursor = page.Cursor
	}
	// Output:
	// 1 a
	// 2 b
	// 3 c
}
