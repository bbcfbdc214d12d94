package server

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/cluster"
)

// Limits of a cluster's settings.
const (
	// MinClusterSecret is the least length of a secret that guards an address beyond loopback.
	MinClusterSecret = 16

	minElectionTimeout, maxElectionTimeout = 50 * time.Millisecond, time.Minute
	minCatchUpBytes                        = 1 << 20
)

// ClusterConfig makes a node one of several. The zero value is a node on its own.
type ClusterConfig struct {
	// Node is this node's name. Default: the machine's.
	Node string
	// Zone names what the node can fail together with. A store's replicas are kept in distinct zones.
	Zone string
	// Regions are those whose stores the node may hold. It is usually in one, or none.
	Regions []string
	// Peer is the address on which other nodes are answered. Default: this node's among Founders.
	Peer string
	// PeerAdvertise is the address that other nodes dial. Default: this node's among Founders, else Peer.
	PeerAdvertise string
	// Founders are the first nodes, each as NAME=ADDR. Every one of them is given the same list.
	Founders []string
	// Join has the peer addresses of nodes of a cluster that a node without data is to join.
	Join []string
	// Secret authenticates and encrypts the traffic between nodes.
	Secret string
	// ElectionTimeout is how long a store's leader may be silent. Default 500 ms.
	ElectionTimeout time.Duration
	// CatchUpBytes is how much of each store's log is kept for a node that is away. Default 1 GiB.
	CatchUpBytes uint64
}

type founder struct{ name, address string }

func (c ClusterConfig) founders() (founders []founder) {
	for _, entry := range c.Founders {
		if name, address, _ := strings.Cut(entry, "="); strings.TrimSpace(entry) != "" {
			founders = append(founders, founder{strings.TrimSpace(name), strings.TrimSpace(address)})
		}
	}
	return founders
}

// listed is this node's address among the founders, if it is one.
func (c ClusterConfig) listed() string {
	for _, f := range c.founders() {
		if f.name == c.Node {
			return f.address
		}
	}
	return ""
}

// seeds are the other nodes that the settings name.
func (c ClusterConfig) seeds() (seeds []string) {
	for _, f := range c.founders() {
		if f.name != c.Node {
			seeds = append(seeds, f.address)
		}
	}
	for _, address := range c.Join {
		if address = strings.TrimSpace(address); address != "" {
			seeds = append(seeds, address)
		}
	}
	return seeds
}

// mayFound picks one node to make the stores, which the others then get copies of.
// One with only a peer address may be the wiped first node of a cluster that has grown since.
func (c ClusterConfig) mayFound() bool {
	founders := c.founders()
	return c.Peer == "" || len(founders) > 0 && founders[0].name == c.Node
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

func (c ClusterConfig) check() error {
	var errs []error
	unless := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	const rule = "use up to 128 letters, digits and . - _"
	unless(plainName.MatchString(c.Node), "bad node name %q: "+rule, c.Node)
	unless(c.Zone == "" || plainName.MatchString(c.Zone), "bad zone %q: "+rule, c.Zone)
	_, err := api.FoldRegions(c.Regions)
	errs = append(errs, err)

	founders := c.founders()
	for i, f := range founders {
		unless(plainName.MatchString(f.name) && dialable(f.address), "bad entry %q in --cluster: write NAME=HOST:PORT", strings.TrimSuffix(f.name+"="+f.address, "="))
		unless(!slices.ContainsFunc(founders[:i], func(g founder) bool { return g.name == f.name || g.address == f.address }),
			"--cluster has the name or address of %s=%s twice", f.name, f.address)
	}
	unless(len(founders) <= cluster.MaxNodes, "--cluster has %d nodes, limit is %d", len(founders), cluster.MaxNodes)
	unless(len(founders) == 0 || c.listed() != "", "--cluster does not list this node, %q; give its name with --node, or use --join for a later node", c.Node)
	unless(len(founders) == 0 || len(c.Join) == 0, "--cluster is for the founding nodes and --join for later ones; give one of them")
	for _, address := range (ClusterConfig{Join: c.Join}).seeds() {
		unless(dialable(address), "bad address %q in --join: write a node's peer address, as HOST:PORT", address)
	}

	unless(c.Peer != "" || len(c.Join) == 0 && c.PeerAdvertise == "", "--join and --peer-advertise need --peer, this node's own address for other nodes")
	unless(c.Peer == "" || c.Secret != "", "--peer needs --cluster-secret or --cluster-secret-file; make one with `openssl rand -base64 32`")
	unless(c.PeerAdvertise == "" || dialable(c.PeerAdvertise), "cannot advertise %q: write a host:port that other nodes can dial", c.PeerAdvertise)
	unless(c.ElectionTimeout == 0 || minElectionTimeout <= c.ElectionTimeout && c.ElectionTimeout <= maxElectionTimeout,
		"the election timeout is %s, and must be from %s to %s", c.ElectionTimeout, minElectionTimeout, maxElectionTimeout)
	unless(c.CatchUpBytes == 0 || c.CatchUpBytes >= minCatchUpBytes, "the catch-up log must be 1 MiB or more")
	return errors.Join(errs...)
}

func dialable(address string) bool { return checkAdvertised(address) == nil }

// checkBound checks what depends on the address that the peer port has got.
func (c ClusterConfig) checkBound(bound *net.TCPAddr) error {
	switch {
	case !bound.IP.IsLoopback() && len(c.Secret) < MinClusterSecret:
		return fmt.Errorf("anyone who can reach %s could guess a cluster secret of under %d characters; make one with `openssl rand -base64 32`",
			c.Peer, MinClusterSecret)
	case bound.IP.IsUnspecified() && c.PeerAdvertise == "":
		return fmt.Errorf("other nodes cannot dial %s; give this node's address with --peer-advertise", c.Peer)
	}
	return nil
}
