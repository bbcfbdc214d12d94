package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/busd/busd/tests/faults/check"
	"github.com/busd/busd/tests/faults/fault"
	"github.com/busd/busd/tests/faults/history"
)

// describe gives a line on a trial, one on each slow wait and, if it failed, the first violations of each check and how to look into them.
func (t trial) describe(r result, dir string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d: %d nodes, %d faults, %d operations in %.0f s, %d violations\n",
		t.seed, t.nodes, len(r.Of(history.Fault)), len(r.Ops), r.Ops[len(r.Ops)-1].End.Seconds(), len(r.violations))
	for _, op := range r.Of(history.Wait) {
		if took := op.End - op.Start; op.Outcome == history.OK && took > t.bound/2 {
			fmt.Fprintf(&text, "  from %.0f s it waited %.0f s for %s: %s\n", op.Start.Seconds(), took.Seconds(), op.Name, op.Obstacle)
		}
	}
	if len(r.violations) == 0 {
		return text.String()
	}
	shown := map[string]int{}
	for _, v := range r.violations {
		if shown[v.Check]++; shown[v.Check] <= 2 {
			fmt.Fprintf(&text, "  %.1500s\n", v)
		}
	}
	fmt.Fprintf(&text, "  logs, history and data: %s\n  replay: go -C tests/faults run . --seed %d --nodes %d --faults %d --each %[4]d --election-timeout %s --pace %s",
		dir, t.seed, t.nodes, t.faults, t.electionTimeout, t.pace)
	if t.only != nil {
		text.WriteString(" --only " + strings.Join(t.only, ","))
	}
	return text.String() + "\n"
}

// A summary adds up trials.
type summary struct {
	clusters, failed int
	faults, evidence map[string]int
	outcomes         map[history.Kind]map[history.Outcome]int
	waits            map[string][]time.Duration
}

func newSummary() *summary {
	return &summary{
		faults: map[string]int{}, evidence: map[string]int{},
		outcomes: map[history.Kind]map[history.Outcome]int{}, waits: map[string][]time.Duration{},
	}
}

func (s *summary) add(r result) {
	if s.clusters++; len(r.violations) > 0 {
		s.failed++
	}
	for name, count := range check.Evidence(r.History) {
		s.evidence[name] += count
	}
	for _, op := range r.Ops {
		switch op.Kind {
		case history.Fault:
			s.faults[op.Name]++
		case history.Wait:
			s.waits[op.Name] = append(s.waits[op.Name], op.End-op.Start)
		default:
			if s.outcomes[op.Kind] == nil {
				s.outcomes[op.Kind] = map[history.Outcome]int{}
			}
			s.outcomes[op.Kind][op.Outcome]++
		}
	}
}

func (s *summary) print(to io.Writer) {
	w, injected := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0), 0
	defer w.Flush()
	fmt.Fprintln(w, "\nFAULT\tCOUNT")
	for _, name := range slices.Sorted(maps.Keys(s.faults)) {
		if fmt.Fprintf(w, "%s\t%d\n", name, s.faults[name]); name != fault.None.Name {
			injected += s.faults[name]
		}
	}
	fmt.Fprintln(w, "\nOPERATION\tOK\tFAILED\tUNKNOWN")
	for _, kind := range slices.Sorted(maps.Keys(s.outcomes)) {
		count := s.outcomes[kind]
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\n", kind, count[history.OK], count[history.Failed], count[history.Unknown])
	}
	fmt.Fprintln(w, "\nEVIDENCE\tCOUNT")
	for _, name := range slices.Sorted(maps.Keys(s.evidence)) {
		fmt.Fprintf(w, "%s\t%d\n", name, s.evidence[name])
	}
	fmt.Fprintln(w, "\nWAIT FOR\tCOUNT\tMEDIAN\tLONGEST")
	for _, name := range slices.Sorted(maps.Keys(s.waits)) {
		waits := slices.Sorted(slices.Values(s.waits[name]))
		fmt.Fprintf(w, "%s\t%d\t%.1f s\t%.1f s\n", name, len(waits), waits[len(waits)/2].Seconds(), waits[len(waits)-1].Seconds())
	}
	fmt.Fprintf(w, "\n%d faults on %d clusters, of which %d broke a promise\n", injected, s.clusters, s.failed)
}
