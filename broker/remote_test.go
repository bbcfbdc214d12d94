package broker

import (
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/pki"
)

var peerTLS = sync.OnceValues(func() (*tls.Config, error) { return pki.PeerConfig("secret") })

// newRemoteNode returns one of two nodes. It is drained, so each of its calls crosses to the other.
func newRemoteNode(t *testing.T) *node {
	clock := clockwork.NewFakeClock()
	founding := Options{Dir: "/data", NodeID: "far", Stores: 2, FS: vfs.NewMem(), Clock: clock, StallTimeout: sitePatience}
	require.NoError(t, Found(founding))
	n := &node{t: t, far: &node{t: t}}
	seed := n.far.openPeer(founding)
	t.Cleanup(func() { n.far.Close() })
	n.openPeer(Options{Dir: "/data", NodeID: "near", FS: vfs.NewMem(), Clock: clock, StallTimeout: sitePatience}, seed)
	t.Cleanup(func() { n.Close() })
	require.NoError(t, n.AwaitStores(t.Context()))
	_, err := n.ChangeCluster(t.Context(), &api.ChangeClusterRequest{Change: &api.ChangeClusterRequest_DrainNode{DrainNode: "near"}})
	require.NoError(t, err)
	n.awaitFarLeads()
	return n
}

// openPeer returns the node's address, which is another each time.
func (n *node) openPeer(opts Options, seeds ...string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(n.t, err)
	config, err := peerTLS()
	require.NoError(n.t, err)
	options := cluster.Options{
		Node:     &catalogpb.Node{Id: opts.NodeID, Name: opts.NodeID, PeerAddress: listener.Addr().String()},
		Listener: listener, TLS: config, Seeds: seeds, ElectionTimeout: 2 * time.Second,
	}
	if n.Broker != nil {
		options.Saved = n.cluster.Layout()
	}
	if opts.Cluster = cluster.New(options); n.Broker == nil && len(seeds) > 0 {
		_, err := opts.Cluster.Discover(n.t.Context(), false)
		require.NoError(n.t, err)
	}
	n.Broker = Open(opts)
	return options.Node.PeerAddress
}

func (n *node) restartBoth() {
	n.far.Close()
	n.Close()
	n.openPeer(n.opts, n.far.openPeer(n.far.opts))
	require.NoError(n.t, n.AwaitStores(n.t.Context()))
	n.awaitFarLeads()
}

func (n *node) awaitFarLeads() {
	n.await("the other node leads all", func() bool {
		now := n.GetCluster()
		return !slices.ContainsFunc(append(now.Stores, now.Catalog), func(s *api.Store) bool {
			return s.Leader != "far" && s.State != api.StoreState_STORE_STATE_DISABLED
		})
	})
}

// hearFromFar stands in for the announcements that may still be on their way. A call that finds
// something in one fragment does not wait for those of the others.
func (n *node) hearFromFar(e *entity, kind fragment.Kind) {
	if n.far != nil {
		for index := range e.fragments() {
			e.hubs[kind].announce(index)
		}
	}
}

func TestReceiverThatDoesNotWaitNeedsNoAnnouncement(t *testing.T) {
	t.Parallel()
	n := newRemoteNode(t)
	n.create(fragments(1))
	r := n.receiver()
	sent := n.far.sendKeyless(1)
	r.entity.hubs[fragment.Main].visit(nil, []uint32{0}, func() visit { return visit{fragments: 1} }) // as if it had been found empty before
	response, err := r.Receive(ended(), 1, MaxResponseBytes)
	require.NoError(t, err)
	require.Equal(t, sent, n.ids(response.Deliveries))
}

func TestPeekBringsLargeMessagesFromAnotherNodeInOrder(t *testing.T) {
	t.Parallel()
	n := newRemoteNode(t)
	n.create(fragments(8))
	var want []string
	for i := range 12 {
		n.pass(time.Second)
		want = append(want, n.send(&api.Message{Body: make([]byte, i%3*300<<10)})[0].Id)
	}
	var listed []string
	for request := (&api.PeekRequest{Entity: "q"}); len(listed) < len(want); {
		page, err := n.Peek(request, 5)
		require.NoError(t, err)
		require.NotEmpty(t, page.Deliveries)
		listed, request.Cursor = append(listed, n.ids(page.Deliveries)...), page.Cursor
	}
	require.Equal(t, want, listed)
}

func TestTokensWorkThroughAnyNode(t *testing.T) {
	t.Parallel()
	n := newRemoteNode(t)
	n.create(fragments(2))
	ids := n.sendTo(1, 2)
	taken := n.receive(2)
	require.Equal(t, ids, n.ids(taken))
	renewed, err := n.Renew(&api.RenewRequest{Entity: "q", LockTokens: [][]byte{make([]byte, 16), taken[0].LockToken}})
	require.NoError(t, err)
	require.Len(t, renewed.Failures, 1)
	require.Zero(t, renewed.Failures[0].Index)
	require.Empty(t, n.far.settle(api.Action_ACTION_COMPLETE, taken[0]))

	open, err := n.far.BeginTransaction("q")
	require.NoError(t, err)
	_, err = n.AddToTransaction(open.Token, &api.Work{Settlements: []*api.Settlement{{LockToken: taken[1].LockToken}}})
	require.NoError(t, err)
	_, err = n.Commit(&api.CommitRequest{Transaction: &api.CommitRequest_Token{Token: open.Token}})
	require.NoError(t, err)
	n.awaitCounts("q", &api.Counts{})
}

func TestWaitingReceiverHearsFromAnotherNode(t *testing.T) {
	t.Parallel()
	n := newRemoteNode(t)
	n.create(fragments(4))
	for range 8 {
		arrived := make(chan *api.ReceiveResponse)
		r := n.receiver()
		go func() {
			response, _ := r.Receive(t.Context(), 1, MaxResponseBytes)
			arrived <- response
		}()
		n.await("it has found nothing", func() bool { return len(r.entity.hubs[0].candidates(r.entity.fragments(), nil)) == 0 })
		sent := n.far.sendKeyless(1)
		require.Equal(t, sent, n.ids((<-arrived).GetDeliveries()))
	}
}
