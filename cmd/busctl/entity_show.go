package main

import (
	"context"

	"github.com/busd/busd/client"
)

type showCommand[N entityName] struct {
	Name N `embed:""`
}

func (cmd *showCommand[N]) Help() string {
	return forKind(cmd.Name, `Each message is in one count only. Counts leave out the fragments that are unavailable, and a topic's include its subscriptions'. Examples:

	busctl KIND show NAME
	busctl KIND show NAME --json | jq .counts.active`)
}

func (cmd *showCommand[N]) Run(ctx context.Context, c *client.Client, out *output) error {
	entities, name := locate(c, cmd.Name)
	e, err := entities.Get(ctx, name)
	if err != nil {
		return err
	}
	view := viewEntity(e)
	return out.result(view, view.String())
}
