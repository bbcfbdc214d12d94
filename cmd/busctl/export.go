package main

import (
	"context"

	"go.yaml.in/yaml/v3"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
	"github.com/busd/busd/topology"
)

type exportCommand struct{}

func (exportCommand) Help() string {
	return `It has every setting and rule. For messages, see export-messages. Example:

	busctl export > topology.yaml`
}

func (exportCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	file, err := topology.Export(ctx, remoteBroker{c})
	if err != nil {
		return err
	}
	if len(file) > topology.MaxFileBytes {
		out.notef("the file is %s; split it before you apply it", api.OverLimit(len(file), topology.MaxFileBytes))
	}
	var tree map[string]any // JSON is YAML too, so apply reads either
	if out.json {
		if err := yaml.Unmarshal(file, &tree); err != nil {
			return err
		}
	}
	return out.result(tree, string(file))
}
