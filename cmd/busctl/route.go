package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type routeCommand struct {
	Entity string `arg:"" help:"The queue or topic."`
	Body   string `arg:"" optional:"" help:"The message's body, for a key expression that reads it."`
	Keys   string `xor:"input" placeholder:"FILE" help:"Show the spread of a file with a key on each line; - reads standard input."`
	File   string `xor:"input" short:"f" placeholder:"FILE" help:"Show the spread of a JSON Lines file of messages, as send takes."`
	messageFlags
	Then previewFlags `embed:"" group:"To compare with other settings:"`

	sample *client.Message
	then   []client.Setting
}

type previewFlags struct {
	Fragments *uint32 `placeholder:"N" help:"Another count."`
	strategyFlags
	Pin    []string `sep:"none" placeholder:"KEY" help:"A key to pin; repeatable."`
	HotKey []string `sep:"none" placeholder:"KEY=N" help:"A key to spread over N fragments, without order; repeatable."`
}

func (routeCommand) Help() string {
	return `Describe a message as for send, or give a file. Nothing is sent or changed. Examples:

	busctl route orders --key cust-9
	busctl route orders '{"tenant":"acme"}' --prop user=ann
	busctl route orders --keys keys.txt --fragments 16
	busctl peek orders --count 10000 --json | busctl route orders --file - --key-expr tenant

The skew is the busiest shared fragment's load over their mean, so 1 is even. The exit code is 1 if a message would be refused.`
}

func (cmd *routeCommand) AfterApply() (err error) {
	if cmp.Or(cmd.Keys, cmd.File) != "" && (cmd.Body != "" || cmd.given()) {
		return errors.New("describe one message, or give a file, but not both")
	}
	if cmd.Body != "" && !cmd.given() && !strings.ContainsAny(cmd.Body, "{[") {
		return fmt.Errorf("%.40q would be the body; to route a key, write --key before it", cmd.Body)
	}
	if cmd.sample, err = cmd.message(cmd.Body, ""); err == nil {
		cmd.then, err = cmd.Then.settings()
	}
	return err
}

func (f previewFlags) settings() (settings []client.Setting, _ error) {
	if reflect.ValueOf(f).IsZero() {
		return nil, nil
	}
	for _, key := range f.Pin {
		settings = append(settings, client.AddPin(&client.Pin{Key: key}))
	}
	for _, text := range f.HotKey {
		at := strings.LastIndexByte(text, '=')
		fragments, err := strconv.ParseUint(text[at+1:], 10, 32)
		if at < 0 || err != nil {
			return nil, fmt.Errorf("--hot-key %.130q: write KEY=N, such as acme=4", text)
		}
		settings = append(settings, client.AddHotKey(&client.HotKey{Key: text[:at], Fragments: uint32(fragments)}))
	}
	return append(settings, client.Settings(&api.Settings{Fragments: f.Fragments, KeyExpr: f.KeyExpr, Partitioner: f.Partitioner})), nil
}

func (cmd *routeCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	if cmp.Or(cmd.Keys, cmd.File) != "" {
		return cmd.preview(ctx, c, out)
	}
	response, err := c.Route(ctx, cmd.Entity, []*client.Message{cmd.sample}, cmd.then...)
	if err != nil {
		return err
	}
	now := response.Now.Destinations[0]
	if now.Error != nil {
		return fmt.Errorf("it would be refused: %w", now.Error)
	}
	view := viewDestination(now)
	text := view.String()
	if response.Then != nil {
		then := response.Then.Destinations[0]
		if then.Error != nil {
			return fmt.Errorf("with those settings it would be refused: %w", then.Error)
		}
		view.Then, view.Refusal = viewDestination(then), response.Refusal
		text += "With those settings:\n" + view.Then.String() + showRefusal(response.Refusal)
	}
	return out.result(view, text)
}

func showRefusal(refusal string) string {
	if refusal == "" {
		return ""
	}
	return linef("Those settings are for a new entity only: %s.", refusal)
}

// A destinationView has null for no key, and for any fragment.
type destinationView struct {
	Key      *string          `json:"key"`
	Fragment *uint32          `json:"fragment"`
	Why      []string         `json:"why"`
	Then     *destinationView `json:"then,omitzero"`
	Refusal  string           `json:"refusal,omitzero"`
}

func viewDestination(d *api.Destination) *destinationView {
	return &destinationView{Key: d.Key, Fragment: d.Fragment, Why: d.Why}
}

func (d *destinationView) String() string {
	text := "Any fragment.\n"
	if d.Fragment != nil {
		text = linef("Fragment %d.", *d.Fragment)
	}
	for _, step := range d.Why {
		text += linef("  %s", step)
	}
	return text
}
