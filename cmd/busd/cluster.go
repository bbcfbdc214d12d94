package main

import (
	"github.com/busd/busd/api"
	"github.com/busd/busd/cmd/internal/secretflag"
	"github.com/busd/busd/secretfile"
	"github.com/busd/busd/server"
)

type clusterFlags struct {
	Node              string           `placeholder:"NAME" help:"This node's name (default: the machine's)."`
	Zone              string           `placeholder:"NAME" help:"What this node can fail together with, such as a rack. A store's replicas are kept in distinct zones."`
	Region            []string         `placeholder:"NAME" help:"Where this node is, such as eu. A region's stores are kept on its nodes alone. To try regions on one node, name several."`
	Peer              string           `placeholder:"ADDR" help:"Address for other nodes (default: this node's in --cluster)."`
	PeerAdvertise     string           `placeholder:"ADDR" help:"The address that other nodes dial (default: this node's in --cluster, else --peer)."`
	Cluster           []string         `placeholder:"NAME=ADDR" help:"The founding nodes' names and peer addresses, with commas between them. Give each of them the same list."`
	Join              []string         `placeholder:"ADDR" help:"The peer address of any node of a cluster that this one is to join."`
	ClusterSecret     secretflag.Value `placeholder:"S" help:"Authenticates and encrypts the traffic between nodes. Required with --peer."`
	ClusterSecretFile string           `placeholder:"FILE" help:"A file that holds the cluster secret, which keeps it out of process listings."`
	ElectionTimeout   duration         `default:"500ms" placeholder:"D" help:"How long a store's leader may be silent before another is elected (default ${default})."`
	CatchUpLog        size             `default:"1GiB" placeholder:"SIZE" help:"How much of each store's log is kept for a node that is away (default ${default})."`
}

type size struct{ bytes uint64 }

func (s *size) UnmarshalText(text []byte) (err error) {
	s.bytes, err = api.ParseSize(string(text))
	return err
}

func (f clusterFlags) apply(config *server.Config) (err error) {
	config.Cluster = server.ClusterConfig{
		Node: f.Node, Zone: f.Zone, Regions: f.Region, Peer: f.Peer, PeerAdvertise: f.PeerAdvertise, Founders: f.Cluster, Join: f.Join,
		ElectionTimeout: f.ElectionTimeout.Duration, CatchUpBytes: f.CatchUpLog.bytes,
	}
	config.Cluster.Secret, err = secretfile.Flag("cluster-secret", string(f.ClusterSecret), f.ClusterSecretFile)
	return err
}
