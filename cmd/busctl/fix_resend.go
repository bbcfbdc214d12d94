package main

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/busd/busd/client"
)

type resendCommand struct {
	oneMessage
	Body       *string  `placeholder:"TEXT" help:"The new body."`
	Prop       []string `sep:"none" placeholder:"NAME=VALUE" help:"A property to set, as for send; repeatable."`
	RemoveProp []string `sep:"none" placeholder:"NAME" help:"A property to remove; repeatable."`
	File       string   `short:"f" placeholder:"FILE" help:"The whole new message, as one line that peek --json prints; - reads standard input."`
	subqueueFlags
	consentFlags
}

func (resendCommand) Help() string {
	return `The copy joins the back of that queue or subscription alone, past duplicate detection, as the message is removed. On a partitioned entity it must keep the key. Examples:

	busctl message resend orders 17 --dlq --body '{"qty":2}' --prop fixed=true
	busctl peek orders --dlq --sequence 17 --json | jq -c '.subject = "order.new"' | busctl message resend orders 17 --dlq --file - --yes`
}

func (cmd *resendCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	set, err := propertyFlags("--prop", cmd.Prop)
	if err != nil {
		return err
	}
	m, err := cmd.draft(ctx, c)
	if err != nil {
		return err
	}
	if cmd.Body != nil {
		m.Body = []byte(*cmd.Body)
	}
	for _, name := range cmd.RemoveProp {
		if _, has := m.Properties[name]; !has {
			return fmt.Errorf("the message has no property %q", name)
		}
		delete(m.Properties, name)
	}
	properties := client.Properties{}
	maps.Copy(properties, m.Properties)
	maps.Copy(properties, set)
	m.Properties = properties
	return cmd.fix(ctx, c, out, fixing{client.FixResend(m), "replace", "Replaced", cmd.subqueueFlags, cmd.consentFlags})
}

// draft is the file's message, or else the stored one.
func (cmd *resendCommand) draft(ctx context.Context, c *client.Client) (draft *client.Message, _ error) {
	if cmd.File == "" {
		looked, err := c.Fix(ctx, cmd.Entity, uint64(cmd.Sequence), client.FixDelete.Forced().DryRun(), cmd.options()...)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", cmd.describe(cmd.Entity), err)
		}
		return &looked.Before.Message, nil
	}
	err := eachMessage(cmd.File, func(_ int, m *client.Message) error {
		if draft != nil {
			return errors.New("the file must have one message only")
		}
		draft = m
		return nil
	})
	if err == nil && draft == nil {
		err = errors.New("the file has no message")
	}
	return draft, err
}
