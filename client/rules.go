package client

import (
	"context"

	"github.com/busd/busd/api"
)

type (
	// A Rule selects messages for a subscription. Its Action, if set, is SQL that changes its copy.
	Rule = api.Rule
	// A Correlation matches when all that it sets are equal.
	Correlation = api.CorrelationFilter
)

// SQLRule selects the messages for which a SQL condition is true.
func SQLRule(name, filter string) *Rule { return &Rule{Name: name, Filter: &api.Rule_Sql{Sql: filter}} }

// CorrelationRule selects the messages that a correlation filter matches.
func CorrelationRule(name string, filter *Correlation) *Rule {
	return &Rule{Name: name, Filter: &api.Rule_Correlation{Correlation: filter}}
}

// ChangeRules removes rules of a subscription, TOPIC/subscriptions/NAME, and then
// adds others. No message sees it half done.
func (c *Client) ChangeRules(ctx context.Context, subscription string, remove []string, add ...*Rule) (*Entity, error) {
	return invoke(ctx, c, c.admin.ChangeRules, &api.ChangeRulesRequest{Subscription: subscription, Remove: remove, Add: add}, onceOnly)
}

// TestRules says whether and why each rule of a topic or subscription would select a message. It sends nothing.
func (c *Client) TestRules(ctx context.Context, entity string, m *Message) ([]*api.RuleVerdict, error) {
	request := &api.TestRulesRequest{Entity: entity, Message: &api.Message{}}
	m.toWire(m.ID, request.Message)
	response, err := invoke(ctx, c, c.admin.TestRules, request, repeatable)
	return response.GetVerdicts(), err
}
