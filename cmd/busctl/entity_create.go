package main

import (
	"context"
	"errors"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// creationFlags are all that can be chosen for a new entity of one kind.
type creationFlags interface {
	choices() []client.Setting
}

type createCommand[N entityName, C creationFlags] struct {
	Name  N `embed:""`
	Flags C `embed:""`
}

var createHelp = map[api.Kind]string{
	api.Kind_KIND_QUEUE: `Examples:

	busctl queue create jobs
	busctl queue create orders --fragments 4 --sessions --dedup-window 10m
	busctl queue create mail --retry-delay 5s --retry-max-delay 10m --ttl 1d`,
	api.Kind_KIND_TOPIC: `A topic copies each message to the subscriptions that select it, and drops one that none does. Examples:

	busctl topic create events
	busctl topic create payments --fragments 4 --dedup-window 10m`,
	api.Kind_KIND_SUBSCRIPTION: `It gets the messages sent from now on. Its first rule is named $Default, and without --filter selects them all. Examples:

	busctl subscription create events audit
	busctl subscription create events large --filter 'qty > 100' --action 'SET review = TRUE'
	busctl subscription create events/subscriptions/billing --forward-to invoices`,
}

func (cmd *createCommand[N, C]) Help() string { return createHelp[cmd.Name.kind()] }

func (cmd *createCommand[N, C]) Run(ctx context.Context, c *client.Client, out *output) error {
	entities, name := locate(c, cmd.Name)
	e, err := entities.Create(ctx, name, cmd.Flags.choices()...)
	if err != nil {
		return err
	}
	view, stores := viewEntity(e), map[uint32]bool{}
	defer out.noteDown(view.down(), "they take messages once their stores return")
	if e.Kind == api.Kind_KIND_SUBSCRIPTION {
		return out.result(view, linef("Created subscription %q with %s.", e.Name, plural(len(e.Rules), "rule")))
	}
	for _, f := range view.Fragments {
		stores[f.Store] = true
	}
	fragments := plural(len(view.Fragments), "fragment")
	if len(stores) < len(view.Fragments) {
		defer out.notef("%s share %s, and a store that fails stops all of its fragments; "+
			"`busctl cluster add-stores` adds more",
			fragments, plural(len(stores), "store"))
	}
	return out.result(view, linef("Created %s %q with %s on %s.", view.Kind, e.Name, fragments, plural(len(stores), "store")))
}

type subscriptionCreation struct {
	SQL     sqlFlags `embed:""`
	NoRules bool     `help:"Begin with no rule, and so select nothing until one is added."`
	subscriptionSettings
}

func (f subscriptionCreation) AfterApply() error {
	if f.NoRules && f.SQL.given() {
		return errors.New("--no-rules does not go with --filter, --action or --param")
	}
	return nil
}

func (f subscriptionCreation) choices() []client.Setting {
	choices := f.subscriptionSettings.choices()
	switch {
	case f.NoRules:
		return append(choices, client.Rules())
	case f.SQL.given():
		return append(choices, client.Rules(f.SQL.rule(api.DefaultRule)))
	default:
		return choices
	}
}
