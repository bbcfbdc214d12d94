package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type deleteCommand[N entityName] struct {
	Name N `embed:""`
	consentFlags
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
	entities, name := locate(c, cmd.Name)
	if ok, err := cmd.consent(out, func() (preview, error) {
		e, err := entities.Get(ctx, name)
		return previewDeletion(out, e, entity), err
	}); !ok {
		return err
	}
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

func previewDeletion(out *output, e *client.Entity, entity string) preview {
	c := cmp.Or(e.GetCounts(), &api.Counts{})
	messages := c.Active + c.Locked + c.Scheduled + c.Deferred + c.Retrying + c.DeadLetter + c.Transfer + c.TransferDeadLetter
	contents := plural(messages, "message")
	if e.GetKind() == api.Kind_KIND_TOPIC {
		contents = plural(int(e.Subscriptions), "subscription") + " and " + contents
	}
	var down []uint32
	for _, f := range e.GetFragments() {
		if !f.Available {
			down = append(down, f.Id)
		}
	}
	out.noteDown(down, "their messages are not counted, and would go too")
	return preview{deed: fmt.Sprintf("delete %s, with %s", entity, contents), json: struct {
		Name        string   `json:"name"`
		Messages    uint64   `json:"messages"`
		DryRun      bool     `json:"dry_run"`
		Unavailable []uint32 `json:"unavailable_fragments"`
	}{e.GetName(), messages, true, down}}
}
