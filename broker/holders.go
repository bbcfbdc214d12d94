package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/fragment"
)

// ListLocks says who holds the messages and sessions of a queue or subscription.
func (b *Broker) ListLocks(ctx context.Context, request *api.ListLocksRequest) (*api.ListLocksResponse, error) {
	e, err := b.entity(request.Entity)
	if err != nil {
		return nil, err
	}
	if e.definition().Kind == api.Kind_KIND_TOPIC {
		return nil, api.ErrNotAllowed.Withf("%q is a topic; its locks are those of %s", e.name(), api.SubscriptionName(e.name(), "NAME"))
	}
	l := layoutOf(e)
	pieces := l.byStore()
	_, consumer := e.place()
	answers := askStores(b, pieces, func(store uint32, leader grpc.ClientConnInterface) (*api.ListLocksResponse, error) {
		call := &pb.LocksRequest{Store: store, Consumer: consumer, Pieces: pieces[store], Asked: request}
		return askWatcher(ctx, b, leader, call, watcher.GetLocks, pb.WatchClient.GetLocks)
	})
	all := newLockList(request)
	for _, answer := range answers {
		all.messages, all.sessions = append(all.messages, answer.Messages...), append(all.sessions, answer.Sessions...)
		for _, h := range answer.Holders {
			sum := all.holder(h.Holder)
			sum.Messages, sum.Sessions = sum.Messages+h.Messages, sum.Sessions+h.Sessions
		}
	}
	response := all.response()
	response.Holders = firstOf(response.Holders, all.limit)
	for index, store := range l.stores(e) {
		if answers[store] == nil {
			response.UnavailableFragments = append(response.UnavailableFragments, uint32(index))
		}
	}
	return response, nil
}

func (w watcher) GetLocks(_ context.Context, request *pb.LocksRequest) (*api.ListLocksResponse, error) {
	leader, err := w.leaderOf(request.Store)
	if err != nil {
		return nil, err
	}
	list := newLockList(request.Asked)
	for _, piece := range request.Pieces {
		err := leader.Locks(fragment.ID{Entity: piece.Entity, Index: piece.Fragment}, request.Consumer, list.addMessage, list.addSession)
		if err != nil && !err.Is(api.ErrNotFound) {
			return nil, err
		}
	}
	return list.response(), nil
}

// A lockList counts every lock, and keeps the first so many.
type lockList struct {
	only     string
	limit    int
	holders  map[string]*api.LockHolder
	messages []*api.MessageLock
	sessions []*api.SessionLock
	// newest is the last of messages to be kept, once some have been dropped.
	newest *api.MessageLock
}

func newLockList(request *api.ListLocksRequest) *lockList {
	return &lockList{only: request.Holder, limit: listed(request.Limit), holders: map[string]*api.LockHolder{}}
}

func (l *lockList) holder(name string) *api.LockHolder {
	if l.holders[name] == nil {
		l.holders[name] = &api.LockHolder{Holder: name}
	}
	return l.holders[name]
}

func (l *lockList) addMessage(k *api.MessageLock) {
	if l.only != "" && l.only != k.Holder {
		return
	}
	if l.holder(k.Holder).Messages++; l.newest != nil && byAge(k, l.newest) > 0 {
		return
	}
	if l.messages = append(l.messages, k.CloneVT()); len(l.messages) == 2*l.limit {
		l.trim()
		l.newest = l.messages[l.limit-1]
	}
}

func (l *lockList) addSession(k *api.SessionLock) {
	if l.only == "" || l.only == k.Holder {
		l.holder(k.Holder).Sessions++
		l.sessions = append(l.sessions, k)
	}
}

func byAge(a, b *api.MessageLock) int {
	return cmp.Or(cmp.Compare(a.EnqueuedUnixMicros, b.EnqueuedUnixMicros), cmp.Compare(a.Sequence, b.Sequence))
}

func (l *lockList) trim() {
	slices.SortFunc(l.messages, byAge)
	l.messages = firstOf(l.messages, l.limit)
}

func (l *lockList) response() *api.ListLocksResponse {
	l.trim()
	slices.SortFunc(l.sessions, func(a, b *api.SessionLock) int { return strings.Compare(a.Id, b.Id) })
	response := &api.ListLocksResponse{Messages: l.messages, Sessions: firstOf(l.sessions, l.limit)}
	response.Holders = slices.SortedFunc(maps.Values(l.holders), func(a, b *api.LockHolder) int {
		return cmp.Or(cmp.Compare(b.Messages, a.Messages), cmp.Compare(b.Sessions, a.Sessions), strings.Compare(a.Holder, b.Holder))
	})
	for _, h := range response.Holders {
		response.TotalMessages, response.TotalSessions = response.TotalMessages+h.Messages, response.TotalSessions+h.Sessions
	}
	return response
}
