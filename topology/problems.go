package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Mistakes is the error of a file that cannot be applied. Each reads FILE:LINE: cause.
type Mistakes []string

func (m Mistakes) Error() string { return strings.Join(m, "\n") }

type problem struct {
	line int
	text string
}

// problems collects mistakes, so that all are reported at once.
type problems []problem

func (p *problems) addf(line int, format string, args ...any) {
	*p = append(*p, problem{line, fmt.Sprintf(format, args...)})
}

func (p *problems) err(path string) error {
	if len(*p) == 0 {
		return nil
	}
	byLine := func(a, b problem) int { return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.text, b.text)) }
	var all Mistakes
	// An alias repeats the mistakes of its anchor.
	for _, one := range slices.Compact(slices.SortedFunc(slices.Values(*p), byLine)) {
		all = append(all, fmt.Sprintf("%s:%d: %s", path, one.line, one.text))
	}
	return all
}
