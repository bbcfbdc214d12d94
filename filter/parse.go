package filter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/busd/busd/api"
)

// A node is a condition or an expression. After "(" the parser cannot yet tell which it reads.
type node struct {
	condition  condition
	expression expression
	start      int
}

type parser struct {
	part       string // "filter" or "action"
	text       string
	parameters properties
	token      token
	consumed   int // where the previous token ends
	depth      int
	// keys is set for a [KeyExpr].
	keys  *keyScope
	named named
}

// named has the application properties that a rule reads.
type named struct {
	hashes []uint64
	any    bool
}

func (n *named) property(as source, name string) *property {
	n.hashes = append(n.hashes, hashName(name))
	return &property{source: as, name: name}
}

// A refusal unwinds the parser as far as [parse].
type refusal struct{ err *api.Error }

func parse[T any](part, text string, parameters map[string]*api.Value, read func(*parser) T) (tree T, err error) {
	if len(text) > MaxTextBytes {
		return tree, api.ErrTooLarge.Withf("%s is %s", part, api.OverLimit(len(text), MaxTextBytes))
	}
	if !utf8.ValidString(text) {
		return tree, api.ErrInvalidArgument.Withf("%s is not valid UTF-8", part)
	}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			err = r.err
		default:
			panic(r)
		}
	}()
	p := &parser{part: part, text: strings.Clone(text), parameters: properties{values: parameters}}
	p.advance()
	return read(p), nil
}

func (p *parser) refuseAs(kind *api.Error, offset int, format string, args ...any) {
	before := p.text[:offset]
	place := fmt.Sprintf("column %d", 1+utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]))
	if strings.Contains(p.text, "\n") {
		place = fmt.Sprintf("line %d, %s", 1+strings.Count(before, "\n"), place)
	}
	panic(refusal{kind.Withf("%s, %s: %s", p.part, place, fmt.Sprintf(format, args...))})
}

func (p *parser) refuse(offset int, format string, args ...any) {
	p.refuseAs(api.ErrInvalidArgument, offset, format, args...)
}

func (p *parser) expected(what string) {
	found := "the end"
	if p.token.kind != endToken {
		found = fmt.Sprintf("%.40q", p.text[p.token.start:p.token.end])
	}
	p.refuse(p.token.start, "expected %s, found %s", what, found)
}

func (p *parser) advance() token {
	t := p.token
	p.consumed, p.token = t.end, p.scan(t.end)
	return t
}

// is reports whether t is one of some keywords or symbols.
func (t token) is(choices ...string) bool {
	return (t.kind == wordToken || t.kind == symbolToken) &&
		slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(choice, t.text) })
}

func (p *parser) accept(choices ...string) bool {
	found := p.token.is(choices...)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.expected(strconv.Quote(text))
	}
}

func (p *parser) since(start int) source { return source(p.text[start:p.consumed]) }

func (p *parser) nested(read func() node) node {
	if p.depth++; p.depth > MaxNesting {
		p.refuseAs(api.ErrTooLarge, p.token.start, "nested more than %d deep", MaxNesting)
	}
	n := read()
	p.depth--
	return n
}

func (p *parser) asCondition(n node) condition {
	if c, ok := n.expression.(*constant); ok && c.kind == boolean {
		return &comparison{source: source(c.String()), op: equal, left: c, right: &constant{boolValue(true)}}
	}
	if n.condition == nil {
		p.expected("a comparison such as =, IN, LIKE or IS NULL")
	}
	return n.condition
}

func (p *parser) asExpression(n node) expression {
	if n.expression == nil {
		p.refuse(n.start, "expected a value, found a condition")
	}
	return n.expression
}

func (p *parser) filter() condition {
	c := p.asCondition(p.or())
	if p.token.kind != endToken {
		p.expected("AND, OR or the end")
	}
	return c
}

func (p *parser) action() (statements []statement) {
	for p.token.kind != endToken {
		start := p.token.start
		if len(statements) == MaxStatements {
			p.refuseAs(api.ErrTooLarge, start, "more than %d statements", MaxStatements)
		}
		if !p.token.is("SET", "REMOVE") {
			p.expected("SET or REMOVE")
		}
		sets := p.advance().is("SET")
		target := p.token.start
		s := statement{target: p.property("a property")}
		if f := s.target.field; f != nil && f.set == nil {
			p.refuse(target, "sys.%s is read-only", f.name)
		}
		if sets {
			p.expect("=")
			s.value = p.expression()
		}
		s.source = p.since(start)
		statements = append(statements, s)
		p.accept(";", ",")
	}
	return statements
}

func (p *parser) or() node  { return p.junction("OR", p.and) }
func (p *parser) and() node { return p.junction("AND", p.not) }

func (p *parser) junction(keyword string, term func() node) node {
	first := term()
	if !p.token.is(keyword) {
		return first
	}
	terms := []condition{p.asCondition(first)}
	for p.accept(keyword) {
		terms = append(terms, p.asCondition(term()))
	}
	return node{condition: join(terms, keyword == "OR"), start: first.start}
}

func (p *parser) not() node {
	start := p.token.start
	if !p.accept("NOT") {
		return p.predicate()
	}
	operand := p.asCondition(p.nested(p.not))
	return node{condition: &negation{p.since(start), operand}, start: start}
}

