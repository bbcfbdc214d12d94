package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type pinCommands struct {
	Add    pinAddCommand    `cmd:"" help:"Give a key, or all keys with a prefix, fragments of their own."`
	Remove pinRemoveCommand `cmd:"" help:"Send a pin's keys to the shared fragments again."`
}

type pinName struct {
	Entity string `arg:"" help:"The queue or topic."`
	Key    string `arg:"" help:"The key, as the key expression gives it if there is one."`
	Prefix bool   `help:"Mean all keys that begin so."`
}

type pinAddCommand struct {
	pinName
	Fragments uint32  `default:"1" placeholder:"N" help:"How many it gets (default 1). A whole key uses more than one only as a hot key."`
	Store     *uint32 `placeholder:"N" help:"The store that they are made on."`
}

func (pinAddCommand) Help() string {
	return `It works under traffic, and keeps each key's order. A pin of the same keys is replaced. Examples:

	busctl pin add orders acme --store 3
	busctl pin add orders 1001_ --prefix --fragments 2`
}

func (cmd *pinAddCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	pin := &client.Pin{Key: cmd.Key, Prefix: cmd.Prefix, Fragments: cmd.Fragments, Store: cmd.Store}
	e, err := changeKeys(ctx, c, cmd.Entity, client.AddPin(pin))
	if err != nil {
		return err
	}
	var places []string
	for _, f := range e.Fragments {
		if f.Pin.Covers(pin) {
			places = append(places, fmt.Sprintf("fragment %d on store %d", f.Id, f.Store))
		}
	}
	return out.result(viewEntity(e), linef("Pinned the %s to %s.", pin.Label(), strings.Join(places, ", ")))
}

// changeKeys returns once new sends go by the change.
func changeKeys(ctx context.Context, c *client.Client, entity string, change client.Setting) (*client.Entity, error) {
	if _, err := c.Entities().Update(ctx, entity, change); err != nil {
		return nil, err
	}
	return c.Entities().AwaitHandover(ctx, entity, func(h *client.Handover) bool { return h.Stage == api.Handover_STAGE_DRAINING })
}

type pinRemoveCommand struct{ pinName }

func (pinRemoveCommand) Help() string {
	return `Its fragments stay, are drained as usual, and serve the next pin. Example:

	busctl pin remove orders acme`
}

func (cmd *pinRemoveCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	pin := &client.Pin{Key: cmd.Key, Prefix: cmd.Prefix}
	e, err := c.Entities().Get(ctx, cmd.Entity)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(e.Settings.GetPins().GetItems(), pin.Covers) {
		return fmt.Errorf("%q has no pin of the %s; `busctl %s show` lists its pins", e.Name, pin.Label(), e.Kind.Noun())
	}
	if e, err = changeKeys(ctx, c, cmd.Entity, client.RemovePin(pin)); err != nil {
		return err
	}
	return out.result(viewEntity(e), linef("Removed the pin of the %s.", pin.Label()))
}
