package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type entityView struct {
	Name      string         `json:"name"`
	Kind      string         `json:"kind"`
	Settings  settingsView   `json:"settings"`
	CreatedAt time.Time      `json:"created_at"`
	UpdatedAt time.Time      `json:"updated_at"`
	Counts    countsView     `json:"counts"`
	Fragments []fragmentView `json:"fragments"`
	Handover  *handoverView  `json:"handover,omitzero"`

	// A topic has these, and a subscription its rules.
	Subscriptions      *uint32   `json:"subscriptions,omitzero"`
	SQLFilters         *uint32   `json:"sql_filters,omitzero"`
	CorrelationFilters *uint32   `json:"correlation_filters,omitzero"`
	Rules              rulesView `json:"rules,omitzero"`
}

type countsView struct {
	Active             uint64 `json:"active"`
	Locked             uint64 `json:"locked"`
	Scheduled          uint64 `json:"scheduled"`
	Deferred           uint64 `json:"deferred"`
	DeadLetter         uint64 `json:"dead_letter"`
	Retrying           uint64 `json:"retrying"`
	Transfer           uint64 `json:"transfer"`
	TransferDeadLetter uint64 `json:"transfer_dead_letter"`
	Bytes              uint64 `json:"bytes"`
}

type fragmentView struct {
	ID        uint32   `json:"id"`
	Store     uint32   `json:"store"`
	Region    string   `json:"region,omitzero"`
	Available bool     `json:"available"`
	Pin       *pinView `json:"pin,omitzero"`
	countsView
}

func viewEntity(e *client.Entity) entityView {
	view := entityView{
		Name: e.Name, Kind: e.Kind.Noun(), Settings: viewSettings(e.Settings), Counts: viewCounts(e.Counts),
		CreatedAt: e.CreatedAt.AsTime(), UpdatedAt: e.UpdatedAt.AsTime(), Handover: viewHandover(e.Handover),
	}
	for _, f := range e.Fragments {
		view.Fragments = append(view.Fragments, fragmentView{f.Id, f.Store, f.Region, f.Available, viewPin(f.Pin), viewCounts(f.Counts)})
	}
	if e.Kind == api.Kind_KIND_TOPIC {
		view.Subscriptions, view.SQLFilters, view.CorrelationFilters = &e.Subscriptions, &e.SqlFilters, &e.CorrelationFilters
	}
	if e.Kind == api.Kind_KIND_SUBSCRIPTION {
		view.Rules = viewRules(e.Rules)
	}
	return view
}

func viewCounts(c *api.Counts) countsView {
	return countsView{
		c.GetActive(), c.GetLocked(), c.GetScheduled(), c.GetDeferred(), c.GetDeadLetter(),
		c.GetRetrying(), c.GetTransfer(), c.GetTransferDeadLetter(), c.GetBytes(),
	}
}

// other sums the counts that have no column of their own in a table.
func (c countsView) other() uint64 {
	return c.Scheduled + c.Deferred + c.Retrying + c.Transfer + c.TransferDeadLetter
}

func (e entityView) down() (fragments []uint32) {
	for _, f := range e.Fragments {
		if !f.Available {
			fragments = append(fragments, f.ID)
		}
	}
	return fragments
}

func (e entityView) String() string {
	var summary, fragments table
	summary.add(label(e.Kind), e.Name)
	for _, s := range e.Settings {
		summary.add(label(s.name), s.text)
	}
	if e.Subscriptions != nil {
		summary.add("Subscriptions:", fmt.Sprintf("%d, with %d SQL and %d correlation filters", *e.Subscriptions, *e.SQLFilters, *e.CorrelationFilters))
	}
	c := e.Counts
	summary.add("Messages:", fmt.Sprintf("%d active, %d locked, %d dead-lettered", c.Active, c.Locked, c.DeadLetter))
	summary.add("Waiting:", fmt.Sprintf("%d scheduled, %d deferred, %d retrying", c.Scheduled, c.Deferred, c.Retrying))
	summary.add("Transfers:", fmt.Sprintf("%d on their way, %d dead-lettered", c.Transfer, c.TransferDeadLetter))
	summary.add("Size:", humanize.IBytes(c.Bytes))
	if down := len(e.down()); down > 0 {
		summary.add("Not counted:", plural(down, "unavailable fragment"))
	}

	if e.Handover != nil {
		summary.add("Handover:", e.Handover.Stage+"; "+e.Handover.Summary)
	}

	regional := regionColumn(len(e.Fragments) > 0 && e.Fragments[0].Region != "")
	regional.add(&fragments, "REGION", "FRAGMENT", "STORE", "STATE", "ACTIVE", "LOCKED", "DEAD-LETTER", "OTHER")
	for _, f := range e.Fragments {
		if f.Available {
			regional.add(&fragments, f.Region, f.ID, f.Store, "available", f.Active, f.Locked, f.DeadLetter, f.other(), f.Pin.remark())
		} else {
			regional.add(&fragments, f.Region, f.ID, f.Store, "UNAVAILABLE", "?", "?", "?", "?", f.Pin.remark())
		}
	}
	text := summary.String() + "\n" + fragments.String() + e.Handover.String()
	if e.Rules != nil {
		text += "\n" + e.Rules.String()
	}
	return text
}
