package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type storeCommands struct {
	List    storeListCommand    `cmd:"" help:"List the stores and their states."`
	Disable storeDisableCommand `cmd:"" help:"Take a store out of service."`
	Enable  storeEnableCommand  `cmd:"" help:"Put a store back in service."`

	Move       storeMoveCommand       `cmd:"" help:"Move a fragment to another store, under traffic."`
	Moves      storeMovesCommand      `cmd:"" help:"List the moves that are under way."`
	CancelMove storeCancelMoveCommand `cmd:"" help:"Leave a moving fragment where it is."`
	Rebalance  storeRebalanceCommand  `cmd:"" help:"Move fragments until the stores have about as many each."`
}

type storeView struct {
	ID            uint32 `json:"id"`
	Region        string `json:"region,omitempty"`
	State         string `json:"state"`
	Available     bool   `json:"available"`
	Reason        string `json:"reason,omitempty"`
	Fragments     uint32 `json:"fragments"`
	MessageBytes  uint64 `json:"message_bytes"`
	DiskFreeBytes uint64 `json:"disk_free_bytes"`

	Leader   string        `json:"leader,omitempty"`
	Replicas []replicaView `json:"replicas"`
}

func viewStore(s *client.Store) storeView {
	state := s.GetState()
	view := storeView{
		ID: s.GetId(), Region: s.GetRegion(), State: enumWord(state, "STORE_STATE_"), Reason: s.GetReason(),
		Available: state == api.StoreState_STORE_STATE_SERVING || state == api.StoreState_STORE_STATE_FULL,
		Fragments: s.GetFragments(), MessageBytes: s.GetMessageBytes(), DiskFreeBytes: s.GetDiskFreeBytes(), Leader: s.GetLeader(),
	}
	for _, r := range s.GetReplicas() {
		view.Replicas = append(view.Replicas, replicaView{
			Node: r.Node, State: enumWord(r.State, "STORE_STATE_"), Reason: r.Reason, Voter: r.Voter, Lag: r.Lag, DiskFreeBytes: r.DiskFreeBytes,
		})
	}
	return view
}

type storeListCommand struct{}

func (storeListCommand) Help() string {
	return `Examples:

	busctl store list
	busctl store list --json | jq '.[] | select(.available | not)'`
}

func (storeListCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	response, err := c.Stores(ctx)
	if err != nil {
		return err
	}
	var t table
	var views []storeView
	regional := regionColumn(slices.ContainsFunc(response.Stores, func(s *client.Store) bool { return s.Region != "" }))
	regional.add(&t, "REGION", "STORE", "STATE", "FRAGMENTS", "MESSAGES", "DISK FREE", "REASON")
	for _, store := range response.Stores {
		s := viewStore(store)
		views = append(views, s)
		messages, free := "?", "?"
		if s.Available {
			messages, free = humanize.IBytes(s.MessageBytes), humanize.IBytes(s.DiskFreeBytes)
		}
		regional.add(&t, s.Region, s.ID, s.State, s.Fragments, messages, free, s.Reason)
	}
	if catalog := viewStore(response.Catalog); !catalog.Available {
		defer out.notef("the catalog is %s: %s", catalog.State, catalog.Reason)
	}
	return out.result(views, t.String())
}

type storeID struct {
	N uint32 `arg:"" help:"The store's number, from 0."`
}

func (id storeID) setEnabled(ctx context.Context, c *client.Client, out *output, enabled bool) error {
	store, err := c.SetStoreEnabled(ctx, id.N, enabled)
	if err != nil {
		return err
	}
	s := viewStore(store)
	if enabled && !s.Available {
		return fmt.Errorf("store %d is enabled, but %s: %s", s.ID, s.State, s.Reason)
	}
	return out.result(s, linef("Store %d is %s, with %s.", s.ID, s.State, plural(int(s.Fragments), "fragment")))
}

type storeDisableCommand struct{ storeID }

func (storeDisableCommand) Help() string {
	return `Until it is enabled, even after a restart, its messages wait, sends with its keys fail, and sends without a key go elsewhere. Example:

	busctl store disable 2`
}

func (cmd *storeDisableCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	return cmd.setEnabled(ctx, c, out, false)
}

type storeEnableCommand struct{ storeID }

func (storeEnableCommand) Help() string {
	return `Waits for the store to open, and fails if it cannot. Example:

	busctl store enable 2`
}

func (cmd *storeEnableCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	return cmd.setEnabled(ctx, c, out, true)
}
