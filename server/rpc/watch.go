package rpc

import (
	"context"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"

	"github.com/busd/busd/access"
	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
)

func (a *admin) ListStats(ctx context.Context, r *api.ListStatsRequest) (*api.ListStatsResponse, error) {
	return a.broker.ListStats(ctx, r)
}

func (a *admin) GetStats(ctx context.Context, r *api.GetStatsRequest) (*api.GetStatsResponse, error) {
	return a.broker.GetStats(ctx, r, callOf(ctx).grant.Manages())
}

func (a *admin) ListLocks(ctx context.Context, r *api.ListLocksRequest) (*api.ListLocksResponse, error) {
	return a.broker.ListLocks(ctx, r)
}

func (a *admin) ListConnections(ctx context.Context, r *api.ListConnectionsRequest) (*api.ListConnectionsResponse, error) {
	return a.broker.ListConnections(ctx, r)
}

// noteUse tells the list of connections of a request that has been allowed.
func (l *link) noteUse(request any) {
	if l.listed == nil { // a relayed call is not listed
		return
	}
	switch r := request.(type) {
	case *api.SendRequest, *api.SendFrame:
		l.listed.SendsTo(r.(namesEntity).GetEntity())
	case *api.ReceiveRequest, *api.Credit, *api.AcceptSessionRequest, *api.AcceptSessionsRequest, *api.ReceiveDeferredRequest:
		l.listed.ReceivesFrom(r.(namesEntity).GetEntity())
	}
}

// lister keeps the broker's list of connections. Only a stats handler hears of one's end.
type lister struct {
	broker *broker.Broker
	crowd  crowd
}

func (l lister) TagConn(ctx context.Context, info *stats.ConnTagInfo) context.Context {
	linkOf(ctx).established()
	linkOf(ctx).listed = l.broker.Connect(broker.GRPC, info.RemoteAddr.String())
	l.crowd.meet(linkOf(ctx), l.broker.Memory())
	return ctx
}

func (l lister) HandleConn(ctx context.Context, event stats.ConnStats) {
	if _, ended := event.(*stats.ConnEnd); ended {
		linkOf(ctx).listed.Close()
		linkOf(ctx).memory.Release()
		l.broker.Memory().Closed(linkOf(ctx).conn)
	}
}

func (lister) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }
func (lister) HandleRPC(context.Context, stats.RPCStats)                       {}

func (l *link) identify(grant *access.Grant, header metadata.MD) {
	if l.listed != nil {
		l.listed.Identify(grant.Who(), strings.Join(header["user-agent"], " "))
	}
}
