package main

import (
	"context"

	"github.com/busd/busd/client"
)

type purgeCommand[N entityName] struct {
	Name N `embed:""`
	subqueueFlags
	confirmFlag
}

func (cmd *purgeCommand[N]) Help() string {
	return forKind(cmd.Name, `Locked and scheduled messages stay, and so do those of fragments that are down. Purging a topic purges each of its subscriptions. Examples:

	busctl KIND purge NAME
	busctl KIND purge NAME --dlq --yes`)
}

func (cmd *purgeCommand[N]) Run(ctx context.Context, c *client.Client, out *output) error {
	place := cmd.describe(cmd.Name.String())
	if err := cmd.confirm(out, "Remove the messages in "+place+"?"); err != nil {
		return err
	}
	entities, name := locate(c, cmd.Name)
	response, err := entities.Purge(ctx, name, cmd.options()...)
	if err != nil {
		return err
	}
	defer out.noteDown(response.UnavailableFragments, "they keep their messages")
	return out.result(struct {
		Name        string   `json:"name"`
		Purged      uint64   `json:"purged"`
		Unavailable []uint32 `json:"unavailable_fragments"`
	}{cmd.Name.String(), response.Purged, response.UnavailableFragments},
		linef("Removed %s from %s.", plural(response.Purged, "message"), place))
}
