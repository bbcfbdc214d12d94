package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// sendAtomically sends all of a file in one transaction.
func sendAtomically(ctx context.Context, c *client.Client, entity, path string, out *output) error {
	messages, err := readTransaction(path)
	if err != nil {
		return fmt.Errorf("nothing was sent: %w", err)
	}
	var results []client.SendResult
	if len(messages) > 0 {
		results, err = c.Begin(entity).Send(messages...).Commit(ctx)
	}
	if err != nil {
		for _, m := range messages {
			_ = out.result(viewRefusal(client.SendResult{ID: m.ID, Err: err}, 0), "") // the commit's error matters more
		}
		if api.AsError(err).OutcomeUnknown {
			return fmt.Errorf("either all or none were sent: %w", err)
		}
		return fmt.Errorf("nothing was sent: %w", err)
	}
	duplicates := 0
	for _, result := range results {
		if result.Duplicate {
			duplicates++
		}
		if err := out.result(viewSent(result), ""); err != nil {
			return fmt.Errorf("all were sent, but: %w", err)
		}
	}
	if out.json {
		return nil
	}
	return out.write([]byte(summarizeSent(len(results), duplicates)))
}

// readTransaction stops at a transaction's limits, so that a large file is not read into memory.
func readTransaction(path string) (messages []*client.Message, _ error) {
	bytes := 0
	err := eachMessage(path, func(_ int, m *client.Message) error {
		if bytes += len(m.Body); bytes > api.MaxTransactionBytes {
			return fmt.Errorf("the transaction would be %s", api.OverLimit(bytes, api.MaxTransactionBytes))
		}
		if len(messages) == api.MaxTransactionItems {
			return fmt.Errorf("a transaction can have up to %d messages", api.MaxTransactionItems)
		}
		m.ID = cmp.Or(m.ID, api.NewMessageID()) // here, so that a failure can name it
		messages = append(messages, m)
		return nil
	})
	return messages, err
}
