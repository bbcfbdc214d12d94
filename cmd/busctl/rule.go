package main

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type ruleCommands struct {
	Add    ruleAddCommand    `cmd:"" help:"Add a rule to a subscription."`
	List   ruleListCommand   `cmd:"" help:"List a subscription's rules."`
	Remove ruleRemoveCommand `cmd:"" help:"Remove rules from a subscription."`
	Test   ruleTestCommand   `cmd:"" help:"Say why each rule would or would not select a message."`
}

// A wholeName is a subscription's, in one argument.
type wholeName string

func (n *wholeName) UnmarshalText(text []byte) error {
	*n = wholeName(text)
	if _, _, ok := api.SplitSubscription(string(text)); !ok {
		return errors.New("rules belong to a subscription; name it as TOPIC/subscriptions/NAME")
	}
	return nil
}

type ruleOwner struct {
	Subscription wholeName `arg:"" help:"The subscription: TOPIC/subscriptions/NAME."`
}

type sqlFlags struct {
	Filter *string  `placeholder:"SQL" help:"Select the messages for which this condition is true."`
	Action string   `placeholder:"SQL" help:"Change the rule's own copy of each message, with SET and REMOVE."`
	Param  []string `sep:"none" placeholder:"NAME=VALUE" help:"The value of @NAME in the filter and the action; repeatable. NAME:TYPE=VALUE sets its type."`

	parameters client.Properties
}

func (f *sqlFlags) AfterApply() (err error) {
	names := make([]string, len(f.Param))
	for i, flag := range f.Param {
		names[i] = strings.TrimPrefix(flag, "@")
	}
	f.parameters, err = propertyFlags("--param", names)
	return err
}

func (f *sqlFlags) given() bool { return f.Filter != nil || f.Action != "" || len(f.Param) > 0 }

func (f *sqlFlags) rule(name string) *client.Rule {
	rule := &client.Rule{Name: name}
	if f.Filter != nil {
		rule = client.SQLRule(name, *f.Filter)
	}
	rule.Action, rule.Parameters = f.Action, f.parameters
	return rule
}

type correlationFlags struct {
	ID             *string  `placeholder:"ID" help:"The message's id."`
	Session        *string  `placeholder:"S" help:"Its session id."`
	CorrelationID  *string  `placeholder:"ID" help:"Its correlation id."`
	Subject        *string  `placeholder:"TEXT" help:"Its subject."`
	To             *string  `placeholder:"TEXT" help:"Whom it is for."`
	ReplyTo        *string  `placeholder:"TEXT" help:"Where replies go."`
	ReplyToSession *string  `placeholder:"S" help:"The session that replies go to."`
	ContentType    *string  `placeholder:"TYPE" help:"Its media type."`
	Prop           []string `sep:"none" placeholder:"NAME=VALUE" help:"A property, as send takes it; repeatable."`
}

type ruleAddCommand struct {
	ruleOwner
	Name    string           `arg:"" help:"The rule's name."`
	SQL     sqlFlags         `embed:""`
	Replace []string         `sep:"none" placeholder:"RULE" help:"Remove this rule in the same step, so that no message meets both or neither; repeatable."`
	Match   correlationFlags `embed:"" group:"A correlation filter, which selects a message if all that is given is equal:"`

	correlation *client.Correlation
}

func (ruleAddCommand) Help() string {
	return `A subscription gets one copy of a message that any rule without an action selects, and one more for each rule with an action that does. A rule with no filter selects every message, as $Default does until it is removed. Examples:

	busctl rule add events/subscriptions/audit large --filter 'qty > 100' --replace '$Default'
	busctl rule add events/subscriptions/audit eu --subject order.new --prop region=eu
	busctl rule add events/subscriptions/audit rush --filter 'total > @limit' --param limit=500 --action 'SET rush = TRUE'`
}

func (cmd *ruleAddCommand) AfterApply() error {
	m := cmd.Match
	if reflect.ValueOf(m).IsZero() {
		return nil
	}
	if cmd.SQL.Filter != nil {
		return errors.New("a rule has one filter: give either --filter, or the fields of a correlation filter")
	}
	properties, err := propertyFlags("--prop", m.Prop)
	cmd.correlation = &client.Correlation{
		MessageId: m.ID, SessionId: m.Session, CorrelationId: m.CorrelationID, Subject: m.Subject, To: m.To,
		ReplyTo: m.ReplyTo, ReplyToSessionId: m.ReplyToSession, ContentType: m.ContentType, Properties: properties,
	}
	return err
}

func (cmd *ruleAddCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	rule := cmd.SQL.rule(cmd.Name)
	if cmd.correlation != nil {
		rule.Filter = &api.Rule_Correlation{Correlation: cmd.correlation}
	}
	e, err := c.ChangeRules(ctx, string(cmd.Subscription), cmd.Replace, rule)
	if err != nil {
		return err
	}
	return printRules(out, e, linef("Added rule %q to %q.", cmd.Name, e.Name))
}

type ruleListCommand struct{ ruleOwner }

func (ruleListCommand) Help() string {
	return `Example:

	busctl rule list events/subscriptions/audit`
}

func (cmd *ruleListCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	e, err := c.Entities().Get(ctx, string(cmd.Subscription))
	if err != nil {
		return err
	}
	return printRules(out, e, viewRules(e.Rules).String())
}

type ruleRemoveCommand struct {
	ruleOwner
	Names []string `arg:"" name:"name" help:"The rules. All are removed, or none."`
}

func (ruleRemoveCommand) Help() string {
	return `Messages that the subscription has already stay. Example:

	busctl rule remove events/subscriptions/audit '$Default'`
}

func (cmd *ruleRemoveCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	e, err := c.ChangeRules(ctx, string(cmd.Subscription), cmd.Names)
	if err != nil {
		return err
	}
	return printRules(out, e, linef("Removed %s from %q.", plural(len(cmd.Names), "rule"), e.Name))
}

// printRules also warns of the two sets of rules that are seldom meant.
func printRules(out *output, e *client.Entity, text string) error {
	switch {
	case len(e.Rules) == 0:
		defer out.notef("%q has no rules, so it gets no messages", e.Name)
	case len(e.Rules) > 1 && slices.ContainsFunc(e.Rules, isOpenDefault):
		defer out.notef("%[1]s still selects every message; remove it with `busctl rule remove %[2]s '%[1]s'`", api.DefaultRule, e.Name)
	}
	return out.result(viewRules(e.Rules), text)
}

func isOpenDefault(rule *client.Rule) bool {
	return rule.Name == api.DefaultRule && (rule.Filter == nil || strings.ReplaceAll(rule.GetSql(), " ", "") == "1=1")
}
