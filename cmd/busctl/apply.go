package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
	"github.com/busd/busd/topology"
)

type applyCommand struct {
	File   string `arg:"" help:"A YAML file of queues, topics, subscriptions and rules, or - for standard input."`
	DryRun bool   `help:"Check the file and show the difference, but change nothing."`
	Prune  bool   `help:"Delete the entities that the file lacks, with their messages, and the rules that a list of rules lacks."`
	confirmFlag
}

func (applyCommand) Help() string {
	return `The whole file is checked before anything changes. Its keys are the flags of "queue create"; a setting that it leaves out stays as it is. For example:

	queues:
	  - name: orders
	    fragments: 4
	    lock: 30s
	topics:
	  - name: events
	    subscriptions:
	      - name: large
	        rules:
	          - name: over-100
	            filter: total > 100

Examples:

	busctl apply topology.yaml --dry-run
	busctl apply topology.yaml`
}

func (cmd *applyCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	file, err := cmd.read()
	if err != nil {
		return err
	}
	plan, err := file.Plan(ctx, remoteBroker{c}, cmd.Prune)
	if mistakes, ok := errors.AsType[topology.FileErrors](err); ok {
		for _, mistake := range mistakes {
			fmt.Fprint(out.stderr, linef("%s", mistake))
		}
		return fmt.Errorf("the file has %s; nothing was changed", plural(len(mistakes), "mistake"))
	}
	if err != nil {
		return err
	}

	ask := plan.Destroys() && !cmd.DryRun && !cmd.Yes
	if !out.json {
		if err := out.write([]byte(showPlan(plan))); err != nil {
			return err
		}
	}
	if ask {
		if out.json || !isTerminal(os.Stdout) { // whoever answers must see it
			fmt.Fprint(out.stderr, showPlan(plan))
		}
		if err := cmd.confirm(out, "--prune deletes these for good."); err != nil {
			return err
		}
	}

	summary := linef("Applied %s.", plural(len(plan.Changes), "change"))
	switch {
	case len(plan.Changes) == 0:
		summary = linef("Nothing to change.")
	case cmd.DryRun:
		summary = linef("Dry run: %s not applied.", plural(len(plan.Changes), "change"))
	default:
		if err := plan.Apply(ctx, remoteBroker{c}); err != nil {
			return err
		}
	}
	return out.result(struct {
		*topology.Plan
		DryRun bool `json:"dry_run"`
	}{plan, cmd.DryRun}, summary)
}

func (cmd *applyCommand) read() (*topology.File, error) {
	if cmd.File == "-" {
		return topology.Parse("stdin", os.Stdin)
	}
	return topology.Read(cmd.File)
}

func showPlan(plan *topology.Plan) string {
	var text strings.Builder
	for _, change := range plan.Changes {
		text.WriteString(linef("%s", change))
		for _, detail := range change.Details {
			text.WriteString(linef("    %s", detail))
		}
	}
	for _, warning := range plan.Warnings {
		text.WriteString(linef("warning: %s", warning))
	}
	return text.String()
}

// remoteBroker is a [topology.Broker].
type remoteBroker struct{ client *client.Client }

func (b remoteBroker) List(ctx context.Context) ([]*api.Entity, error) {
	return b.client.Entities().List(ctx)
}

// of manages entities of a kind, by their whole names.
func (b remoteBroker) of(kind api.Kind) client.Entities {
	switch kind {
	case api.Kind_KIND_QUEUE:
		return b.client.Queues()
	case api.Kind_KIND_TOPIC:
		return b.client.Topics()
	default:
		return b.client.Entities()
	}
}

func settingsOf(settings *api.Settings, validateOnly bool) []client.Setting {
	if validateOnly {
		return []client.Setting{client.Settings(settings), client.ValidateOnly()}
	}
	return []client.Setting{client.Settings(settings)}
}

func (b remoteBroker) Create(ctx context.Context, r *api.CreateEntityRequest) error {
	settings := settingsOf(r.Settings, r.ValidateOnly)
	if r.NoRules || len(r.Rules) > 0 {
		settings = append(settings, client.Rules(r.Rules...))
	}
	_, err := b.of(r.Kind).Create(ctx, r.Name, settings...)
	return err
}

func (b remoteBroker) Update(ctx context.Context, r *api.UpdateEntityRequest) error {
	_, err := b.of(r.Kind).Update(ctx, r.Name, settingsOf(r.Settings, r.ValidateOnly)...)
	return err
}

func (b remoteBroker) ChangeRules(ctx context.Context, r *api.ChangeRulesRequest) error {
	_, err := b.client.ChangeRules(ctx, r.Subscription, r.Remove, r.Add...)
	return err
}

func (b remoteBroker) Delete(ctx context.Context, r *api.DeleteEntityRequest) error {
	_, err := b.of(r.Kind).Delete(ctx, r.Name)
	return err
}
