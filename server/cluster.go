package server

import (
	"cmp"
	"context"
	"net"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/pki"
)

// takePlace makes the node's part in its cluster. A node without data founds one or joins one.
func (n *Node) takePlace(ctx context.Context, c Config, dir *dataDir) (*cluster.Cluster, error) {
	if err := dir.begin(c); err != nil {
		return nil, err
	}
	regions, _ := api.FoldRegions(c.Cluster.Regions) // they have been checked
	options := cluster.Options{
		Node:  &catalogpb.Node{Id: dir.Node, Name: c.Cluster.Node, Zone: c.Cluster.Zone, Regions: regions, Address: n.advertised},
		Seeds: c.Cluster.seeds(), Founders: len(c.Cluster.founders()), Repairs: dir.Repairs,
		Saved: dir.layout, ElectionTimeout: c.Cluster.ElectionTimeout, Logger: c.Logger,
	}
	if c.Cluster.Peer != "" || dir.layout != nil || len(regions) > 0 { // so that a salvage loses no store's region
		options.Save = dir.saveLayout
	}
	if c.Cluster.Peer != "" {
		if err := n.listenForPeers(c.Cluster, &options); err != nil {
			return nil, err
		}
	}
	part := cluster.New(options)
	n.onClose(part.Close)
	if !dir.Founding {
		return part, part.CheckSeeds(ctx)
	}
	founder, err := part.Discover(ctx, c.Cluster.mayFound())
	if err != nil {
		return nil, err
	}
	return part, dir.finish(c, founder)
}

func (n *Node) listenForPeers(c ClusterConfig, options *cluster.Options) (err error) {
	if options.TLS, err = pki.PeerConfig(c.Secret); err != nil {
		return err
	}
	if options.Listener, err = net.Listen("tcp", c.Peer); err != nil {
		return err
	}
	n.cleanups = append(n.cleanups, options.Listener.Close)
	bound, node := options.Listener.Addr().(*net.TCPAddr), options.Node
	host, _, _ := net.SplitHostPort(c.Peer) // Listen has checked it
	node.PeerAddress = cmp.Or(c.PeerAdvertise, net.JoinHostPort(host, portOf(bound.String())))
	n.peerAddr = node.PeerAddress

	// Clients cannot dial every interface, and most likely reach the node where its peers do.
	if host, port, _ := net.SplitHostPort(node.Address); host == "" || net.ParseIP(host).IsUnspecified() {
		host, _, _ = net.SplitHostPort(node.PeerAddress)
		node.Address = net.JoinHostPort(host, port)
		n.advertised = node.Address
	}
	return c.checkBound(bound)
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address) // it is a listener's own
	return port
}

// PeerAddr is the address that other nodes dial, if the node has one.
func (n *Node) PeerAddr() string { return n.peerAddr }

// Expelled ends, with the cause, once the node has been removed from its cluster. It should then be closed.
func (n *Node) Expelled() context.Context { return n.cluster.Expelled() }
