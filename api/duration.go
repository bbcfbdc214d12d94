package api

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	iso "github.com/sosodev/duration"
)

const day = 24 * time.Hour

var leadingDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(\d.*)?$`)

// ParseDuration reads a duration as people write it: 30s, 5m, 7d, 1d12h, or
// ISO 8601's PT30S. It is never negative.
func ParseDuration(text string) (time.Duration, error) {
	d, ok := parseDuration(strings.TrimSpace(text))
	if !ok || d < 0 {
		return 0, fmt.Errorf("%q is not a duration; write one such as 30s, 5m, 7d or PT30S", text)
	}
	return d, nil
}

func parseDuration(text string) (time.Duration, bool) {
	if upper := strings.ToUpper(text); strings.HasPrefix(upper, "P") {
		parsed, err := iso.Parse(upper)
		if err != nil || !strings.ContainsAny(upper[len(upper)-1:], "YMWDHS") {
			return 0, false
		}
		days := parsed.Years*365 + parsed.Months*365/12 + parsed.Weeks*7 + parsed.Days
		return fromSeconds(days*day.Seconds() + parsed.Hours*3600 + parsed.Minutes*60 + parsed.Seconds)
	}
	var days float64
	if match := leadingDays.FindStringSubmatch(text); match != nil {
		days, _ = strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
		text = "0s" + match[2]
	}
	rest, err := time.ParseDuration(text)
	whole, ok := fromSeconds(days * day.Seconds())
	return whole + rest, ok && err == nil
}

func fromSeconds(seconds float64) (time.Duration, bool) {
	nanos := math.Round(seconds * 1e9)
	return time.Duration(nanos), nanos < math.MaxInt64
}

// FormatDuration writes a duration in the shortest form that [ParseDuration] reads.
func FormatDuration(d time.Duration) string {
	switch {
	case d >= day && d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d >= day:
		return fmt.Sprintf("%dd%s", d/day, FormatDuration(d%day))
	}
	text := d.String()
	for _, zero := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zero) {
			text = text[:len(text)-2]
		}
	}
	return text
}
