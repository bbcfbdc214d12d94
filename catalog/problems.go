package catalog

import (
	"cmp"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
)

// problems collects bad values, so that all are reported at once.
type problems []string

func (p *problems) unless(ok bool, problem string) {
	if !ok {
		*p = append(*p, problem)
	}
}

func (p *problems) err() error {
	if len(*p) == 0 {
		return nil
	}
	return api.ErrInvalidArgument.Withf("%s", strings.Join(*p, "; "))
}

func within[T cmp.Ordered](p *problems, setting string, value, low, high T, show func(T) string) {
	p.unless(low <= value && value <= high, setting+" is "+show(value)+", and must be from "+show(low)+" to "+show(high))
}

func showCount(n uint64) string { return humanize.Comma(int64(n)) }

// showBytes never rounds, or a size just past a limit would read as the limit.
func showBytes(n uint64) string {
	short := humanize.IBytes(n)
	if exact, _ := humanize.ParseBytes(short); exact == n {
		return short
	}
	return showCount(n) + " bytes"
}
