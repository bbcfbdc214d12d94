package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/meter"
)

const (
	// maxNotedEntities is how many a connection is listed with, for sending and for receiving.
	maxNotedEntities = 16
	maxClientBytes   = 128
)

// The protocols of connections.
const (
	GRPC = "grpc"
	AMQP = "amqp"
)

type connections struct {
	mu   sync.Mutex
	open map[*Connection]struct{}
}

// A Connection is a client's, as its front door reports it.
type Connection struct {
	broker *Broker

	mu        sync.Mutex
	described *api.Connection
}

// Connect lists a client's connection until it is closed.
func (b *Broker) Connect(protocol, address string) *Connection {
	c := &Connection{broker: b, described: &api.Connection{Protocol: protocol, Address: address, ConnectedAt: timestamppb.Now()}}
	all := &b.connections
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open == nil {
		all.open = map[*Connection]struct{}{}
	}
	all.open[c] = struct{}{}
	return c
}

// Close may be called more than once.
func (c *Connection) Close() {
	all := &c.broker.connections
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, c)
}

// Address is the client's, and its name as a holder of locks.
func (c *Connection) Address() string { return c.described.Address }

// Identify notes the key that the client has last used, and what it first called itself. Either may be empty.
func (c *Connection) Identify(key, client string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.described.Key = cmp.Or(key, c.described.Key); c.described.Client == "" {
		c.described.Client = strings.Clone(strings.ToValidUTF8(meter.Clip(client, maxClientBytes), "\uFFFD"))
	}
}

// SendsTo notes an entity that the client is allowed to send to.
func (c *Connection) SendsTo(entity string) { c.note(&c.described.SendsTo, entity) }

// ReceivesFrom notes an entity that the client is allowed to receive from.
func (c *Connection) ReceivesFrom(entity string) { c.note(&c.described.ReceivesFrom, entity) }

func (c *Connection) note(names *[]string, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if hasName(*names, name) {
		return
	}
	if e := c.broker.entityByName(name); e != nil {
		*names = append((*names)[max(len(*names)+1-maxNotedEntities, 0):], e.name())
	}
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func (b *Broker) openConnections() (described []*api.Connection) {
	b.connections.mu.Lock()
	open := slices.Collect(maps.Keys(b.connections.open))
	b.connections.mu.Unlock()
	for _, c := range open {
		c.mu.Lock()
		described = append(described, c.described.CloneVT())
		c.mu.Unlock()
	}
	return described
}

func (w watcher) GetConnections(_ context.Context, request *api.ListConnectionsRequest) (*api.ListConnectionsResponse, error) {
	name := request.Entity
	matched := slices.DeleteFunc(w.openConnections(), func(c *api.Connection) bool {
		return name != "" && !hasName(c.SendsTo, name) && !hasName(c.ReceivesFrom, name)
	})
	return &api.ListConnectionsResponse{Connections: oldestConnections(matched, request), Matched: uint32(len(matched))}, nil
}

func oldestConnections(all []*api.Connection, request *api.ListConnectionsRequest) []*api.Connection {
	slices.SortFunc(all, func(a, b *api.Connection) int {
		return cmp.Or(a.ConnectedAt.AsTime().Compare(b.ConnectedAt.AsTime()), strings.Compare(a.Address, b.Address))
	})
	return firstOf(all, listed(request.Limit))
}

// ListConnections lists the clients of every node in reach.
func (b *Broker) ListConnections(ctx context.Context, request *api.ListConnectionsRequest) (*api.ListConnectionsResponse, error) {
	if request.Entity != "" {
		if _, err := b.entity(request.Entity); err != nil {
			return nil, err
		}
	}
	answers := askEach(b.nodes(), func(_ string, node grpc.ClientConnInterface) (*api.ListConnectionsResponse, error) {
		return askWatcher(ctx, b, node, request, watcher.GetConnections, pb.WatchClient.GetConnections)
	})
	response := &api.ListConnectionsResponse{}
	for _, node := range b.cluster.Layout().GetNodes() {
		answer := answers[node.Id]
		if answer == nil {
			response.UnreachableNodes = append(response.UnreachableNodes, node.Name)
			continue
		}
		for _, c := range answer.Connections {
			c.Node = node.Name
		}
		response.Connections, response.Matched = append(response.Connections, answer.Connections...), response.Matched+answer.Matched
	}
	response.Connections = oldestConnections(response.Connections, request)
	return response, nil
}
