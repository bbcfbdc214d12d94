package filter

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

type like struct {
	source
	operands []expression // the text, the pattern and perhaps the escape
	negated  bool
	compiled pattern // nil unless pattern and escape are constants
}

// A pattern is characters and wildcards.
type pattern []rune

const anyRun, anyOne rune = -1, -2

// precompile compiles a pattern that is constant.
func (l *like) precompile() (err error) {
	var operands []value
	for _, x := range l.operands[1:] {
		c, ok := x.(*constant)
		if !ok || !c.known() {
			return nil
		}
		operands = append(operands, c.value)
	}
	l.compiled, err = compilePattern(operands)
	return err
}

// compilePattern takes a pattern and perhaps its escape.
func compilePattern(operands []value) (pattern, error) {
	if operands[0].kind != text {
		return nil, fmt.Errorf("a pattern is text, not %v", operands[0])
	}
	escape := rune(-1)
	if len(operands) > 1 {
		v := operands[1]
		if v.kind != text || utf8.RuneCountInString(v.text) != 1 {
			return nil, fmt.Errorf("ESCAPE takes one character, not %v", v)
		}
		escape, _ = utf8.DecodeRuneInString(v.text)
	}
	p, escaped := make(pattern, 0, len(operands[0].text)), false
	for _, r := range operands[0].text {
		switch {
		case escaped:
			escaped = false
		case r == escape:
			escaped = true
			continue
		case r == '%':
			r = anyRun
		case r == '_':
			r = anyOne
		}
		p = append(p, r)
	}
	if escaped {
		return nil, errors.New("the pattern ends with its escape character")
	}
	return p, nil
}

func (l *like) test(e *env) outcome {
	var values [3]value
	t := no
	for i, x := range l.operands {
		var err error
		if values[i], err = x.eval(e); err != nil {
			return failedAt(l.source, err)
		}
		if !values[i].known() {
			t = unknown
		}
	}
	if t != unknown {
		matched, err := l.match(e, values[0], values[1:len(l.operands)])
		if err != nil {
			return failedAt(l.source, err)
		}
		t = truthOf(matched).negatedIf(l.negated)
	}
	if !e.explain {
		return certain(t)
	}
	facts := make([]fact, len(l.operands))
	for i, x := range l.operands {
		facts[i] = fact{x, values[i]}
	}
	return explained(l.source, t, facts...)
}

func (l *like) match(e *env, subject value, operands []value) (matched bool, err error) {
	if subject.kind != text {
		return false, fmt.Errorf("LIKE takes text, not %v", subject)
	}
	p := l.compiled
	if p == nil {
		if err = e.spend(len(operands[0].text)); err != nil {
			return false, err
		}
		if p, err = compilePattern(operands); err != nil {
			return false, err
		}
	}
	return p.match(e, subject.text)
}

// match goes back only to the latest %, as a longer run for an earlier one
// could not help. That takes at most len(p) steps for each character.
func (p pattern) match(e *env, s string) (bool, error) {
	at, afterRun, runEnd := 0, -1, ""
	for {
		if err := e.spend(1); err != nil {
			return false, err
		}
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case at < len(p) && p[at] == anyRun:
			if at++; at == len(p) {
				return true, nil
			}
			afterRun, runEnd = at, s
		case s == "":
			return at == len(p), nil
		case at < len(p) && (p[at] == r || p[at] == anyOne):
			at, s = at+1, s[size:]
		case afterRun < 0:
			return false, nil
		default:
			_, size = utf8.DecodeRuneInString(runEnd)
			runEnd = runEnd[size:]
			at, s = afterRun, runEnd
		}
	}
}
