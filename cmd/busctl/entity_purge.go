package main

import (
	"context"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type purgeCommand[N entityName] struct {
	Name N `embed:""`
	subqueueFlags
	consentFlags
	selectionFlags
}

func (cmd *purgeCommand[N]) Help() string {
	return forKind(cmd.Name, `Locked messages stay, and so do those of fragments that are down. Scheduled ones go only with --state scheduled. Purging a topic purges each of its subscriptions. Examples:

	busctl KIND purge NAME
	busctl KIND purge NAME --where "test = TRUE" --dry-run
	busctl KIND purge NAME --dlq --until 30d --yes`)
}

type purgeView struct {
	Name        string   `json:"name"`
	Purged      uint64   `json:"purged"`
	DryRun      bool     `json:"dry_run,omitzero"`
	Unavailable []uint32 `json:"unavailable_fragments"`
}

func (cmd *purgeCommand[N]) Run(ctx context.Context, c *client.Client, out *output) error {
	entities, name := locate(c, cmd.Name)
	if cmd.asks() {
		cmd.endNow()
	}
	describe := func(r *api.PurgeEntityResponse) (purgeView, string) {
		out.noteDown(r.GetUnavailableFragments(), "they keep their messages")
		return purgeView{cmd.Name.String(), r.GetPurged(), cmd.DryRun, r.GetUnavailableFragments()},
			plural(r.GetPurged(), "message") + " from " + cmd.describe(cmd.Name.String())
	}
	if ok, err := cmd.consent(out, func() (preview, error) {
		counted, err := entities.PreviewPurge(ctx, name, cmd.selection(), cmd.options()...)
		view, what := describe(counted)
		return preview{deed: "remove " + what, json: view, nothing: view.Purged == 0, count: view.Purged}, err
	}); !ok {
		return err
	}
	response, err := entities.PurgeMatching(ctx, name, cmd.selection(), cmd.options()...)
	if err != nil {
		return err
	}
	view, what := describe(response)
	return out.result(view, linef("Removed %s.", what))
}
