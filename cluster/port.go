package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/cluster/clusterpb"
	"github.com/busd/busd/gate"
	"github.com/busd/busd/store"
)

const (
	// Past maxStrangers connections that have yet to show the secret, the oldest is closed.
	maxStrangers = 512
	// MaxCallBytes has room for the largest frame, with what its fragments must know of each message.
	MaxCallBytes = api.MaxFrameBytes + 16<<20
)

// A port takes the links that other nodes open.
type port struct {
	cluster *Cluster
	grpc    *grpc.Server
	forGRPC *gate.Handover

	mu        sync.Mutex
	strangers []net.Conn
}

func openPort(c *Cluster) *port {
	p := &port{cluster: c, forGRPC: gate.NewHandover(), grpc: grpc.NewServer(
		grpc.ForceServerCodecV2(api.Codec{}),
		experimental.BufferPool(api.Buffers),
		grpc.MaxRecvMsgSize(MaxCallBytes),
		grpc.ConnectionTimeout(openingTime), // Stop waits for a node that has yet to speak
		grpc.StaticStreamWindowSize(api.StreamWindowBytes),
		grpc.StaticConnWindowSize(api.ConnectionWindowBytes),
		grpc.ReadBufferSize(0), // the link has one
		grpc.WriteBufferSize(api.SocketBufferBytes),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
	)}
	c.tasks.Go(func() {
		gate.Serve(c.opts.Listener, func(conn net.Conn) {
			p.admit(conn)
			c.tasks.Go(func() { p.take(conn) })
		})
	})
	return p
}

func (p *port) serve(register func(grpc.ServiceRegistrar)) {
	pb.RegisterPeerServer(p.grpc, service{Cluster: p.cluster})
	register(p.grpc)
	p.cluster.tasks.Go(func() { _ = p.grpc.Serve(p.forGRPC) }) // it ends only by being stopped
}

func (p *port) close() {
	_ = p.cluster.opts.Listener.Close() // it fails only when it is closed already
	_ = p.forGRPC.Close()               // gRPC may never have served it
	p.grpc.Stop()
}

func (p *port) admit(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.strangers = append(p.strangers, conn); len(p.strangers) > maxStrangers {
		_ = p.strangers[0].Close()
		p.strangers = p.strangers[1:]
	}
}

func (p *port) take(conn net.Conn) {
	c := p.cluster
	defer context.AfterFunc(c.open, func() { _ = conn.Close() })()
	l, opening := newLink(conn, tls.Server, c.opts.TLS), &pb.Opening{}
	err := errors.Join(conn.SetDeadline(time.Now().Add(openingTime)), l.hear(opening))
	p.mu.Lock()
	p.strangers = slices.DeleteFunc(p.strangers, func(other net.Conn) bool { return other == conn })
	p.mu.Unlock()
	if err == nil {
		if answer, serve := p.answer(opening); l.say(answer) == nil && serve != nil && l.opened() == nil {
			serve(l)
			return
		}
	}
	_ = conn.Close()
}

// answer also returns what serves the link, if it stays open.
func (p *port) answer(opening *pb.Opening) (*pb.Answer, func(net.Conn)) {
	c := p.cluster
	c.mu.Lock()
	layout, started, empty, g := c.layout, c.started, c.empty, c.groups[opening.Store]
	ours := layout != nil && opening.Cluster == layout.Cluster
	if from := opening.GetFrom(); ours && findNode(layout, from.GetId()) != nil {
		c.heard[from.Id] = from.PeerAddress
	} else if empty && opening.Cluster != "" {
		c.caller = from.GetPeerAddress()
	}
	c.mu.Unlock()

	refuse := func(err error) (*pb.Answer, func(net.Conn)) { return &pb.Answer{Refusal: api.AsError(err)}, nil }
	switch purpose := opening.Purpose; {
	case opening.Protocol != protocol:
		return refuse(api.ErrNotAllowed.Withf("node %q speaks protocol %d, and this busd %d", c.opts.Node.Name, protocol, opening.Protocol))
	case ours && slices.Contains(layout.Removed, opening.From.GetId()):
		return &pb.Answer{Refusal: api.ErrNotAllowed.Withf("%v", ErrRemoved), Removed: true}, nil
	case purpose == pb.Purpose_PURPOSE_GREET:
		return &pb.Answer{Node: c.opts.Node, Layout: layout, Empty: empty}, nil
	case !started:
		return refuse(api.ErrUnavailable.Withf("node %q is starting", c.opts.Node.Name))
	case purpose == pb.Purpose_PURPOSE_JOIN:
		joined, err := c.admit(opening.From)
		return &pb.Answer{Layout: joined, Refusal: api.AsError(err)}, nil
	case !ours || opening.To != c.id:
		return refuse(api.ErrNotFound.Withf("the node at that address is now another, %q", c.opts.Node.Name))
	case purpose == pb.Purpose_PURPOSE_GRPC:
		return &pb.Answer{}, p.forGRPC.Give
	case g == nil:
		return refuse(api.ErrNotFound.Withf("there is no %s", title(opening.Store)))
	}
	call := store.CallRaft
	if opening.Purpose == pb.Purpose_PURPOSE_COPY {
		call = store.CallCopy
	}
	serve, err := g.keeper.Accept(store.ReplicaID(opening.Replica), call)
	if err != nil {
		return refuse(api.ErrStoreUnavailable.Withf("%v", err))
	}
	return &pb.Answer{}, serve
}
