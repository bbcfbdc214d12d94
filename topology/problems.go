package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// FileErrors are the mistakes that keep a file from being applied. Each reads FILE:LINE: cause.
type FileErrors []string

func (e FileErrors) Error() string { return strings.Join(e, "\n") }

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
	var all FileErrors
	// An alias repeats the mistakes of its anchor.
	for _, one := range slices.Compact(slices.SortedFunc(slices.Values(*p), byLine)) {
		all = append(all, fmt.Sprintf("%s:%d: %s", path, one.line, one.text))
	}
	return all
}
