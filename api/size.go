package api

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
)

// ParseSize reads a number of bytes as people write it: 512, 256KiB, 1.5 GB. It refuses
// 1,5MiB and 1.000, which mean different things in different countries.
func ParseSize(text string) (uint64, error) {
	number := strings.TrimSpace(text)
	bytes, err := humanize.ParseBytes(number)
	switch {
	case strings.Contains(number, ","): // the library would drop it
		return 0, fmt.Errorf("%.130q is not a size; write it without commas, as in 1500 or 1.5MiB", text)
	case err != nil || strings.Trim(number, "0123456789.") == "" && strings.Contains(number, "."):
		return 0, fmt.Errorf("%.130q is not a size; write one such as 512, 256KiB or 10MiB", text)
	}
	return bytes, nil
}
