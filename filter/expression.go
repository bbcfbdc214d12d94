package filter

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/busd/busd/api"
)

// An expression gives a value. Its String is how the rule writes it.
type expression interface {
	fmt.Stringer
	eval(*env) (value, error)
}

type constant struct{ value }

func (c *constant) eval(*env) (value, error) { return c.value, nil }

func isConstant(x expression) bool {
	_, ok := x.(*constant)
	return ok
}

// A property is a system field, or else an application property.
type property struct {
	source
	field *field
	name  string
}

func (p *property) eval(e *env) (value, error) {
	if p.field != nil {
		return p.field.get(&e.Input), nil
	}
	name, v, ok := e.properties.find(p.name)
	if !ok {
		return value{kind: missing, text: name}, nil
	}
	return load(v), nil
}

// A namedProperty is property(name).
type namedProperty struct {
	source
	name expression
}

func (n *namedProperty) eval(e *env) (value, error) {
	name, err := n.name.eval(e)
	if err != nil || !name.known() {
		return name, err
	}
	if name.kind != text {
		return value{}, fmt.Errorf("a property's name is text, not %v", name)
	}
	if err := e.spend(len(name.text)); err != nil {
		return value{}, err
	}
	p := property{name: name.text}
	switch scope, rest, scoped := strings.Cut(name.text, "."); {
	case scoped && strings.EqualFold(scope, "user"):
		p.name = rest
	case scoped && strings.EqualFold(scope, "sys"):
		if p.field, err = fieldNamed(rest); err != nil {
			return value{}, err
		}
	}
	return p.eval(e)
}

// A newID is newid(). It hashes where it is called, so it does not depend on what else was evaluated.
type newID struct {
	source
	place string
}

func (n *newID) eval(e *env) (value, error) {
	id := sha256.Sum256(fmt.Appendf(nil, "%d %d %d %s %s", e.Seed, e.Sequence, e.subscription, n.place, e.rule))
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80 // version 4, variant 1
	return load(&api.Value{Kind: &api.Value_Uuid{Uuid: id[:uuidBytes]}}), nil
}

type sign struct {
	source
	minus   bool
	operand expression
}

func (s *sign) eval(e *env) (value, error) {
	v, err := s.operand.eval(e)
	switch {
	case err != nil || !v.known():
		return v, err
	case !v.numeric() && v.kind != duration:
		return value{}, fmt.Errorf("%v cannot have a sign", v)
	case s.minus:
		return negate(v)
	}
	return v, nil
}

type arithmetic struct {
	source
	op          byte
	left, right expression
}

func (x *arithmetic) eval(e *env) (value, error) {
	a, err := x.left.eval(e)
	if err != nil {
		return a, err
	}
	b, err := x.right.eval(e)
	switch {
	case err != nil || b.kind == missing && a.kind != missing:
		return b, err
	case !a.known():
		return a, nil
	case !b.known():
		return b, nil
	}
	return calculate(e, x.op, a, b)
}
