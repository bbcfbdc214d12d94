package main

import (
	"cmp"
	"strings"

	"github.com/busd/busd/api/valuejson"
	"github.com/busd/busd/client"
)

type rulesView []ruleView

type ruleView struct {
	Name        string                        `json:"name"`
	Filter      string                        `json:"filter,omitzero"`
	Correlation *correlationView              `json:"correlation,omitzero"`
	Action      string                        `json:"action,omitzero"`
	Parameters  map[string]valuejson.Property `json:"parameters,omitzero"`
}

type correlationView struct {
	// Fields are named as in a message's line.
	Fields     map[string]string             `json:",embed"`
	Properties map[string]valuejson.Property `json:"properties,omitzero"`

	text string
}

func viewRules(rules []*client.Rule) rulesView {
	views := make(rulesView, len(rules))
	for i, r := range rules {
		views[i] = ruleView{r.Name, r.GetSql(), viewCorrelation(r.GetCorrelation()), r.Action, valuejson.View(r.Parameters)}
	}
	return views
}

func viewCorrelation(c *client.Correlation) *correlationView {
	if c == nil {
		return nil
	}
	view := &correlationView{Fields: map[string]string{}, Properties: valuejson.View(c.Properties)}
	for _, field := range []struct {
		name  string
		value *string
	}{
		{"id", c.MessageId}, {"session", c.SessionId}, {"correlation_id", c.CorrelationId}, {"subject", c.Subject},
		{"to", c.To}, {"reply_to", c.ReplyTo}, {"reply_to_session", c.ReplyToSessionId}, {"content_type", c.ContentType},
	} {
		if field.value != nil {
			view.Fields[field.name] = *field.value
			view.text += pair(field.name, *field.value) + " "
		}
	}
	view.text = strings.TrimSpace(view.text + describeProperties(view.Properties))
	return view
}

func (rules rulesView) String() string {
	var t table
	t.add("RULE", "FILTER", "ACTION", "PARAMETERS")
	for _, r := range rules {
		filter := cmp.Or(r.Filter, "(every message)")
		if r.Correlation != nil {
			filter = "correlation: " + r.Correlation.text
		}
		t.add(r.Name, filter, cmp.Or(r.Action, "-"), cmp.Or(describeProperties(r.Parameters), "-"))
	}
	return t.String()
}
