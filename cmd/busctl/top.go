package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type topCommand struct {
	Contains string   `arg:"" optional:"" help:"Show only the entities with this in their names."`
	Sort     string   `default:"backlog" enum:"backlog,rate,age,dead-letters,skew,name" placeholder:"BY" help:"backlog (default), rate, age, dead-letters, skew or name."`
	Limit    count    `default:"100" placeholder:"N" help:"The most entities to show (default ${default}, at most 10,000)."`
	Interval duration `default:"1s" placeholder:"D" help:"The time between frames (default ${default})."`
	Once     bool     `help:"Print one frame and end, as when the output is not a terminal."`
}

func (topCommand) Help() string {
	return `Rates are over the last 10 s, and a topic's figures include its subscriptions'. In a terminal, the first letter of an order sorts by it, and q ends. It needs the monitor right. Examples:

	busctl top
	busctl top orders --sort age
	busctl top --json | jq '.entities[] | select(.oldest_age_seconds > 60)'`
}

const minInterval = 100 * time.Millisecond

func (cmd *topCommand) Validate() error {
	if cmd.Interval.Duration < minInterval {
		return errors.New("--interval must be 100ms or more")
	}
	return nil
}

var orders = map[string]api.StatsOrder{
	"backlog": api.StatsOrder_STATS_ORDER_BACKLOG, "rate": api.StatsOrder_STATS_ORDER_RATE, "age": api.StatsOrder_STATS_ORDER_AGE,
	"dead-letters": api.StatsOrder_STATS_ORDER_DEAD_LETTERS, "skew": api.StatsOrder_STATS_ORDER_SKEW, "name": api.StatsOrder_STATS_ORDER_NAME,
}

type topView struct {
	At       time.Time         `json:"at"`
	Total    statsView         `json:"total"`
	Matched  uint32            `json:"matched"`
	Entities []entityStatsView `json:"entities"`
	Stores   []storeView       `json:"stores"`
	Catalog  storeView         `json:"catalog"`
}

func (cmd topCommand) fetch(ctx context.Context, c *client.Client) (topView, error) {
	response, err := c.Monitor().Top(ctx, &api.ListStatsRequest{Order: orders[cmd.Sort], Contains: cmd.Contains, Limit: cmd.Limit.wire()})
	if err != nil {
		return topView{}, err
	}
	view := topView{At: time.Now().UTC(), Total: viewStats(response.Total), Matched: response.Matched, Catalog: viewStore(response.Catalog)}
	for _, e := range response.Entities {
		view.Entities = append(view.Entities, viewEntityStats(e))
	}
	for _, s := range response.Stores {
		view.Stores = append(view.Stores, viewStore(s))
	}
	return view, nil
}

func (cmd *topCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	view, err := cmd.fetch(ctx, c)
	if err != nil {
		return err
	}
	if cmd.Once || out.json || !term.IsTerminal(int(os.Stdout.Fd())) || os.Getenv("TERM") == "dumb" {
		return out.result(view, view.header()+"\n"+view.table(len(view.Entities), 0))
	}
	return cmd.follow(ctx, c, out, view)
}

// maxStoreFaults is how many stores get a line of their own.
const maxStoreFaults = 4

func (v topView) header() string {
	var t table
	r := v.Total.Rates
	t.add("Per second:", fmt.Sprintf("%s sent, %s completed, %s abandoned, %s dead-lettered",
		formatRate(r.Sent), formatRate(r.Completed), formatRate(r.Abandoned), formatRate(r.DeadLettered)))
	t.add("Messages:", fmt.Sprintf("%s active, %s locked, %s dead-lettered",
		formatCount(v.Total.Counts.Active), formatCount(v.Total.Counts.Locked), formatCount(v.Total.deadLetters())))
	serving, faults := 0, v.Catalog.faults("the catalog")
	for _, s := range v.Stores {
		if faults = append(faults, s.faults(fmt.Sprint("store ", s.ID))...); s.Available {
			serving++
		}
	}
	stores := fmt.Sprintf("%d of %d serving", serving, len(v.Stores))
	if serving < len(v.Stores) {
		stores += "; the others' messages are not counted"
	}
	t.add("Stores:", stores)
	for _, fault := range faults[:min(len(faults), maxStoreFaults)] {
		t.add("FAULT:", fault)
	}
	if rest := len(faults) - maxStoreFaults; rest > 0 {
		t.add("FAULT:", fmt.Sprintf("and %d more; see busctl cluster status", rest))
	}
	return t.String()
}

// faults has a line if the store is not serving, or else if a replica is not.
func (s storeView) faults(name string) []string {
	const serving = "serving"
	if strings.HasPrefix(s.Reason, name) {
		return []string{s.Reason}
	}
	if s.State != serving {
		return []string{strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", name, s.State, s.Reason), ": ")}
	}
	for _, r := range s.Replicas {
		if r.State != serving {
			return []string{fmt.Sprintf("%s is %s on %s", name, r.State, r.Node)}
		}
	}
	return nil
}

// table lists so many entities. With a width, it shortens their names to fit.
func (v topView) table(rows, width int) string {
	const figuresWidth, minName = 58, 16
	var t table
	t.add("ENTITY", "SENT/S", "DONE/S", "BACKLOG", "LOCKED", "OLDEST", "DEAD", "SKEW")
	shown := v.Entities[:min(rows, len(v.Entities))]
	for _, e := range shown {
		name := e.Name
		if room := max(width-figuresWidth, minName); width > 0 && len(name) > room { // a name is ASCII
			name = name[:room/3] + "…" + name[len(name)-(room-room/3-1):]
		}
		skew := e.formatSkew(e.Skew)
		if e.UnavailableFragments > 0 {
			skew = fmt.Sprintf("%d of %d DOWN", e.UnavailableFragments, e.FragmentCount)
		}
		if e.UnavailableFragments == e.FragmentCount {
			t.add(name, "?", "?", "?", "?", "?", "?", skew)
			continue
		}
		t.add(name, formatRate(e.Rates.Sent), formatRate(e.Rates.Completed), formatCount(e.backlog()), formatCount(e.Counts.Locked),
			e.oldest(), formatCount(e.deadLetters()), skew)
	}
	return t.String() + more(uint64(v.Matched), len(shown))
}

// more is a line on the items that a list leaves out, if there are any.
func more(total uint64, shown int) string {
	if total <= uint64(shown) {
		return ""
	}
	return linef("and %s more", formatCount(total-uint64(shown)))
}

func (c count) wire() uint32 { return uint32(min(c, 1<<30)) }

func orDash(text string) string { return cmp.Or(text, "-") }
