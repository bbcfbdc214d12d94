package filter

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// shownChars bounds each piece of a rule or message that an explanation or error quotes.
const shownChars = 120

// A source is a piece of a rule's text.
type source string

func (s source) String() string { return printable(string(s), shownChars) }

// printable shortens s, and makes it one line that is safe in a terminal.
func printable(s string, maxChars int) string {
	var b strings.Builder
	for _, r := range s {
		switch maxChars--; {
		case maxChars < 0:
			return b.String() + "…"
		case unicode.IsGraphic(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// A fact is the value that an expression had.
type fact struct {
	expression expression
	value      value
}

func explained(s source, t truth, facts ...fact) outcome {
	var said []string
	for _, f := range facts {
		switch {
		case f.expression == nil || t == unknown && f.value.known():
		case f.value.kind == missing:
			said = append(said, fmt.Sprintf("the message has no property %.120q", f.value.text))
		case !isConstant(f.expression):
			said = append(said, fmt.Sprintf("%v is %v", f.expression, f.value))
		case t == unknown:
			said = append(said, "nothing compares with NULL; use IS NULL")
		}
	}
	why := fmt.Sprintf("%v is %v", s, t)
	if len(said) > 0 {
		why += ": " + strings.Join(said, ", ")
	}
	return outcome{least: t, most: t, why: why}
}
