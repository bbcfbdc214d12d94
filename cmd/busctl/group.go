package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/busd/busd/client"
)

type groupCommands struct {
	Show groupShowCommand `cmd:"" help:"List the members of an entity's consumer group, with their fragments."`
}

type groupShowCommand struct {
	Entity string `arg:"" help:"The queue, or TOPIC/subscriptions/NAME."`
}

func (groupShowCommand) Help() string {
	return `A member awaits a fragment until its last owner has given it up and all its locks have ended. Examples:

	busctl group show orders
	busctl group show events/subscriptions/audit --json`
}

type memberView struct {
	Name     string   `json:"name"`
	Owns     []uint32 `json:"owns"`
	Awaits   []uint32 `json:"awaits"`
	GivingUp []uint32 `json:"giving_up"`
}

func (cmd *groupShowCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	members, err := c.Members(ctx, cmd.Entity)
	if err != nil {
		return err
	}
	if len(members) == 0 {
		return out.result([]memberView{}, linef("The group of %s has no members.", cmd.Entity))
	}
	var views []memberView
	var t table
	t.add("MEMBER", "OWNS", "AWAITS", "GIVING UP")
	for _, m := range members {
		v := memberView{m.Name, m.Owned, without(m.Assigned, m.Owned), without(m.Owned, m.Assigned)}
		views = append(views, v)
		t.add(v.Name, commaList(v.Owns), commaList(v.Awaits), commaList(v.GivingUp))
	}
	return out.result(views, t.String())
}

func without(all, some []uint32) []uint32 {
	return slices.DeleteFunc(slices.Clone(all), func(n uint32) bool { return slices.Contains(some, n) })
}

func commaList(numbers []uint32) string {
	return cmp.Or(strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ","), "-")
}
