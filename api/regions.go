package api

import (
	"regexp"
	"slices"
	"strings"
)

// MaxRegions is the most that a node or an entity can name.
const MaxRegions = 32

var regionName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

// FoldRegion gives the form in which regions are kept and compared.
func FoldRegion(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// FoldRegions gives the set of regions that some names stand for, in order, or says which is bad.
func FoldRegions(names []string) (regions []string, _ error) {
	for _, name := range names {
		switch region := FoldRegion(name); {
		case region == "":
		case !regionName.MatchString(region):
			return nil, ErrInvalidArgument.Withf("bad region %.80q: use up to 63 letters, digits and . - _", name)
		default:
			regions = append(regions, region)
		}
	}
	slices.Sort(regions)
	if regions = slices.Compact(regions); len(regions) > MaxRegions {
		return nil, ErrLimitExceeded.Withf("%d regions are named, limit is %d", len(regions), MaxRegions)
	}
	return regions, nil
}
