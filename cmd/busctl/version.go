package main

import (
	"cmp"
	"context"

	"github.com/busd/busd/client"
	"github.com/busd/busd/internal/version"
)

type versionCommand struct{}

func (versionCommand) Help() string {
	return `If busd cannot be asked, it says why and still succeeds. Example:

	busctl version`
}

func (versionCommand) Run(ctx context.Context, cli *commands, out *output) error {
	flags := cli.connectionFlags
	flags.RetryFor = duration{}
	view := struct {
		Client string `json:"client"`
		Server string `json:"server,omitzero"`
	}{Client: version.Release()}
	c, err := flags.connect(out)
	if err == nil {
		view.Server, err = askVersion(ctx, c)
	}
	text := linef("%s", version.Line("busctl"))
	if err != nil {
		defer out.notef("busd's version is unknown: %v%s", err, flags.advise(err))
	} else {
		text += linef("busd %s at %s", view.Server, cmp.Or(flags.Server, defaultServer))
	}
	return out.result(view, text)
}

func askVersion(ctx context.Context, c *client.Client) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, hintTime)
	defer cancel()
	return c.ServerVersion(ctx)
}
