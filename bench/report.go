package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

type report struct {
	config
	samples samples
}

func (p report) markdown() string {
	columns := slices.DeleteFunc(slices.Clone(brokers), func(b broker) bool {
		return !slices.ContainsFunc(rows, func(r row) bool { return p.runs(r, b) })
	})
	header := []string{"Median (range)"}
	for _, b := range columns {
		header = append(header, b.title)
	}
	header = append(header, "busd ÷ fastest peer", "busd ÷ NATS always", "Goal")
	var table strings.Builder
	write := func(cells []string) { fmt.Fprintf(&table, "| %s |\n", strings.Join(cells, " | ")) }
	write(header)
	write(slices.Repeat([]string{"---"}, len(header)))

	for _, r := range rows {
		for _, l := range r.lines {
			cells, measured := []string{p.label(r, l)}, false
			for _, b := range columns {
				values := p.values(r, l, b.name)
				cells, measured = append(cells, values.String()), measured || len(values) > 0
			}
			if measured {
				write(append(cells, p.judge(r, l)...))
			}
		}
	}
	return table.String()
}

func (p report) label(r row, l line) string {
	if l.over == "" {
		return fmt.Sprintf("%s: %s, %s", p.title(r), l.metric.name, l.metric.unit)
	}
	base := rows[slices.IndexFunc(rows, func(r row) bool { return r.name == l.over })]
	return fmt.Sprintf("%s: %s ÷ that of %s", p.title(r), l.metric.name, p.title(base))
}

func (p report) title(r row) string {
	if r.sessions {
		return humanize.Comma(int64(p.Sessions)) + " " + r.title
	}
	if r.backlogs == 0 {
		return r.title
	}
	return humanize.Comma(int64(r.backlogs*p.Backlog)) + " × " + r.title
}

// values is what a line shows for a broker: nothing, if it was not measured.
func (p report) values(r row, l line, broker string) series {
	own := p.samples[cell{r.name, broker, l.metric}]
	if l.over == "" {
		return own
	}
	base := p.samples[cell{l.over, broker, l.metric}]
	if len(own) == 0 || len(base) == 0 {
		return nil
	}
	return series{own.median() / base.median()}
}

// judge returns a line's last three cells: the two ratios and the goals.
func (p report) judge(r row, l line) []string {
	values := p.values(r, l, busd)
	if len(values) == 0 {
		return []string{"", "", ""}
	}
	own := values.median()
	var toFastest, toNATSAlways string
	var goals []string
	goal := func(text string, met bool) {
		verdict := "**not met**"
		switch {
		case r.backlogs > 0 && p.Backlog != fullBacklog, r.sessions && p.Sessions != fullSessions:
			verdict = "not judged at this size"
		case met:
			verdict = "met"
		}
		goals = append(goals, text+": "+verdict)
	}

	if peer, rate, all := p.fastestPeer(r, l); l.timesFastest > 0 && rate > 0 {
		toFastest = fmt.Sprintf("%.2f× (%s)", own/rate, peer)
		rival := "the fastest peer"
		if !all {
			rival = "the fastest of the peers run"
		}
		goal(fmt.Sprintf("%g× %s", l.timesFastest, rival), own >= l.timesFastest*rate)
	}
	if nats := p.values(r, l, natsAlways); l.metric == flowRate && len(nats) > 0 {
		toNATSAlways = fmt.Sprintf("%.2f×", own/nats.median())
		if l.timesNATSAlways > 0 {
			goal(fmt.Sprintf("%g× NATS always", l.timesNATSAlways), own >= l.timesNATSAlways*nats.median())
		}
	}
	if peer := p.values(r, l, rabbit); l.timesRabbit > 0 && len(peer) > 0 {
		goal(fmt.Sprintf("%g× RabbitMQ", l.timesRabbit), own >= l.timesRabbit*peer.median())
	}
	if l.under > 0 {
		goal(fmt.Sprintf("under %g %s", l.under, l.metric.unit), own < l.under)
	}
	if l.atLeast > 0 {
		goal(fmt.Sprintf("at least %g", l.atLeast), own >= l.atLeast)
	}
	if l.atMost > 0 {
		goal(fmt.Sprintf("at most %g", l.atMost), own <= l.atMost)
	}
	return []string{toFastest, toNATSAlways, strings.Join(goals, "; ")}
}

// fastestPeer returns the peer with the highest median, and whether every peer was run.
func (p report) fastestPeer(r row, l line) (title string, rate float64, all bool) {
	all = true
	for _, b := range brokers {
		switch values := p.values(r, l, b.name); {
		case b.name == busd || r.setups[b.name].open == nil:
		case len(values) == 0:
			all = false
		case values.median() > rate:
			title, rate = b.title, values.median()
		}
	}
	return title, rate, all
}
