package filter

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/busd/busd/api"
)

// MaxKeyExprBytes bounds the text of a [KeyExpr].
const MaxKeyExprBytes = 1 << 10

// A KeyExpr is an expression that takes part in routing. It has more functions than
// a rule, and reads only what a sender sets. It is safe for concurrent use.
type KeyExpr struct {
	tree  expression
	reads reads
}

type reads struct {
	key                      bool
	beyondKey, beyondSession string
}

func (r *reads) note(what fmt.Stringer, isSessionID bool) {
	if r.beyondKey = cmp.Or(r.beyondKey, what.String()); !isSessionID {
		r.beyondSession = cmp.Or(r.beyondSession, what.String())
	}
}

// keyScope is what the parser knows while it reads a [KeyExpr].
type keyScope struct {
	// fragments is 0 except in a selector.
	fragments uint32
	reads     reads
	// usage is an example of the function whose constants are being read.
	usage string
}

// CompileKey checks an expression that gives a key. Errors call it part.
func CompileKey(part, text string) (*KeyExpr, error) { return compileKey(part, text, 0) }

// CompileSelector checks an expression that chooses among some fragments.
func CompileSelector(text string, fragments uint32) (*KeyExpr, error) {
	return compileKey("partitioner", text, fragments)
}

func compileKey(part, text string, fragments uint32) (*KeyExpr, error) {
	if len(text) > MaxKeyExprBytes {
		return nil, api.ErrTooLarge.Withf("%s is %s", part, api.OverLimit(len(text), MaxKeyExprBytes))
	}
	return parse(part, text, nil, func(p *parser) *KeyExpr {
		p.keys = &keyScope{fragments: fragments}
		p.token = p.scan(0) // again, since names are read otherwise in this scope
		tree := p.expression()
		if p.token.kind != endToken {
			p.expected("an operator or the end")
		}
		return &KeyExpr{tree, p.keys.reads}
	})
}

// keyOperand reads a call or a name in a [KeyExpr].
func (p *parser) keyOperand() expression {
	first := p.token
	switch next := p.scan(first.end); {
	case first.kind == wordToken && next.is("("):
		return p.keyCall()
	case first.is("key") && !next.is("."):
		p.advance()
		p.keys.reads.key = true
		return &property{source: p.since(first.start), field: sentKey}
	case first.is("fragments") && p.keys.fragments > 0:
		p.advance()
		return &constant{uintValue(uint64(p.keys.fragments), false)}
	}
	read := p.property("a value")
	if read.field != nil && read.field.set == nil {
		p.refuse(first.start, "sys.%s is not known until the message is stored", read.field.name)
	}
	p.keys.reads.note(read, read.field == sessionID)
	return &keyPart{read}
}

// sentKey is the word "key".
var sentKey = &field{name: "key", get: func(in *Input) value {
	if key, keyed := in.Message.RoutingKey(); keyed {
		return textValue(key)
	}
	return value{kind: null}
}}

// A keyPart is a value of the message's, which must count the same whatever type its sender chose.
type keyPart struct{ *property }

func (k *keyPart) eval(e *env) (value, error) {
	v, err := k.property.eval(e)
	if k.field == messageID && !v.known() { // the broker would make one up, and a retry another
		return v, errors.New("the message needs an id")
	}
	return v.normal(), err
}

var messageID, _ = fieldNamed("MessageId")

// normal makes an integer of a whole number.
func (v value) normal() value {
	if v.kind != float {
		return v
	}
	if n, whole := v.int64(); whole {
		return intValue(n, false)
	}
	if f := v.float(); 1<<63 <= f && f < 1<<64 {
		return uintValue(uint64(f), false)
	}
	return v
}

// keyText gives a known value as the text of a key.
func (v value) keyText() string { return v.normal().plain() }

// Constant reports whether the expression reads nothing of a message.
func (x *KeyExpr) Constant() bool { return x.reads == reads{} }

// BeyondKey names something that the expression reads besides "key", or is empty.
func (x *KeyExpr) BeyondKey() string { return x.reads.beyondKey }

// BeyondSession is like [KeyExpr.BeyondKey], but passes over the session id too.
func (x *KeyExpr) BeyondSession() string { return x.reads.beyondSession }

var keyEnvs = sync.Pool{New: func() any { return new(env) }}

func (x *KeyExpr) eval(m *api.Message) (value, error) {
	e := keyEnvs.Get().(*env)
	e.Message, e.properties.values = m, m.Properties
	v, err := x.tree.eval(e)
	*e = env{}
	keyEnvs.Put(e)
	return v, err
}

// Key gives the expression's value as text, which is empty for null. It may share memory with m.
func (x *KeyExpr) Key(m *api.Message) (string, error) {
	v, err := x.eval(m)
	if err != nil || !v.known() {
		return "", err
	}
	key := v.keyText()
	if len(key) > api.MaxKeyChars {
		err = checkLength(key, api.MaxKeyChars)
	}
	return key, err
}

// Select gives a selector's choice for a key.
func (x *KeyExpr) Select(key string, fragments uint32) (uint32, error) {
	m := selected.Get().(*api.Message)
	m.PartitionKey = key
	v, err := x.eval(m)
	m.PartitionKey = ""
	selected.Put(m)
	if err != nil {
		return 0, err
	}
	n, whole := v.int64()
	if !whole || n < 0 || n >= int64(fragments) {
		return 0, fmt.Errorf("it gives %v, and must give a number from 0 to %d", v, fragments-1)
	}
	return uint32(n), nil
}

var selected = sync.Pool{New: func() any { return new(api.Message) }}
