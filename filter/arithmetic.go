package filter

import (
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/busd/busd/api"
)

var (
	errOverflow       = errors.New("the result is out of range")
	errDivisionByZero = errors.New("division by zero")
)

// calculate applies one of + - * / % to known values.
func calculate(e *env, op byte, a, b value) (value, error) {
	switch {
	case a.kind == integer && b.kind == integer:
		return calculateIntegers(op, a, b)
	case a.numeric() && b.numeric():
		narrow := (a.narrow || a.kind == integer) && (b.narrow || b.kind == integer)
		return floatValue(calculateFloats(op, a.float(), b.float()), narrow), nil
	case op == '+' && (a.kind == text || b.kind == text):
		return concatenate(e, a.plain(), b.plain())
	case op == '+' && a.kind == duration && b.kind == timestamp:
		return addTimes(timestamp, a, b, 1)
	case op == '+' && b.kind == duration && (a.kind == timestamp || a.kind == duration):
		return addTimes(a.kind, a, b, 1)
	case op == '-' && b.kind == duration && (a.kind == timestamp || a.kind == duration):
		return addTimes(a.kind, a, b, -1)
	case op == '-' && a.kind == timestamp && b.kind == timestamp:
		return addTimes(duration, a, b, -1)
	}
	return value{}, fmt.Errorf("cannot compute %v %c %v", a, op, b)
}

// calculateIntegers is exact from the least int64 to the greatest uint64.
func calculateIntegers(op byte, a, b value) (value, error) {
	r := value{kind: integer, negative: a.negative != b.negative, narrow: a.narrow && b.narrow}
	var overflow uint64
	switch {
	case op == '*':
		overflow, r.bits = bits.Mul64(a.bits, b.bits)
	case b.bits == 0 && (op == '/' || op == '%'):
		return value{}, errDivisionByZero
	case op == '/':
		r.bits = a.bits / b.bits
	case op == '%':
		r.bits, r.negative = a.bits%b.bits, a.negative
	case (a.negative == b.negative) == (op == '+'):
		r.bits, overflow = bits.Add64(a.bits, b.bits, 0)
		r.negative = a.negative
	case a.bits >= b.bits:
		r.bits, r.negative = a.bits-b.bits, a.negative
	default:
		r.bits, r.negative = b.bits-a.bits, !a.negative
	}
	if overflow != 0 || r.negative && r.bits > 1<<63 {
		return value{}, errOverflow
	}
	r.negative = r.negative && r.bits != 0
	return r, nil
}

func calculateFloats(op byte, a, b float64) float64 {
	switch op {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	case '/':
		return a / b
	}
	return math.Mod(a, b)
}

func concatenate(e *env, a, b string) (value, error) {
	size := len(a) + len(b)
	if size > api.MaxHeaderBytes {
		return value{}, fmt.Errorf("the joined text is %s", api.OverLimit(size, api.MaxHeaderBytes))
	}
	if err := e.spend(size); err != nil {
		return value{}, err
	}
	return textValue(a + b), nil
}

func addTimes(result kind, a, b value, sign int32) (value, error) {
	r := timeValue(result, a.seconds()+int64(sign)*b.seconds(), a.nanos+sign*b.nanos)
	if result == timestamp && !r.timestamp().IsValid() || result == duration && !r.duration().IsValid() {
		return value{}, errOverflow
	}
	return r, nil
}

func negate(v value) (value, error) {
	switch v.kind {
	case integer:
		return calculateIntegers('-', intValue(0, true), v)
	case float:
		return floatValue(-v.float(), v.narrow), nil
	}
	return addTimes(duration, value{}, v, -1)
}
