package filter

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// A function of a [KeyExpr] works on the text of its first argument, and gives null
// for null. Its other arguments are constants, so that mistakes show when it is set up.
type function func(text string) (value, error)

var functions = map[string]struct {
	usage string
	gives sort
	// bind reads the constants.
	bind func(*parser) function
}{
	"prefix": {"prefix(key, 4)", textual, bindPrefix},
	"split":  {"split(key, '_', 1)", textual, bindSplit},
	"lower":  {"lower(key)", textual, unary(func(s string) (value, error) { return textValue(strings.ToLower(s)), nil })},
	"text":   {"text(key)", textual, unary(func(s string) (value, error) { return textValue(s), nil })},
	"hash":   {"hash(key)", numerical, unary(func(s string) (value, error) { return uintValue(xxhash.Sum64String(s), false), nil })},
	"number": {"number(key)", numerical, unary(toNumber)},
}

func unary(f function) func(*parser) function { return func(*parser) function { return f } }

func (p *parser) keyCall() expression {
	name := p.advance()
	p.expect("(")
	switch {
	case name.is("json"):
		return p.jsonField(name.start)
	case name.is("coalesce"):
		choices := []expression{p.argument()}
		for p.accept(",") {
			choices = append(choices, p.argument())
		}
		p.expect(")")
		return &coalesce{p.since(name.start), choices}
	}
	f, known := functions[strings.ToLower(name.text)]
	if !known {
		p.refuse(name.start, "no function %.40q; there are coalesce, json, %s", name.text, strings.Join(slices.Sorted(maps.Keys(functions)), ", "))
	}
	c := &call{argument: p.argument(), gives: f.gives}
	p.keys.usage = f.usage
	c.apply = f.bind(p)
	p.expectArgument(p.accept(")"), `")"`)
	c.source = p.since(name.start)
	return c
}

func (p *parser) argument() expression { return p.asExpression(p.nested(p.sum)) }

func (p *parser) expectArgument(found bool, what string) {
	if !found {
		p.expected(what + ", as in " + p.keys.usage)
	}
}

func (p *parser) countArgument() uint64 {
	const what = "a whole number from 1"
	p.expectArgument(p.accept(","), "a comma and "+what)
	v, _ := p.literal()
	p.expectArgument(v.kind == integer && v.bits > 0, what)
	p.advance()
	return v.bits
}

func (p *parser) textArgument() string {
	p.expectArgument(p.token.kind == textToken && p.token.text != "", "text in single quotes")
	return p.advance().text
}

func bindPrefix(p *parser) function {
	chars := p.countArgument()
	return func(s string) (value, error) {
		left := chars
		for i := range s {
			if left == 0 {
				return textValue(s[:i]), nil
			}
			left--
		}
		return textValue(s), nil
	}
}

func bindSplit(p *parser) function {
	p.expectArgument(p.accept(","), "a comma and a separator")
	separator, wanted := p.textArgument(), p.countArgument()
	return func(s string) (value, error) {
		left := wanted
		for part := range strings.SplitSeq(s, separator) {
			if left--; left == 0 {
				return textValue(part), nil
			}
		}
		return value{kind: null}, nil
	}
}

func toNumber(s string) (value, error) {
	digits, negative := strings.CutPrefix(s, "-")
	// The library would also read such as +1.0 and 0x1.8p1.
	if v, ok := parseNumber(digits); ok && (v.kind == integer || numberPattern.FindString(digits) == digits) {
		if negative {
			return negate(v.normal())
		}
		return v.normal(), nil
	}
	return value{}, errors.New(textValue(s).String() + " is not a number, or is out of range")
}

type call struct {
	source
	argument expression
	apply    function
	gives    sort
}

func (c *call) eval(e *env) (value, error) {
	v, err := c.argument.eval(e)
	if err != nil || !v.known() {
		return v, err
	}
	text := v.keyText()
	if err = e.spend(len(text)); err == nil {
		v, err = c.apply(text)
	}
	if err != nil {
		return v, fmt.Errorf("%v: %w", c.source, err)
	}
	return v, nil
}

// A coalesce gives the first of its choices that is neither null nor empty.
type coalesce struct {
	source
	choices []expression
}

func (c *coalesce) eval(e *env) (v value, err error) {
	for _, choice := range c.choices {
		if v, err = choice.eval(e); err != nil || v.known() && (v.kind != text || v.text != "") {
			break
		}
	}
	return v, err
}
