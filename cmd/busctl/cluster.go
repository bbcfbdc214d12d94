package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type clusterCommands struct {
	Status    clusterStatusCommand `cmd:"" help:"Show the nodes, the leaders, and each replica's lag and disk."`
	Wait      clusterWaitCommand   `cmd:"" help:"Wait until every store has its leader and its replicas."`
	AddStores addStoresCommand     `cmd:"" help:"Make more stores, for new entities and for 'store rebalance'."`
	Drain     drainCommand         `cmd:"" help:"Move a node's leaders and clients to the others, for maintenance."`
	Resume    resumeCommand        `cmd:"" help:"Put a drained node back in service."`
	Remove    removeNodeCommand    `cmd:"" help:"Move a node's replicas to the others, and drop it for good."`
	Rebalance rebalanceCommand     `cmd:"" help:"Move replicas until the nodes have about as many each."`
	Recover   recoverCommand       `cmd:"" help:"Go on from the surviving replicas, after a majority is lost for good."`
}

// restPoll is how often a command looks whether the cluster is at rest.
const restPoll = 100 * time.Millisecond

type restFlags struct {
	Timeout duration `default:"1h" placeholder:"D" help:"How long to wait for the cluster to be at rest (default ${default}); 0s not to wait. It goes on regardless."`
}

// await follows a change, and prints the cluster as it then is.
func (f restFlags) await(ctx context.Context, c *client.Client, out *output, err error) error {
	var told []string
	for began, said := time.Now(), time.Now(); err == nil; time.Sleep(restPoll) {
		var status *api.Cluster
		if status, err = c.Cluster().Status(ctx); err != nil {
			break
		}
		switch {
		case len(status.Pending) == 0 || f.Timeout.Duration == 0:
			return printCluster(out, status)
		case time.Since(began) > f.Timeout.Duration:
			return fmt.Errorf("after %s, the cluster is still at work: %s", api.FormatDuration(f.Timeout.Duration), strings.Join(status.Pending, "; "))
		case time.Since(said) > 2*time.Second && !slices.Equal(told, status.Pending):
			told, said = status.Pending, time.Now()
			out.notef("waiting: %s", strings.Join(told, "; "))
		}
	}
	return err
}

type clusterWaitCommand struct{ restFlags }

func (clusterWaitCommand) Help() string {
	return `Run it between the restarts of an upgrade. Example:

	busctl cluster wait --timeout 5m`
}

func (cmd *clusterWaitCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	return cmd.await(ctx, c, out, nil)
}

type addStoresCommand struct {
	Count  int    `arg:"" help:"How many."`
	Region string `placeholder:"NAME" help:"Keep all their replicas in this region, for the entities that name it."`
	restFlags
}

func (addStoresCommand) Help() string {
	return `A store cannot be removed again. Examples:

	busctl cluster add-stores 4
	busctl cluster add-stores 3 --region eu`
}

func (cmd *addStoresCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	return cmd.await(ctx, c, out, c.Cluster().AddStoresIn(ctx, cmd.Region, cmd.Count))
}

type nodeArgument struct {
	Node string `arg:"" help:"The node's name."`
	restFlags
}

type drainCommand struct{ nodeArgument }

func (drainCommand) Help() string {
	return `It keeps its replicas, and stays drained through restarts. Example:

	busctl cluster drain n2 && ssh n2 reboot
	busctl cluster resume n2`
}

func (cmd *drainCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	return cmd.await(ctx, c, out, c.Cluster().Drain(ctx, cmd.Node))
}

type resumeCommand struct{ nodeArgument }

func (resumeCommand) Help() string {
	return `Example:

	busctl cluster resume n2`
}

func (cmd *resumeCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	return cmd.await(ctx, c, out, c.Cluster().Resume(ctx, cmd.Node))
}

type removeNodeCommand struct {
	nodeArgument
	consentFlags
}

func (removeNodeCommand) Help() string {
	return `The node may be up or lost. To replace one, first start the new node with --join. Example:

	busctl cluster remove n2 --yes`
}

func (cmd *removeNodeCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	if ok, err := cmd.consent(out, func() (preview, error) { return cmd.preview(ctx, c, out) }); !ok {
		return err
	}
	return cmd.await(ctx, c, out, c.Cluster().Remove(ctx, cmd.Node))
}

func (cmd *removeNodeCommand) preview(ctx context.Context, c *client.Client, out *output) (preview, error) {
	status, err := c.Cluster().Status(ctx)
	if err != nil {
		return preview{}, err
	}
	if !slices.ContainsFunc(status.Nodes, func(n *api.Node) bool { return n.Name == cmd.Node }) {
		return preview{}, fmt.Errorf("there is no node %q; `busctl cluster status` lists them", cmd.Node)
	}
	before := thinRegions(status)
	status.Nodes = slices.DeleteFunc(status.Nodes, func(n *api.Node) bool { return n.Name == cmd.Node || n.State == api.NodeState_NODE_STATE_LEAVING })
	switch left := len(status.Nodes); {
	case left == 0:
		return preview{}, fmt.Errorf("node %q is the last, and cannot be removed", cmd.Node)
	case left < replicas:
		out.notef("afterwards, the loss of any one node stops the cluster")
	default:
		for _, remark := range thinRegions(status) {
			if !slices.Contains(before, remark) {
				out.notef("afterwards: %s", remark)
			}
		}
	}
	return preview{deed: fmt.Sprintf("remove node %q for good, and leave %s", cmd.Node, plural(len(status.Nodes), "node")), json: struct {
		Node   string `json:"node"`
		Left   int    `json:"nodes_left"`
		DryRun bool   `json:"dry_run"`
	}{cmd.Node, len(status.Nodes), true}}, nil
}

type rebalanceCommand struct{ restFlags }

func (rebalanceCommand) Help() string {
	return `Run it after adding nodes. Leaders spread by themselves, but a replica is moved only when asked, since that copies its data. Example:

	busctl cluster rebalance`
}

func (cmd *rebalanceCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	return cmd.await(ctx, c, out, c.Cluster().Rebalance(ctx))
}

type recoverCommand struct {
	Lost []string `placeholder:"NODE" help:"Every node that is out of reach, with commas between them."`
	consentFlags
	restFlags
}

func (recoverCommand) Help() string {
	return `The last messages that were acknowledged may be lost, and completed ones may come again. Make sure first that the lost nodes are stopped. Example:

	busctl cluster recover --lost n2,n3 --dry-run`
}

func (cmd *recoverCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	request := &api.RecoverClusterRequest{LostNodes: cmd.Lost, DryRun: true}
	steps, err := c.Cluster().Recover(ctx, request)
	if err != nil {
		return err
	}
	if cmd.DryRun {
		var text strings.Builder
		for _, step := range steps {
			text.WriteString(linef("%s", step))
		}
		return out.result(steps, text.String())
	}
	for _, step := range steps {
		out.notef("%s", step)
	}
	if err := cmd.confirm(out, "This can lose messages, and the lost nodes can then never return with their data."); err != nil {
		return err
	}
	request.DryRun = false
	_, err = c.Cluster().Recover(ctx, request)
	return cmd.await(ctx, c, out, err)
}
