package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type ruleTestCommand struct {
	Entity string `arg:"" help:"A topic, to try all its rules, or TOPIC/subscriptions/NAME."`
	Body   string `arg:"" optional:"" help:"The message's body, which rules do not read."`
	File   string `short:"f" placeholder:"FILE" help:"Try each message of a JSON Lines file; - reads standard input."`
	messageFlags

	sample *client.Message
}

func (ruleTestCommand) Help() string {
	return `Describe the message as for send. Nothing is sent, and the exit code is 0 whether or not a rule matches. With --json each message gets a line. Examples:

	busctl rule test events --subject order.new --prop qty=7
	echo '{"properties":{"qty":700}}' | busctl rule test events/subscriptions/large --file -`
}

func (cmd *ruleTestCommand) AfterApply() (err error) {
	if cmd.File != "" && cmd.Body != "" {
		return errBodyOrFile
	}
	if cmd.sample, err = cmd.message(cmd.Body, cmd.File); err == nil && len(cmd.Body) > 0 && cmd.Body[0] == '{' && !cmd.given() {
		return errors.New("rules do not read the body; give a JSON line on standard input, with --file -")
	}
	return err
}

func (cmd *ruleTestCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	if cmd.File == "" {
		return cmd.try(ctx, c, out, cmd.sample, "")
	}
	return eachMessage(cmd.File, func(line int, m *client.Message) error {
		return cmd.try(ctx, c, out, m, linef("Line %d:", line))
	})
}

type verdictView struct {
	Subscription string `json:"subscription"`
	Rule         string `json:"rule"`
	Matched      bool   `json:"matched"`
	Failed       bool   `json:"failed"`
	Reason       string `json:"reason"`
	// Copy is what the rule's action makes.
	Copy *senderFields `json:"copy,omitzero"`
}

func (cmd *ruleTestCommand) try(ctx context.Context, c *client.Client, out *output, m *client.Message, heading string) error {
	verdicts, err := c.TestRules(ctx, cmd.Entity, m)
	if err != nil {
		return err
	}
	if len(verdicts) == 0 {
		defer out.notef("%q has no rules, so nothing would get the message", cmd.Entity)
	}
	var t table
	t.add("SUBSCRIPTION", "RULE", "RESULT", "WHY")
	views := make([]verdictView, len(verdicts))
	for i, v := range verdicts {
		views[i] = verdictView{Subscription: v.Subscription, Rule: v.Rule, Matched: v.Matched, Failed: v.Failed, Reason: v.Reason}
		result, why := "no match", v.Reason
		if v.Failed {
			result = "error"
		} else if v.Matched {
			result = "match"
		}
		if v.Copy != nil {
			changed := &client.Stored{Message: client.MessageOf(v.Copy)}
			views[i].Copy, why = new(viewSenderFields(&changed.Message)), fmt.Sprintf("%s; its copy has %s", why, describeFields(changed))
		}
		_, name, _ := api.SplitSubscription(v.Subscription)
		t.add(name, v.Rule, result, why)
	}
	return out.result(struct {
		ID       string        `json:"id,omitzero"`
		Verdicts []verdictView `json:"verdicts"`
	}{m.ID, views}, heading+t.String())
}
