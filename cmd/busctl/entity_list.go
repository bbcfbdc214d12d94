package main

import (
	"context"
	"fmt"

	"github.com/busd/busd/client"
)

// A listScope is the arguments that narrow a list.
type listScope interface{ topic() string }

type everywhere struct{}

func (everywhere) topic() string { return "" }

type inTopic struct {
	Topic string `arg:"" optional:"" help:"List only this topic's."`
}

func (s inTopic) topic() string { return s.Topic }

type listCommand[N entityName, L listScope] struct {
	Scope L `embed:""`
}

func (*listCommand[N, L]) Help() string {
	return forKind(*new(N), `Examples:

	busctl KIND list
	busctl KIND list --json | jq -r '.[].name'`)
}

func (cmd *listCommand[N, L]) Run(ctx context.Context, c *client.Client, out *output) error {
	entities, err := entitiesOf(c, (*new(N)).kind(), cmd.Scope.topic()).List(ctx)
	if err != nil {
		return err
	}
	var t table
	t.add("NAME", "FRAGMENTS", "ACTIVE", "LOCKED", "DEAD-LETTER", "OTHER", "STATUS")
	views := make([]entityView, len(entities))
	for i, e := range entities {
		views[i] = viewEntity(e)
		fragments, counts := fmt.Sprint(len(e.Fragments)), views[i].Counts
		if down := len(views[i].down()); down > 0 {
			fragments += fmt.Sprintf(" (%d unavailable)", down)
		}
		t.add(e.Name, fragments, counts.Active, counts.Locked, counts.DeadLetter, counts.other(), status(e.Settings.GetStatus()))
	}
	return out.result(views, t.String())
}
