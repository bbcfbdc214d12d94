package rest

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
	"github.com/busd/busd/description"
)

const alwaysTrue, alwaysFalse = "1=1", "1=0"

func (c *call) listRules() error {
	e, err := c.Broker.GetEntity(subscription, c.entity)
	if err != nil {
		return err
	}
	return replyPage(c, "Rules", e.Rules, func(rule *api.Rule) (*element, error) { return c.ruleEntry(e, rule), nil })
}

func (c *call) getRule() error {
	e, err := c.Broker.GetEntity(subscription, c.entity)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(e.Rules, func(rule *api.Rule) bool { return strings.EqualFold(rule.Name, c.item) })
	if i < 0 {
		return api.ErrNotFound.Withf("the subscription has no rule %.300q", c.item)
	}
	c.reply(http.StatusOK, c.ruleEntry(e, e.Rules[i]))
	return nil
}

func (c *call) putRule() error {
	body, err := c.readEntry()
	if err != nil {
		return err
	}
	if body.name != "RuleDescription" {
		return api.ErrInvalidArgument.Withf("%.130q is not a RuleDescription", body.name)
	}
	rule, err := readRule(body)
	if err != nil {
		return err
	}
	rule.Name = cmp.Or(c.item, rule.Name)
	request, status := &api.ChangeRulesRequest{Subscription: c.entity, Add: []*api.Rule{rule}}, http.StatusCreated
	if c.isUpdate() {
		request.Remove, status = []string{rule.Name}, http.StatusOK
	}
	e, err := c.Broker.ChangeRules(request)
	if err == nil {
		c.reply(status, c.ruleEntry(e, rule))
	}
	return err
}

func (c *call) deleteRule() error {
	_, err := c.Broker.ChangeRules(&api.ChangeRulesRequest{Subscription: c.entity, Remove: []string{c.item}})
	return err
}

func readRule(e *element) (_ *api.Rule, err error) {
	rule := &api.Rule{Name: cmp.Or(strings.TrimSpace(e.child("Name").value()), api.DefaultRule)}
	filter, action := e.child("Filter"), e.child("Action")
	if filter != nil {
		if err := readFilter(rule, filter); err != nil {
			return nil, err
		}
	}
	if action != nil && action.schemaType() != "EmptyRuleAction" {
		if action.schemaType() != "SqlRuleAction" {
			return nil, api.ErrInvalidArgument.Withf("the action's type is %.130q, and must be SqlRuleAction or EmptyRuleAction", action.schemaType())
		}
		rule.Action = action.child("SqlExpression").value()
	}
	rule.Parameters, err = readValues("@", filter.child("Parameters"), action.child("Parameters"))
	return rule, err
}

func readFilter(rule *api.Rule, filter *element) (err error) {
	switch kind := filter.schemaType(); kind {
	case "TrueFilter":
	case "FalseFilter":
		rule.Filter = &api.Rule_Sql{Sql: alwaysFalse}
	case "SqlFilter":
		rule.Filter = &api.Rule_Sql{Sql: filter.child("SqlExpression").value()}
	case "CorrelationFilter":
		correlation := &api.CorrelationFilter{}
		for _, field := range description.CorrelationFields(correlation) {
			if text := filter.child(field.Name).value(); text != "" {
				*field.Value = &text
			}
		}
		correlation.Properties, err = readValues("", filter.child("Properties"))
		rule.Filter = &api.Rule_Correlation{Correlation: correlation}
	default:
		err = api.ErrInvalidArgument.Withf("the filter's type is %.130q, and must be SqlFilter, CorrelationFilter, TrueFilter or FalseFilter", kind)
	}
	return err
}

// readValues joins lists of values, whose names lose a prefix.
func readValues(prefix string, lists ...*element) (map[string]*api.Value, error) {
	values := map[string]*api.Value{}
	for _, list := range lists {
		for _, pair := range list.all() {
			name := strings.TrimPrefix(pair.child("Key").value(), prefix)
			value, err := readValue(pair.child("Value"))
			if err != nil {
				return nil, api.ErrInvalidArgument.Withf("%s%.130s: %v", prefix, name, err)
			}
			if other, repeated := values[name]; repeated && !proto.Equal(value, other) {
				return nil, api.ErrInvalidArgument.Withf("%s%.130s has two values in the rule; rename one", prefix, name)
			}
			values[name] = value
		}
	}
	return values, nil
}

func (c *call) ruleEntry(e *api.Entity, rule *api.Rule) *element {
	path, _ := pathOf(e.Name)
	changed := e.UpdatedAt.AsTime() // a rule has no time of its own
	return c.entry(path+"/Rules/"+rule.Name, rule.Name, changed, writeRule(rule).add(leaf("CreatedAt", formatTime(changed)), leaf("Name", rule.Name)))
}

var parameterName = regexp.MustCompile(`@[\pL\pN_]+`)

func parametersIn(expression string) []string {
	return parameterName.FindAllString(strings.ToLower(expression), -1)
}

func writeRule(rule *api.Rule) *element {
	// Azure has a list of parameters for each expression, and a rule one for both.
	ofFilter, ofAction := map[string]*api.Value{}, map[string]*api.Value{}
	inFilter, inAction := parametersIn(rule.GetSql()), parametersIn(rule.Action)
	for name, value := range rule.Parameters {
		used := "@" + strings.ToLower(name)
		if slices.Contains(inAction, used) {
			ofAction["@"+name] = value
		}
		if slices.Contains(inFilter, used) || !slices.Contains(inAction, used) {
			ofFilter["@"+name] = value
		}
	}
	sql := func(name, kind, expression string, parameters map[string]*api.Value) *element {
		return parent(name, leaf("SqlExpression", expression), leaf("CompatibilityLevel", "20"), writeValues("Parameters", parameters)).with("i:type", kind)
	}
	filter, action := sql("Filter", "SqlFilter", rule.GetSql(), ofFilter), sql("Action", "SqlRuleAction", rule.Action, ofAction)
	switch {
	case rule.Filter == nil:
		filter = sql("Filter", "TrueFilter", alwaysTrue, nil)
	case rule.GetSql() == alwaysFalse:
		filter = sql("Filter", "FalseFilter", alwaysFalse, nil)
	case rule.GetCorrelation() != nil:
		filter = writeCorrelation(rule.GetCorrelation())
	}
	if rule.Action == "" {
		action = parent("Action").with("i:type", "EmptyRuleAction")
	}
	return parent("RuleDescription", filter, action)
}

func writeCorrelation(correlation *api.CorrelationFilter) *element {
	filter := parent("Filter").with("i:type", "CorrelationFilter")
	for _, field := range description.CorrelationFields(correlation) {
		if text := *field.Value; text != nil {
			filter.add(leaf(field.Name, *text))
		}
	}
	return filter.add(writeValues("Properties", correlation.Properties))
}

// writeValues is nil for none.
func writeValues(name string, values map[string]*api.Value) *element {
	if len(values) == 0 {
		return nil
	}
	list := parent(name)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		list.add(parent("KeyValueOfstringanyType", leaf("Key", key), writeValue(values[key])))
	}
	return list
}
