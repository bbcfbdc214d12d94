package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type queueCommands struct {
	Create queueCreateCommand `cmd:"" help:"Create a queue."`
	Show   queueShowCommand   `cmd:"" help:"Show a queue's settings, counts and fragments."`
	List   queueListCommand   `cmd:"" help:"List the queues."`
	Update queueUpdateCommand `cmd:"" help:"Change a queue's settings."`
	Purge  queuePurgeCommand  `cmd:"" help:"Remove a queue's messages."`
	Delete queueDeleteCommand `cmd:"" help:"Remove a queue and its messages."`
}

type queueName struct {
	Name string `arg:"" help:"The queue."`
}

type queueView struct {
	Name      string         `json:"name"`
	Settings  settingsView   `json:"settings"`
	CreatedAt time.Time      `json:"created_at"`
	UpdatedAt time.Time      `json:"updated_at"`
	Counts    countsView     `json:"counts"`
	Fragments []fragmentView `json:"fragments"`
}

type countsView struct {
	Active     uint64 `json:"active"`
	Locked     uint64 `json:"locked"`
	Scheduled  uint64 `json:"scheduled"`
	Deferred   uint64 `json:"deferred"`
	DeadLetter uint64 `json:"dead_letter"`
	Bytes      uint64 `json:"bytes"`
}

type fragmentView struct {
	ID        uint32 `json:"id"`
	Store     uint32 `json:"store"`
	Available bool   `json:"available"`
	countsView
}

func viewQueue(q *client.Entity) queueView {
	view := queueView{
		Name: q.Name, Settings: viewSettings(q.Settings), Counts: viewCounts(q.Counts),
		CreatedAt: q.CreatedAt.AsTime(), UpdatedAt: q.UpdatedAt.AsTime(),
	}
	for _, f := range q.Fragments {
		view.Fragments = append(view.Fragments, fragmentView{f.Id, f.Store, f.Available, viewCounts(f.Counts)})
	}
	return view
}

func viewCounts(c *api.Counts) countsView {
	return countsView{c.GetActive(), c.GetLocked(), c.GetScheduled(), c.GetDeferred(), c.GetDeadLetter(), c.GetBytes()}
}

func (q queueView) down() (fragments []uint32) {
	for _, f := range q.Fragments {
		if !f.Available {
			fragments = append(fragments, f.ID)
		}
	}
	return fragments
}

func (q queueView) String() string {
	var summary, fragments table
	summary.add("Queue:", q.Name)
	q.Settings.addTo(&summary)
	messages := fmt.Sprintf("%d active, %d locked, %d dead-lettered (%s)",
		q.Counts.Active, q.Counts.Locked, q.Counts.DeadLetter, humanize.IBytes(q.Counts.Bytes))
	if down := len(q.down()); down > 0 {
		messages += ", not counting " + plural(down, "unavailable fragment")
	}
	summary.add("Messages:", messages)

	fragments.add("FRAGMENT", "STORE", "STATE", "ACTIVE", "LOCKED", "DEAD-LETTER")
	for _, f := range q.Fragments {
		if f.Available {
			fragments.add(f.ID, f.Store, "available", f.Active, f.Locked, f.DeadLetter)
		} else {
			fragments.add(f.ID, f.Store, "UNAVAILABLE", "?", "?", "?")
		}
	}
	return summary.String() + "\n" + fragments.String()
}