func (p *parser) predicate() node {
	start := p.token.start
	if p.accept("EXISTS") {
		p.expect("(")
		at := p.token.start
		operand := p.expression()
		switch operand.(type) {
		case *property, *namedProperty:
		default:
			p.refuse(at, "EXISTS takes a property")
		}
		p.expect(")")
		return node{condition: &presence{source: p.since(start), operand: operand}, start: start}
	}
	left := p.sum()
	if _, compares := operators[p.token.text]; compares && p.token.kind == symbolToken || p.token.is("IS", "NOT", "IN", "LIKE") {
		return node{condition: p.test(start, p.asExpression(left)), start: start}
	}
	return left
}

// test reads what follows the left side of a predicate.
func (p *parser) test(start int, left expression) condition {
	if p.token.kind == symbolToken {
		op := operators[p.advance().text]
		right := p.expression()
		return &comparison{p.since(start), op, left, right}
	}
	if p.accept("IS") {
		negated := p.accept("NOT")
		p.expect("NULL")
		return &presence{source: p.since(start), operand: left, nullTest: true, negated: negated}
	}
	negated := p.accept("NOT")
	if p.accept("IN") {
		p.expect("(")
		list := []expression{p.expression()}
		for p.accept(",") {
			list = append(list, p.expression())
		}
		p.expect(")")
		return &membership{p.since(start), left, list, negated}
	}
	if !p.accept("LIKE") {
		p.expected("IN or LIKE")
	}
	at := p.token.start
	l := &like{operands: []expression{left, p.expression()}, negated: negated}
	if p.accept("ESCAPE") {
		l.operands = append(l.operands, p.expression())
	}
	l.source = p.since(start)
	if err := l.precompile(); err != nil {
		p.refuse(at, "%v", err)
	}
	return l
}

func (p *parser) expression() expression { return p.asExpression(p.sum()) }

func (p *parser) sum() node     { return p.chain(p.product, "+", "-") }
func (p *parser) product() node { return p.chain(p.signed, "*", "/", "%") }

func (p *parser) chain(operand func() node, symbols ...string) node {
	n := operand()
	for p.token.is(symbols...) {
		left, op := p.asExpression(n), p.advance().text[0]
		right := p.asExpression(operand())
		if p.keys != nil && op == '+' {
			p.checkKeySum(n.start, left, right)
		}
		n.expression = &arithmetic{p.since(n.start), op, left, right}
	}
	return n
}

func (p *parser) signed() node {
	start := p.token.start
	if !p.token.is("+", "-") {
		return p.primary()
	}
	minus := p.advance().is("-")
	operand := p.asExpression(p.nested(p.signed))
	s := &sign{p.since(start), minus, operand}
	if isConstant(operand) { // so that an equality with -1 is indexed
		v, err := s.eval(&env{})
		if err != nil {
			p.refuse(start, "%v", err)
		}
		return node{expression: &constant{v}, start: start}
	}
	return node{expression: s, start: start}
}

func (p *parser) primary() node {
	start := p.token.start
	if p.accept("(") {
		n := p.nested(p.or)
		p.expect(")")
		n.start = start
		return n
	}
	if v, ok := p.literal(); ok {
		p.advance()
		return node{expression: &constant{v}, start: start}
	}
	if p.keys != nil {
		return node{expression: p.keyOperand(), start: start}
	}
	if p.token.kind == wordToken && !p.token.is(keywords...) && p.scan(p.token.end).is("(") {
		return node{expression: p.call(), start: start}
	}
	return node{expression: p.property("a value"), start: start}
}

func (p *parser) literal() (value, bool) {
	switch t := p.token; {
	case t.kind == textToken:
		return textValue(t.text), true
	case t.is("TRUE", "FALSE"):
		return boolValue(t.is("TRUE")), true
	case t.is("NULL"):
		return value{kind: null}, true
	case t.kind == parameterToken:
		_, v, ok := p.parameters.find(t.text)
		if !ok {
			p.refuse(t.start, "the rule has no parameter %.130q", t.text)
		}
		return load(v.CloneVT()), true
	case t.kind != numberToken:
		return value{}, false
	}
	v, ok := parseNumber(p.token.text)
	if !ok {
		p.refuse(p.token.start, "number %.40s is out of range", p.token.text)
	}
	return v, true
}

func (p *parser) call() expression {
	name := p.advance()
	p.expect("(")
	switch {
	case name.is("newid"):
		p.expect(")")
		return &newID{p.since(name.start), fmt.Sprint(p.part, name.start)}
	case !name.is("property", "p"):
		p.refuse(name.start, "no function %.40q; there are newid, property and p", name.text)
	}
	argument := p.asExpression(p.nested(p.sum))
	p.expect(")")
	p.named.any = true
	return &namedProperty{p.since(name.start), argument}
}

var keywords = []string{"AND", "OR", "NOT", "IS", "NULL", "IN", "LIKE", "ESCAPE", "EXISTS", "TRUE", "FALSE"}

func (p *parser) property(what string) *property {
	if p.token.is(keywords...) {
		p.expected(what)
	}
	first := p.name(what)
	if !p.accept(".") {
		return p.named.property(p.since(first.start), first.text)
	}
	if !first.is("sys", "user") {
		p.refuse(first.start, "no scope %.40q; there are sys and user, and a name with a dot is written [a.b]", first.text)
	}
	name := p.name("a name")
	if first.is("user") {
		return p.named.property(p.since(first.start), name.text)
	}
	f, err := fieldNamed(name.text)
	if err != nil {
		p.refuse(first.start, "%v", err)
	}
	return &property{source: p.since(first.start), field: f}
}

func (p *parser) name(what string) token {
	if p.token.kind != wordToken && p.token.kind != quotedNameToken {
		p.expected(what)
	}
	return p.advance()
}
