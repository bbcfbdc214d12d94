package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type statsCommand[N entityName] struct {
	Name N `embed:""`
}

func (cmd *statsCommand[N]) Help() string {
	return forKind(cmd.Name, `Rates are over the last 10 s. The backlog is the active and locked messages. Skew is the busiest fragment's figure over the mean, so 1 is even. Hot keys are estimated from a sample, and need the manage right. Examples:

	busctl KIND stats NAME
	busctl KIND stats NAME --json | jq .oldest_age_seconds`)
}

type detailView struct {
	entityStatsView
	Fragments       []fragmentStatsView `json:"fragments"`
	HotKeys         []keyShareView      `json:"hot_keys"`
	HotKeysWithheld bool                `json:"hot_keys_withheld,omitzero"`
}

type fragmentStatsView struct {
	ID        uint32 `json:"id"`
	Store     uint32 `json:"store"`
	Available bool   `json:"available"`
	statsView
}

type keyShareView struct {
	Key      string  `json:"key"`
	Share    float64 `json:"share"`
	Fragment uint32  `json:"fragment"`
}

func (cmd *statsCommand[N]) Run(ctx context.Context, c *client.Client, out *output) error {
	response, err := c.Monitor().Stats(ctx, &api.GetStatsRequest{Entity: cmd.Name.String(), Kind: cmd.Name.kind()})
	if err != nil {
		return err
	}
	view := detailView{entityStatsView: viewEntityStats(response.Entity), HotKeysWithheld: response.HotKeysWithheld}
	for _, f := range response.Fragments {
		view.Fragments = append(view.Fragments, fragmentStatsView{f.Id, f.Store, f.Available, viewStats(f.Stats)})
	}
	for _, k := range response.HotKeys {
		view.HotKeys = append(view.HotKeys, keyShareView{k.Key, rounded(k.Share), k.Fragment})
	}
	return out.result(view, view.summary()+"\n"+view.fragments()+view.keys())
}

func (d detailView) summary() string {
	var t table
	r := d.Rates
	t.add(label(d.Kind), d.Name)
	t.add("Per second:", fmt.Sprintf("%s sent, %s delivered, %s completed", formatRate(r.Sent), formatRate(r.Delivered), formatRate(r.Completed)))
	t.add("Failing:", fmt.Sprintf("%s abandoned (%s by lock expiry), %s dead-lettered, %s expired",
		formatRate(r.Abandoned), formatRate(r.LockExpired), formatRate(r.DeadLettered), formatRate(r.Expired)))
	t.add("Messages:", fmt.Sprintf("%s active, %s locked, %s dead-lettered", formatCount(d.Counts.Active), formatCount(d.Counts.Locked), formatCount(d.deadLetters())))
	t.add("Oldest:", d.oldest())
	if d.FragmentCount > 1 {
		t.add("Skew:", fmt.Sprintf("%s of sends, %s of the backlog", d.formatSkew(d.Skew), d.formatSkew(d.BacklogSkew)))
	}
	if d.UnavailableFragments > 0 {
		t.add("Not counted:", plural(int(d.UnavailableFragments), "unavailable fragment"))
	}
	if d.HotKeysWithheld && d.Kind != api.Kind_KIND_SUBSCRIPTION.Noun() {
		t.add("Hot keys:", "shown only with the manage right")
	}
	return t.String()
}

func (d detailView) fragments() string {
	var busiest float64
	var fullest uint64
	for _, f := range d.Fragments {
		busiest, fullest = max(busiest, f.Rates.Sent), max(fullest, f.backlog())
	}
	var t table
	t.add("FRAGMENT", "STORE", "DONE/S", "OLDEST", "SENT/S", "", "BACKLOG")
	for _, f := range d.Fragments {
		if !f.Available {
			t.add(f.ID, f.Store, "?", "?", "?", "", "UNAVAILABLE")
			continue
		}
		t.add(f.ID, f.Store, formatRate(f.Rates.Completed), f.oldest(),
			formatRate(f.Rates.Sent), bar(f.Rates.Sent, busiest), withBar(f.backlog(), fullest))
	}
	return t.String()
}

// withBar is one cell, since a table does not align what follows a row's last.
func withBar(n, most uint64) string {
	return strings.TrimSpace(fmt.Sprintf("%-*s  %s", len(formatCount(most)), formatCount(n), bar(float64(n), float64(most))))
}

func (d detailView) keys() string {
	if len(d.HotKeys) == 0 {
		return ""
	}
	var t table
	t.add("HOT KEY", "FRAGMENT", "SHARE")
	for _, k := range d.HotKeys {
		t.add(k.Key, k.Fragment, fmt.Sprintf("%3.0f%%  %s", 100*k.Share, bar(k.Share, d.HotKeys[0].Share)))
	}
	return "\n" + t.String()
}
