package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/busd/busd/client"
)

type hotKeyCommands struct {
	Add    hotKeyAddCommand    `cmd:"" help:"Spread a key over several fragments."`
	Remove hotKeyRemoveCommand `cmd:"" help:"Keep a key on one fragment again."`
}

type hotKeyName struct {
	Entity string `arg:"" help:"The queue or topic."`
	Key    string `arg:"" help:"The key, as the key expression gives it if there is one."`
}

type hotKeyAddCommand struct {
	hotKeyName
	Fragments uint32 `required:"" placeholder:"N" help:"How many of the shared fragments, or of its pin's, it is spread over."`
	By        string `xor:"order" placeholder:"EXPR" help:"Its messages with one value of this stay together and in order."`
	Unordered bool   `xor:"order" help:"Give up its order."`
}

func (hotKeyAddCommand) Help() string {
	return `It works under traffic, and messages keep their key. An earlier spread of the key is replaced. Examples:

	busctl hot-key add orders acme --fragments 4 --by user
	busctl hot-key add clicks homepage --fragments 8 --unordered`
}

func (cmd *hotKeyAddCommand) AfterApply() error {
	if strings.TrimSpace(cmd.By) == "" && !cmd.Unordered {
		return errors.New("say which order to keep with --by EXPR, or give it up with --unordered")
	}
	return nil
}

func (cmd *hotKeyAddCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	hot := &client.HotKey{Key: cmd.Key, Fragments: cmd.Fragments, By: cmd.By}
	e, err := changeKeys(ctx, c, cmd.Entity, client.AddHotKey(hot))
	if err != nil {
		return err
	}
	return out.result(viewEntity(e), linef("Spread %s.", viewHotKey(hot)))
}

type hotKeyRemoveCommand struct{ hotKeyName }

func (hotKeyRemoveCommand) Help() string {
	return `Example:

	busctl hot-key remove orders acme`
}

func (cmd *hotKeyRemoveCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	e, err := c.Entities().Get(ctx, cmd.Entity)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(e.Settings.GetHotKeys().GetItems(), func(hot *client.HotKey) bool { return hot.Key == cmd.Key }) {
		return fmt.Errorf("%q has no hot key %q; `busctl %s show` lists its hot keys", e.Name, cmd.Key, e.Kind.Noun())
	}
	if e, err = changeKeys(ctx, c, cmd.Entity, client.RemoveHotKey(cmd.Key)); err != nil {
		return err
	}
	return out.result(viewEntity(e), linef("%q is no longer spread.", cmd.Key))
}
