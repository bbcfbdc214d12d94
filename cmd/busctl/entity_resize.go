package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type resizeCommand[N entityName] struct {
	Name      N    `embed:""`
	Fragments int  `required:"" placeholder:"N" help:"How many it is to have, in each region if it has any."`
	Wait      bool `help:"Also wait until the old fragments have handed over every key that moves."`
	confirmFlag
}

func (cmd *resizeCommand[N]) Help() string {
	return forKind(cmd.Name, `Traffic goes on, and each key keeps its order. It returns once new sends use the new fragments; the broker sees the rest through, and "show" tells how far that is. Examples:

	busctl KIND resize NAME --fragments 16
	busctl KIND resize NAME --fragments 16 --wait`)
}

func (cmd *resizeCommand[N]) Run(ctx context.Context, c *client.Client, out *output) error {
	entities, name := locate(c, cmd.Name)
	before, err := entities.Get(ctx, name)
	if err != nil {
		return err
	}
	settings := []client.Setting{client.Fragments(cmd.Fragments), client.ConfirmPartitioning()}
	if _, err := entities.Update(ctx, name, append(settings, client.ValidateOnly())...); err != nil {
		return err
	}
	if before.Settings.GetFragments() == 1 && cmd.Fragments > 1 {
		warning := fmt.Sprintf("%q has one fragment. With more, %s.", before.Name, api.PartitioningWarning)
		if err := cmd.confirm(out, warning); err != nil {
			return err
		}
	}
	if _, err := entities.Update(ctx, name, settings...); err != nil {
		return err
	}
	after, err := awaitHandover(ctx, entities, name, cmd.Wait, out)
	if err != nil {
		return err
	}
	count := plural(cmd.Fragments, "fragment")
	if len(after.Settings.GetRegions().GetItems()) > 1 {
		count += " in each region"
	}
	if group := after.Settings.GetPartitionGroup(); group != "" {
		count += fmt.Sprintf(", like all of partition group %q", group)
	}
	text := linef("%s %q has %s.", strings.TrimSuffix(label(after.Kind.Noun()), ":"), after.Name, count)
	if after.Handover.Left() > 0 {
		text += linef("New sends use them all. The handover goes on: %s.", after.Handover.Summary())
	}
	return out.result(viewEntity(after), text)
}

// awaitHandover shows a handover's progress, until sends go by the new routing or, with drained, until it ends.
func awaitHandover(ctx context.Context, entities client.Entities, name string, drained bool, out *output) (*client.Entity, error) {
	bar := newProgress(out, "Handing over", inItems)
	defer bar.clear()
	var most uint64
	var told string
	return entities.AwaitHandover(ctx, name, func(h *client.Handover) bool {
		if h.Stage == api.Handover_STAGE_DRAINING && !drained {
			return h.Left() > 0 || h.Obstacle != "" // until then, it has yet to look
		}
		// Said once, and again for each new obstacle.
		if news := fmt.Sprint(h.Stage, h.Obstacle); news != told && h.Left()+h.RecordsCopied+uint64(len(h.Obstacle)) > 0 {
			told = news
			bar.clear()
			out.notef("The handover is under way: %s.", h.Summary())
		}
		most = max(most, h.Left())
		bar.show(int64(h.RecordsCopied+most-h.Left()), int64(most))
		return false
	})
}

type handoverView struct {
	Stage         string             `json:"stage"`
	Summary       string             `json:"summary"`
	RecordsCopied uint64             `json:"dedup_records_copied,omitzero"`
	Obstacle      string             `json:"obstacle,omitzero"`
	Waiting       []handoverWaitView `json:"waiting,omitzero"`
}

type handoverWaitView struct {
	Entity   string `json:"entity"`
	Fragment uint32 `json:"fragment"`
	Messages uint64 `json:"messages"`
	Sessions uint64 `json:"sessions"`
	Session  string `json:"session,omitzero"`
	Holder   string `json:"holder,omitzero"`
}

func viewHandover(h *client.Handover) *handoverView {
	if h == nil {
		return nil
	}
	view := &handoverView{Stage: "preparing", Summary: h.Summary(), RecordsCopied: h.RecordsCopied, Obstacle: h.Obstacle}
	if h.Stage == api.Handover_STAGE_DRAINING {
		view.Stage = "draining"
	}
	for _, w := range h.Waiting {
		view.Waiting = append(view.Waiting, handoverWaitView{w.Entity, w.Fragment, w.Messages, w.Sessions, w.Session, w.Holder})
	}
	return view
}

// String is the table of what it waits for.
func (h *handoverView) String() string {
	if h == nil || len(h.Waiting) == 0 {
		return ""
	}
	var waits table
	waits.add("HANDOVER WAITS FOR", "FRAGMENT", "MESSAGES", "SESSIONS", "SUCH AS", "HELD BY")
	for _, w := range h.Waiting {
		waits.add(w.Entity, w.Fragment, w.Messages, w.Sessions, w.Session, w.Holder)
	}
	return "\n" + waits.String()
}
