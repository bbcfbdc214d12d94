package main

import (
	"context"
	"strings"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type connectionsCommand struct {
	Entity string `arg:"" optional:"" help:"List only those that have sent to it or received from it."`
	Limit  count  `default:"1000" placeholder:"N" help:"The most to list (default ${default}, at most 10,000)."`
}

func (connectionsCommand) Help() string {
	return `Lists the gRPC and AMQP connections of every node, oldest first. A connection's address is its name in 'busctl locks'. Examples:

	busctl connections
	busctl connections orders --json | jq -r '.[].address'`
}

type connectionView struct {
	Node         string    `json:"node"`
	Protocol     string    `json:"protocol"`
	Address      string    `json:"address"`
	ConnectedAt  time.Time `json:"connected_at"`
	Key          string    `json:"key"`
	Client       string    `json:"client"`
	SendsTo      []string  `json:"sends_to"`
	ReceivesFrom []string  `json:"receives_from"`
}

func (cmd *connectionsCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	response, err := c.Monitor().Connections(ctx, &api.ListConnectionsRequest{Entity: cmd.Entity, Limit: cmd.Limit.wire()})
	if err != nil {
		return err
	}
	var t table
	var views []connectionView
	t.add("ADDRESS", "NODE", "PROTOCOL", "AGE", "KEY", "SENDS TO", "RECEIVES FROM", "CLIENT")
	for _, c := range response.Connections {
		views = append(views, connectionView{c.Node, c.Protocol, c.Address, c.ConnectedAt.AsTime(), c.Key, c.Client, c.SendsTo, c.ReceivesFrom})
		t.add(c.Address, c.Node, c.Protocol, formatAge(time.Since(c.ConnectedAt.AsTime())), orDash(c.Key),
			orDash(strings.Join(c.SendsTo, ",")), orDash(strings.Join(c.ReceivesFrom, ",")), orDash(c.Client))
	}
	if len(response.UnreachableNodes) > 0 {
		defer out.notef("nodes that did not answer: %s; their connections are left out", strings.Join(response.UnreachableNodes, " "))
	}
	if int(response.Matched) > len(views) {
		defer out.notef("these are %d of %d; see --limit", len(views), response.Matched)
	}
	return out.result(views, t.String())
}
