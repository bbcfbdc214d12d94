package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type clusterStatusCommand struct{}

func (clusterStatusCommand) Help() string {
	return `Examples:

	busctl cluster status
	busctl cluster status --json | jq '.nodes[] | select(.reachable | not)'`
}

func (clusterStatusCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	status, err := c.Cluster().Status(ctx)
	if err != nil {
		return err
	}
	return printCluster(out, status)
}

type clusterView struct {
	ID      string      `json:"id"`
	Nodes   []nodeView  `json:"nodes"`
	Stores  []storeView `json:"stores"`
	Catalog storeView   `json:"catalog"`
	Pending []string    `json:"pending"`
}

type nodeView struct {
	Name          string   `json:"name"`
	Zone          string   `json:"zone,omitempty"`
	Regions       []string `json:"regions,omitempty"`
	Address       string   `json:"address"`
	PeerAddress   string   `json:"peer_address,omitempty"`
	State         string   `json:"state"`
	Reachable     bool     `json:"reachable"`
	Leaders       uint32   `json:"leaders"`
	Replicas      uint32   `json:"replicas"`
	DiskFreeBytes uint64   `json:"disk_free_bytes"`
}

type replicaView struct {
	Node          string `json:"node"`
	State         string `json:"state"`
	Reason        string `json:"reason,omitempty"`
	Voter         bool   `json:"voter"`
	Lag           uint64 `json:"lag"`
	DiskFreeBytes uint64 `json:"disk_free_bytes"`
}

func (r replicaView) String() string {
	var notes []string
	if r.State != "serving" {
		notes = append(notes, r.State)
	}
	if !r.Voter {
		notes = append(notes, "no vote")
	}
	if r.Lag > 0 {
		notes = append(notes, fmt.Sprint("lag ", r.Lag))
	}
	if len(notes) == 0 {
		return r.Node
	}
	return fmt.Sprintf("%s (%s)", r.Node, strings.Join(notes, ", "))
}

func printCluster(out *output, status *api.Cluster) error {
	view := clusterView{ID: status.Id, Catalog: viewStore(status.Catalog), Pending: status.Pending}
	var nodes, stores table
	regional := regionColumn(slices.ContainsFunc(status.Nodes, func(n *api.Node) bool { return len(n.Regions) > 0 }))
	regional.add(&nodes, "REGION", "NODE", "STATE", "ZONE", "ADDRESS", "LEADERS", "REPLICAS", "DISK FREE")
	for _, node := range status.Nodes {
		n := nodeView{
			Name: node.Name, Zone: node.Zone, Regions: node.Regions, Address: node.Address, PeerAddress: node.PeerAddress, State: enumWord(node.State, "NODE_STATE_"),
			Reachable: node.Reachable, Leaders: node.Leaders, Replicas: node.Replicas, DiskFreeBytes: node.DiskFreeBytes,
		}
		view.Nodes = append(view.Nodes, n)
		state, free := n.State, humanize.IBytes(n.DiskFreeBytes)
		if !n.Reachable {
			state, free = strings.TrimPrefix(state+", unreachable", "active, "), "?"
		}
		regional.add(&nodes, strings.Join(n.Regions, ","), n.Name, state, cmp.Or(n.Zone, "-"), n.Address, n.Leaders, n.Replicas, free)
	}

	var remarks string
	regional.add(&stores, "REGION", "STORE", "STATE", "LEADER", "MESSAGES", "REPLICAS")
	addStore := func(name, messages string, s storeView) {
		var replicas []string
		for _, r := range s.Replicas {
			if replicas = append(replicas, r.String()); r.Reason != "" && r.Reason != s.Reason {
				remarks += linef("%s on %s: %s", name, r.Node, r.Reason)
			}
		}
		if regional.add(&stores, s.Region, strings.TrimPrefix(name, "store "), s.State, cmp.Or(s.Leader, "-"), messages, strings.Join(replicas, ", ")); s.Reason != "" {
			remarks += linef("%s: %s", name, s.Reason)
		}
	}
	addStore("catalog", "-", view.Catalog)
	for _, store := range status.Stores {
		s, messages := viewStore(store), "?"
		if view.Stores = append(view.Stores, s); s.Available {
			messages = humanize.IBytes(s.MessageBytes)
		}
		addStore(fmt.Sprint("store ", s.ID), messages, s)
	}
	if len(status.Nodes) > 1 {
		for _, remark := range thinRegions(status) {
			remarks += linef("%s", remark)
		}
	}
	for _, step := range status.Pending {
		remarks += linef("Pending: %s", step)
	}
	if remarks != "" {
		remarks = "\n" + remarks
	}
	return out.result(view, nodes.String()+"\n"+stores.String()+remarks)
}

func enumWord(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(value.String(), prefix))
}
