package main

import (
	"context"
	"fmt"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type deleteCommand[N entityName] struct {
	Name N `embed:""`
	confirmFlag
}

func (cmd *deleteCommand[N]) contents() string {
	if cmd.Name.kind() == api.Kind_KIND_TOPIC {
		return "its subscriptions and their messages"
	}
	return "its messages"
}

func (cmd *deleteCommand[N]) Help() string {
	return forKind(cmd.Name, `The KIND goes for good, with all `+cmd.contents()+`. Example:

	busctl KIND delete NAME --yes`)
}

func (cmd *deleteCommand[N]) Run(ctx context.Context, c *client.Client, out *output) error {
	entity := fmt.Sprintf("%s %q", cmd.Name.kind().Noun(), cmd.Name)
	if err := cmd.confirm(out, fmt.Sprintf("Delete %s and all %s?", entity, cmd.contents())); err != nil {
		return err
	}
	entities, name := locate(c, cmd.Name)
	response, err := entities.Delete(ctx, name)
	if err != nil {
		return err
	}
	defer out.noteDown(response.PendingFragments, "their data is removed when they return")
	return out.result(struct {
		Name    string   `json:"name"`
		Pending []uint32 `json:"pending_fragments"`
	}{cmd.Name.String(), response.PendingFragments}, linef("Deleted %s.", entity))
}
