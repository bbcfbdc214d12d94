package filter

import (
	"fmt"
	"strings"
)

// A truth is ordered so that AND is the lesser of two, and OR the greater.
type truth uint8

const (
	no truth = iota
	unknown
	yes
)

func (t truth) String() string { return [...]string{"false", "unknown", "true"}[t] }

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

func (t truth) negatedIf(negated bool) truth {
	if negated {
		return yes - t
	}
	return t
}

// An outcome is the range of truths that a condition may have. A part that
// fails could have had any, and the filter fails only if that leaves open
// whether it selects. So the order of terms does not matter, and the index can
// skip a rule with an equality that is not true without hiding a failure.
type outcome struct {
	least, most truth
	failure     error  // what left the range open
	why         string // only if an explanation is asked for
}

func certain(t truth) outcome { return outcome{least: t, most: t} }

func failedAt(s source, err error) outcome {
	return outcome{least: no, most: yes, failure: fmt.Errorf("%v: %w", s, err)}
}

func (o outcome) open() bool    { return o.least != o.most }
func (o outcome) selects() bool { return o.least == yes }
func (o outcome) failed() bool  { return o.open() && o.most == yes }

// truth counts an open range as unknown.
func (o outcome) truth() truth {
	if o.open() {
		return unknown
	}
	return o.least
}

type condition interface{ test(*env) outcome }

// A junction is terms joined by AND, or else by OR.
type junction struct {
	terms []condition
	or    bool
}

func join(terms []condition, or bool) condition {
	if len(terms) == 1 {
		return terms[0]
	}
	return &junction{terms, or}
}

func (j *junction) test(e *env) outcome {
	decisive := truthOf(j.or)
	all := certain(yes - decisive)
	var reasons [yes + 1][]string
	for _, term := range j.terms {
		o := term.test(e)
		switch {
		case !o.open() && o.least == decisive:
			return o
		case o.open() && (all.failure == nil || j.or && o.most > all.most || !j.or && o.least < all.least):
			all.failure = o.failure
		}
		if o.why != "" {
			reasons[o.truth()] = append(reasons[o.truth()], o.why)
		}
		if j.or {
			all.least, all.most = max(all.least, o.least), max(all.most, o.most)
		} else {
			all.least, all.most = min(all.least, o.least), min(all.most, o.most)
		}
	}
	all.why = strings.Join(reasons[all.truth()], "; ")
	return all
}

type negation struct {
	source
	operand condition
}

func (n *negation) test(e *env) outcome {
	o := n.operand.test(e)
	o.least, o.most = yes-o.most, yes-o.least
	if o.why != "" {
		o.why = fmt.Sprintf("%v is %v, since %s", n.source, o.truth(), o.why)
	}
	return o
}

type comparison struct {
	source
	op          relation
	left, right expression
}

func (c *comparison) test(e *env) outcome {
	a, err := c.left.eval(e)
	if err != nil {
		return failedAt(c.source, err)
	}
	b, err := c.right.eval(e)
	if err != nil {
		return failedAt(c.source, err)
	}
	t := unknown
	if a.known() && b.known() {
		r := relate(a, b)
		if c.op != equal && c.op != unequal && (r == incomparable || a.kind == boolean || a.kind == binary) {
			return failedAt(c.source, fmt.Errorf("cannot order %v and %v", a, b))
		}
		t = truthOf(c.op&r != 0)
	}
	if e.explain {
		return explained(c.source, t, fact{c.left, a}, fact{c.right, b})
	}
	return certain(t)
}

// A presence is IS NULL, or else EXISTS.
type presence struct {
	source
	operand           expression
	nullTest, negated bool
}

func (p *presence) test(e *env) outcome {
	v, err := p.operand.eval(e)
	if err != nil {
		return failedAt(p.source, err)
	}
	t := truthOf(v.kind != missing)
	if p.nullTest {
		t = truthOf(!v.known()).negatedIf(p.negated)
	}
	if e.explain {
		return explained(p.source, t, fact{p.operand, v})
	}
	return certain(t)
}

// A membership is IN.
type membership struct {
	source
	operand expression
	list    []expression
	negated bool
}

func (m *membership) test(e *env) outcome {
	v, err := m.operand.eval(e)
	if err != nil {
		return failedAt(m.source, err)
	}
	t, decider := unknown, fact{}
	if v.known() {
		if t, decider, err = m.search(e, v); err != nil {
			return failedAt(m.source, err)
		}
	}
	if t = t.negatedIf(m.negated); e.explain {
		return explained(m.source, t, fact{m.operand, v}, decider)
	}
	return certain(t)
}

// search looks for v in the list. It also gives the item that made the answer true or unknown.
func (m *membership) search(e *env, v value) (t truth, decider fact, failure error) {
	for _, x := range m.list {
		switch item, err := x.eval(e); {
		case err != nil:
			failure = err
		case !item.known():
			t, decider = unknown, fact{x, item}
		case relate(v, item) == equal:
			return yes, fact{x, item}, nil
		}
	}
	return t, decider, failure
}
