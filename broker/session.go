package broker

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/routing"
	"github.com/busd/busd/session"
)

const maxHolderChars = 256

func (b *Broker) sessionEntity(name string) (*entity, error) {
	e, err := b.entity(name)
	if err != nil {
		return nil, err
	}
	if !e.settings().GetSessions() {
		return nil, api.ErrNotAllowed.Withf("%q has no sessions", e.name())
	}
	return e, nil
}

// AcceptSession locks a session by name. With a nil id it locks the next that has
// a message and no holder, waiting for one until ctx ends, and then returns nil.
func (b *Broker) AcceptSession(ctx context.Context, name string, id *string, holder string) (*api.Session, error) {
	return b.AcceptSessionFrom(ctx, name, id, holder, nil)
}

// AcceptSessionFrom is like AcceptSession, and looks for the next in some fragments only.
func (b *Broker) AcceptSessionFrom(ctx context.Context, name string, id *string, holder string, from *api.FragmentChoice) (*api.Session, error) {
	if id == nil {
		next, err := b.AcceptSessions(ctx, &api.AcceptSessionsRequest{Entity: name, Holder: holder, From: from}, nil)
		if len(next) == 0 {
			return nil, err
		}
		return next[0].Session, nil
	}
	if from.SizeVT() > 0 {
		return nil, errChoiceOfSession
	}
	e, err := b.entityToAccept(name, holder)
	if err != nil {
		return nil, err
	}
	return e.acceptNamed(*id, holder)
}

func (b *Broker) entityToAccept(name, holder string) (*entity, error) {
	e, err := b.sessionEntity(name)
	if err != nil {
		return nil, err
	}
	return e, api.OrNil(checkText("holder", holder, maxHolderChars))
}

func (e *entity) acceptNamed(id, holder string) (*api.Session, error) {
	if err := e.checkReceivable(fragment.Main); err != nil {
		return nil, err
	}
	if err := checkText("session id", id, api.MaxKeyChars); err != nil {
		return nil, err
	}
	e.touch()
	for d := (detour{}); ; {
		granted, err := e.acceptWhereKept(id, holder)
		if !err.Is(api.ErrRerouted) {
			return granted, api.OrNil(err)
		}
		if e.hasten(); !d.again(e) {
			return nil, api.ErrStoreUnavailable.Withf("session %q is on its way to another fragment of %q: %s", id, e.name(), e.handover().Summary())
		}
	}
}

// acceptWhereKept tries a session's fragment, and then the one that may not yet have handed it over.
func (e *entity) acceptWhereKept(id, holder string) (*api.Session, *api.Error) {
	accept := func(table *routing.Table) (*api.Session, *api.Error) {
		index, err := table.Session(id)
		if err != nil {
			return nil, err
		}
		return ask(e, index, cluster.Repeatable, &pb.AcceptRequest{Place: e.at(index), SessionId: id, Holder: holder}, host.AcceptSession, pb.HostClient.AcceptSession)
	}
	v := e.root().current.Load()
	granted, err := accept(v.table)
	if err.Is(api.ErrRerouted) && v.Undrained > 0 {
		return accept(v.previous)
	}
	return granted, err
}

func (h host) AcceptSession(_ context.Context, request *pb.AcceptRequest) (*api.Session, error) {
	f, err := h.lead(request.Place)
	if err != nil {
		return nil, err
	}
	granted, err := f.AcceptSession(f.id, f.consumer, request.SessionId, request.Holder)
	return granted, api.OrNil(err)
}

const sessionsPerPage = 1000

// ListSessions returns a page of the sessions that have messages, state or a holder.
// A page token is a fragment (2 bytes) and a key within it.
func (b *Broker) ListSessions(request *api.ListSessionsRequest) (*api.ListSessionsResponse, error) {
	e, err := b.sessionEntity(request.Entity)
	if err != nil {
		return nil, err
	}
	var index uint32
	var from []byte
	if token := request.PageToken; len(token) > 0 {
		if index = api.MaxFragments; len(token) >= 2 {
			index, from = uint32(binary.BigEndian.Uint16(token)), token[2:]
		}
		if has, doubt := e.has(index); !has {
			return nil, cmp.Or(doubt, api.ErrInvalidArgument.Withf("the page token is not one that a listing of %q returned", e.name()))
		}
	}
	page := &api.ListSessionsResponse{}
	for left := sessionsPerPage; index < e.fragments(); index, from = index+1, nil {
		listed, err := ask(e, index, cluster.Repeatable, &pb.ListSessionsRequest{Place: e.at(index), From: from, Sessions: uint32(left)},
			host.ListSessions, pb.HostClient.ListSessions)
		infos := listed.GetSessions()
		if err != nil {
			page.UnavailableFragments = append(page.UnavailableFragments, index)
		}
		for _, info := range infos {
			if after := request.UpdatedAfter; after == nil || info.StateUpdatedUnixMicros > max(after.AsTime().UnixMicro(), 0) {
				page.Sessions = append(page.Sessions, info)
			}
		}
		if left -= len(infos); left == 0 {
			page.NextPageToken = append(binary.BigEndian.AppendUint16(nil, uint16(index)), session.After(infos[len(infos)-1].Id)...)
			break
		}
	}
	return page, nil
}

func (h host) ListSessions(_ context.Context, request *pb.ListSessionsRequest) (*api.ListSessionsResponse, error) {
	f, err := h.lead(request.Place)
	if err != nil {
		return nil, err
	}
	infos, err := f.Sessions(f.id, f.consumer, request.From, int(request.Sessions))
	return &api.ListSessionsResponse{Sessions: infos}, api.OrNil(err)
}

// mayKeepSession reports whether a fragment can have messages of a session.
func (e *entity) mayKeepSession(index uint32, id string) bool {
	v := e.root().current.Load()
	owner, _ := v.table.Session(id)
	return index == owner || v.Routing.Generation > 0 // its deferred messages stay where it was
}
