package azure

import (
	"cmp"
	"time"

	"github.com/busd/busd/amqp"
	"github.com/busd/busd/api"
)

// The descriptors of a rule and its parts. The filters' have one digit fewer.
const (
	ruleType              amqp.Descriptor = 0x13700000004
	emptyActionType       amqp.Descriptor = 0x13700000005
	sqlActionType         amqp.Descriptor = 0x13700000006
	sqlFilterType         amqp.Descriptor = 0x1370000006
	trueFilterType        amqp.Descriptor = 0x1370000007
	falseFilterType       amqp.Descriptor = 0x1370000008
	correlationFilterType amqp.Descriptor = 0x1370000009

	compatibilityLevel = 20
)

type correlationField struct {
	name  string
	value **string
}

// correlationFields are in the order of a described filter.
func correlationFields(f *api.CorrelationFilter) []correlationField {
	return []correlationField{
		{"correlation-id", &f.CorrelationId}, {"message-id", &f.MessageId}, {"to", &f.To}, {"reply-to", &f.ReplyTo}, {"label", &f.Subject},
		{"session-id", &f.SessionId}, {"reply-to-session-id", &f.ReplyToSessionId}, {"content-type", &f.ContentType},
	}
}

func (c *call) addRule() (reply, error) {
	rule, description := &api.Rule{Name: c.text("rule-name")}, c.pairs.Get("rule-description")
	rule.Action = description.Get("sql-rule-action").Get("expression").Text()
	var err error
	if correlation := (arguments{pairs: description.Get("correlation-filter")}); correlation.pairs.Type() == amqp.Map {
		filter := &api.CorrelationFilter{}
		for _, field := range correlationFields(filter) {
			*field.value = correlation.optionalText(field.name)
		}
		filter.Properties, err = readProperties(correlation.pairs.Get("properties"))
		rule.Filter, err = &api.Rule_Correlation{Correlation: filter}, cmp.Or(correlation.err, err)
	} else {
		sql := description.Get("sql-filter").Get("expression")
		c.check(sql.IsText(), "rule-description", "a map with a sql-filter or a correlation-filter")
		rule.Filter = &api.Rule_Sql{Sql: sql.Text()}
	}
	return c.changeRules(&api.ChangeRulesRequest{Add: []*api.Rule{rule}}, err)
}

func (c *call) removeRule() (reply, error) {
	return c.changeRules(&api.ChangeRulesRequest{Remove: []string{c.text("rule-name")}}, nil)
}

func (c *call) changeRules(request *api.ChangeRulesRequest, refusal error) (reply, error) {
	if err := cmp.Or(c.err, refusal); err != nil {
		return reply{}, err
	}
	request.Subscription = c.entity
	_, err := c.Broker.ChangeRules(request)
	return done, err
}

func (c *call) listRules() (reply, error) {
	skip, top := c.count("skip"), c.count("top")
	subscription, err := c.Broker.GetEntity(api.Kind_KIND_SUBSCRIPTION, c.entity)
	if err = cmp.Or(c.err, err); err != nil {
		return reply{}, err
	}
	rules := subscription.Rules[min(skip, len(subscription.Rules)):]
	return result("rules", func(e *amqp.Encoder) {
		e.List(func() {
			for _, rule := range rules[:min(top, len(rules))] {
				e.Map(func() {
					e.String("rule-description")
					writeRule(e, rule, subscription.CreatedAt.AsTime())
				})
			}
		})
	})
}

func writeRule(e *amqp.Encoder, rule *api.Rule, created time.Time) {
	sql := func(kind amqp.Descriptor, expression string) {
		e.Composite(kind, func() {
			e.String(expression)
			e.Int(compatibilityLevel)
		})
	}
	e.Composite(ruleType, func() {
		switch filter := rule.GetSql(); {
		case rule.GetCorrelation() != nil:
			writeCorrelation(e, rule.GetCorrelation())
		case filter == "" || filter == "1=1":
			e.Composite(trueFilterType, func() {})
		case filter == "1=0":
			e.Composite(falseFilterType, func() {})
		default:
			sql(sqlFilterType, filter)
		}
		if rule.Action == "" {
			e.Composite(emptyActionType, func() {})
		} else {
			sql(sqlActionType, rule.Action)
		}
		e.String(rule.Name)
		e.Time(created)
	})
}

func writeCorrelation(e *amqp.Encoder, filter *api.CorrelationFilter) {
	e.Composite(correlationFilterType, func() {
		for _, field := range correlationFields(filter) {
			if *field.value == nil {
				e.Null()
			} else {
				e.String(**field.value)
			}
		}
		e.Map(func() {
			for name, value := range filter.Properties {
				e.String(name)
				writeValue(e, value)
			}
		})
	})
}
