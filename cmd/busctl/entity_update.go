package main

import (
	"context"
	"errors"
	"reflect"

	"github.com/busd/busd/client"
)

type updateCommand[N entityName, S settingsFlags] struct {
	Name  N `embed:""`
	Flags S `embed:""`
}

func (cmd *updateCommand[N, S]) Help() string {
	return forKind(cmd.Name, `Settings that are not given stay as they are, and locks are kept. To turn one off, give "off" for a duration or size, an empty name or text, or a switch's --no- form. Examples:

	busctl KIND update NAME --ttl 7d --metadata 'owner: billing'
	busctl KIND update NAME --ttl off --metadata ''
	busctl KIND update NAME --status disabled`)
}

func (cmd *updateCommand[N, S]) AfterApply() error {
	if reflect.ValueOf(cmd.Flags).IsZero() {
		return errors.New("give a setting to change, such as --ttl 7d")
	}
	return nil
}

func (cmd *updateCommand[N, S]) Run(ctx context.Context, c *client.Client, out *output) error {
	entities, name := locate(c, cmd.Name)
	e, err := entities.Update(ctx, name, cmd.Flags.choices()...)
	if err != nil {
		return err
	}
	view := viewEntity(e)
	return out.result(view, view.String())
}
