package filter

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/busd/busd/api"
)

// Limits on a rule.
const (
	// MaxTextBytes bounds the text of a filter, and that of an action.
	MaxTextBytes = 16 << 10
	// MaxNesting bounds how deep parentheses, calls, signs and NOT are nested.
	MaxNesting = 128
	// MaxStatements bounds the statements of an action.
	MaxStatements = 256
	// MaxSteps bounds the work of a filter or an action on one message. A step is
	// a character that LIKE tries, or a byte that + joins or property() reads.
	MaxSteps = 1 << 20
)

// The reasons of a [Failure].
const (
	FilterException     = "FilterException"
	RuleActionException = "RuleActionException"
)

// Input is a message and what the broker knows of it.
type Input struct {
	Message  *api.Message
	Sequence uint64
	Enqueued time.Time
	// Seed feeds newid().
	Seed uint64
	// Stored may be nil. For rules, its message is active and has not been delivered.
	Stored *api.Delivery
}

// A Failure says why a rule could not be applied to a message.
type Failure struct {
	// Reason is [FilterException] or [RuleActionException].
	Reason      string
	Description string
}

// A Rule is compiled. It never changes, so goroutines and indexes can share it.
type Rule struct {
	name   string
	filter condition // nil selects all
	action []statement
	reads  named
}

// Compile checks a rule, but not its name. Its error is an [*api.Error],
// [api.ErrInvalidArgument] or [api.ErrTooLarge], that names the place and cause.
func Compile(rule *api.Rule) (*Rule, error) {
	if err := checkValues("parameter", rule.GetParameters()); err != nil {
		return nil, err
	}
	r := &Rule{name: strings.Clone(rule.GetName())}
	var err error
	switch f := rule.GetFilter().(type) {
	case *api.Rule_Sql:
		r.filter, err = parse("filter", f.Sql, rule.GetParameters(), func(p *parser) condition {
			filter := p.filter()
			r.reads = p.named
			return filter
		})
	case *api.Rule_Correlation:
		r.filter, err = correlate(f.Correlation, &r.reads)
	}
	if err == nil && strings.TrimSpace(rule.GetAction()) != "" {
		r.action, err = parse("action", rule.GetAction(), rule.GetParameters(), (*parser).action)
		r.reads.any = true // its copy is checked whole
	}
	if err != nil {
		return nil, err
	}
	if alwaysTrue(r.filter) {
		r.filter = nil
	}
	return r, nil
}

func checkValues(what string, values map[string]*api.Value) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if size := values[name].SizeVT(); size > api.MaxHeaderBytes {
			return api.ErrTooLarge.Withf("%s %.130q is %s", what, name, api.OverLimit(size, api.MaxHeaderBytes))
		}
		if !values[name].Valid() {
			return api.ErrInvalidArgument.Withf("the value of %s %.130q does not fit its type", what, name)
		}
	}
	return nil
}

// alwaysTrue recognises 1=1, which is how Azure's clients write "all".
func alwaysTrue(filter condition) bool {
	c, ok := filter.(*comparison)
	return ok && isConstant(c.left) && isConstant(c.right) && c.test(&env{}).selects()
}

// correlate builds the SQL condition that a correlation filter stands for.
func correlate(f *api.CorrelationFilter, reads *named) (condition, error) {
	if size := f.SizeVT(); size > api.MaxHeaderBytes {
		return nil, api.ErrTooLarge.Withf("correlation filter is %s", api.OverLimit(size, api.MaxHeaderBytes))
	} else if size == 0 {
		return nil, api.ErrInvalidArgument.Withf("correlation filter is empty; set a field or a property, or use no filter to select all")
	}
	if err := checkValues("correlation property", f.Properties); err != nil {
		return nil, err
	}
	var terms []condition
	require := func(p *property, v value) {
		if v.kind == null {
			terms = append(terms, &presence{source: p.source + " IS NULL", operand: p, nullTest: true})
			return
		}
		terms = append(terms, &comparison{source: p.source + " = " + source(v.String()), op: equal, left: p, right: &constant{v}})
	}
	for _, field := range fields {
		if field.wanted == nil || field.wanted(f) == nil {
			continue
		}
		v := textValue(strings.Clone(*field.wanted(f)))
		if v.text == "" && field != sessionID {
			v = value{kind: null}
		}
		require(&property{source: source("sys." + field.name), field: field}, v)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Properties)) {
		p := reads.property(source(strings.Clone(name)), strings.Clone(name))
		v := load(f.Properties[name].CloneVT())
		if v.kind == null {
			terms = append(terms, &presence{source: "EXISTS(" + p.source + ")", operand: p})
		}
		require(p, v)
	}
	return join(terms, false), nil
}

// apply reports whether the rule selects e's message, and the copy that its action makes.
func (r *Rule) apply(e *env) (selected outcome, edited *api.Message, failure *Failure) {
	e.rule, e.steps = r.name, 0
	selected = certain(yes)
	if r.filter != nil {
		selected = r.filter.test(e)
	}
	if selected.failed() {
		return selected, nil, r.failure(FilterException, selected.failure)
	}
	if !selected.selects() || r.action == nil {
		return selected, nil, nil
	}
	edited, err := edit(e, r.action)
	if err != nil {
		return selected, nil, r.failure(RuleActionException, err)
	}
	return selected, edited, nil
}

func (r *Rule) failure(reason string, cause error) *Failure {
	return &Failure{Reason: reason, Description: fmt.Sprintf("rule %.260q: %v", r.name, cause)}
}

// Explain says whether and why the rule matches, with the values that decided it.
// A rule whose action fails has both matched and failed.
func (r *Rule) Explain(in *Input) *api.RuleVerdict {
	e := newEnv(in)
	e.explain = true
	selected, edited, failure := r.apply(&e)
	verdict := &api.RuleVerdict{Rule: r.name, Matched: selected.selects(), Reason: selected.why, Copy: edited}
	switch {
	case failure != nil:
		verdict.Failed, verdict.Reason = true, failure.Reason+": "+failure.Description
	case r.filter == nil:
		verdict.Reason = "the rule selects every message"
	}
	verdict.Reason = printable(verdict.Reason, api.MaxReasonChars-1)
	return verdict
}
