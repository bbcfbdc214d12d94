package main

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// hintTime bounds a call whose answer is only a convenience.
const hintTime = 3 * time.Second

var plainEntityName = regexp.MustCompile(`^[\w.~/-]+$`)

// entityNames has only what the caller may list, so no hint can tell more than that. A
// name that a shell would act on is left out, though busd allows none.
func entityNames(ctx context.Context, c *client.Client, kinds ...api.Kind) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, hintTime)
	defer cancel()
	entities, _ := c.Entities().List(ctx) // or there is no hint
	for _, e := range entities {
		if slices.Contains(kinds, e.Kind) && plainEntityName.MatchString(e.Name) {
			names = append(names, e.Name)
		}
	}
	return names
}

// kindsCalled takes a word such as "queue". Any other stands for them all.
func kindsCalled(noun string) []api.Kind {
	all := []api.Kind{api.Kind_KIND_QUEUE, api.Kind_KIND_TOPIC, api.Kind_KIND_SUBSCRIPTION}
	if i := slices.IndexFunc(all, func(k api.Kind) bool { return k.Noun() == noun }); i >= 0 {
		return all[i : i+1]
	}
	return all
}

// The broker's own words say which of a command's names it was.
var missingEntity = regexp.MustCompile(`(entity|queue|topic|subscription) "([^"]+)" does not exist`)

// suggestEntity is an ending for the error of a command that named no entity.
func suggestEntity(ctx context.Context, c *client.Client, err error) string {
	missing := missingEntity.FindStringSubmatch(err.Error())
	if missing == nil || !errors.Is(err, client.ErrNotFound) {
		return ""
	}
	return didYouMean(missing[2], entityNames(ctx, c, kindsCalled(missing[1])...))
}

// didYouMean offers up to three of the nearest names, if they are near.
func didYouMean(typed string, names []string) string {
	// What all subscriptions' names share makes none of them nearer, and is easily left out.
	short := func(name string) string { return strings.Replace(strings.ToLower(name), "/subscriptions/", "/", 1) }
	best, nearest := min(1+len(short(typed))/5, 3), []string(nil)
	for _, name := range names {
		distance := min(levenshtein.ComputeDistance(short(typed), short(name)), levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(name)))
		if distance < best {
			best, nearest = distance, nil
		}
		if distance == best && len(nearest) < 3 {
			nearest = append(nearest, strconv.Quote(name))
		}
	}
	if len(nearest) == 0 {
		return ""
	}
	return "; did you mean " + strings.Join(nearest, " or ") + "?"
}
