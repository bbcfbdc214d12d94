package filter

// A sort is what a part of a [KeyExpr] is known to give, before there is a message.
type sort uint8

const (
	// sendersChoice is text or a number, as the message has it.
	sendersChoice sort = iota
	textual
	numerical
)

func sortOf(x expression) sort {
	switch x := x.(type) {
	case *constant:
		if x.kind == text {
			return textual
		}
	case *property: // the word "key"
		return textual
	case *keyPart:
		if x.field == nil {
			return sendersChoice
		}
		return textual
	case *jsonField:
		return sendersChoice
	case *call:
		return x.gives
	case *coalesce:
		first := sortOf(x.choices[0])
		for _, choice := range x.choices[1:] {
			if sortOf(choice) != first {
				return sendersChoice
			}
		}
		return first
	case *arithmetic:
		if x.op == '+' && (sortOf(x.left) == textual || sortOf(x.right) == textual) {
			return textual
		}
	}
	return numerical
}

// checkKeySum refuses a "+" that would add one sender's 1 and 2, and join another's '1' and '2'.
func (p *parser) checkKeySum(start int, left, right expression) {
	a, b := sortOf(left), sortOf(right)
	if a != textual && b != textual && (a == sendersChoice || b == sendersChoice) {
		p.refuse(start, "%v would add numbers and join text, and so give one value two keys; "+
			"say which, as in a + '/' + b, text(a) + b or number(a) + number(b)", p.since(start))
	}
}
