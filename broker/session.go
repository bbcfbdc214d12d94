package broker

import (
	"context"
	"encoding/binary"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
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
func (b *Broker) AcceptSession(ctx context.Context, name string, id *string, holder string) (granted *api.Session, _ error) {
	e, err := b.sessionEntity(name)
	if err != nil {
		return nil, err
	}
	if err := checkText("holder", holder, maxHolderChars); err != nil {
		return nil, err
	}
	_, consumer := e.place()
	if id != nil {
		return e.acceptNamed(*id, holder)
	}
	if err := e.checkReachable(); err != nil {
		return nil, err
	}
	hub := e.hubs[fragment.Main]
	err = e.await(ctx, fragment.Main, func() bool {
		var buffer [api.MaxFragments]uint32
		for _, index := range hub.candidates(buffer[:0]) {
			hub.visit(index, func() bool {
				if leader := e.leader(index); leader != nil {
					granted = leader.AcceptNextSession(e.id(index), consumer, holder)
				}
				return granted != nil
			})
			if granted != nil {
				break
			}
		}
		return granted != nil
	})
	return granted, err
}

func (e *entity) acceptNamed(id, holder string) (*api.Session, error) {
	if err := e.checkReceivable(fragment.Main); err != nil {
		return nil, err
	}
	if err := checkText("session id", id, api.MaxKeyChars); err != nil {
		return nil, err
	}
	e.touch()
	index := e.owner(api.SlotOf(id))
	leader, err := e.reach(index)
	if err != nil {
		return nil, err
	}
	_, consumer := e.place()
	granted, err := leader.AcceptSession(e.id(index), consumer, id, holder)
	return granted, asError(err)
}

// asError keeps a nil *api.Error from becoming an error that is not nil.
func asError(err *api.Error) error {
	if err == nil {
		return nil
	}
	return err
}

func (e *entity) parseSessionToken(b []byte) (fragment.Token, *api.Error) {
	token, err := fragment.ParseToken(b)
	if err == nil && token.Fragment() >= e.fragments() {
		err = api.ErrSessionLockLost.Withf("the session token is not from %q", e.name())
	}
	return token, err
}

// A Session is a token, and where its session is.
type Session struct {
	entity         *entity
	leader         *fragment.Leader
	root, consumer uint64
	token          fragment.Token
}

// Session looks up a session's token. Each call on it checks that the lock still holds.
func (b *Broker) Session(name string, token []byte) (*Session, error) {
	e, lookup := b.sessionEntity(name)
	if lookup != nil {
		return nil, lookup
	}
	e.touch()
	s := &Session{entity: e}
	s.root, s.consumer = e.place()
	var err *api.Error
	if s.token, err = e.parseSessionToken(token); err == nil {
		s.leader, err = e.reach(s.token.Fragment())
	}
	return s, asError(err)
}

// Renew extends the session's lock, and so those of its messages.
func (s *Session) Renew() (*api.Session, error) {
	renewed, err := s.leader.RenewSession(s.root, s.consumer, s.token)
	return renewed, asError(err)
}

// Close releases the session and its messages.
func (s *Session) Close() error { return asError(s.leader.CloseSession(s.root, s.consumer, s.token)) }

// State returns the session's state.
func (s *Session) State() (*api.SessionState, error) {
	state, err := s.leader.State(s.root, s.consumer, s.token)
	return state, asError(err)
}

// SetState replaces the session's state. nil clears it.
func (s *Session) SetState(data []byte) error {
	if err := s.entity.checkState(data); err != nil {
		return err
	}
	return asError(s.leader.SetState(s.root, s.consumer, s.token, data))
}

func (e *entity) checkState(data []byte) *api.Error {
	if limit := min(int(e.root().settings().GetMaxMessageBytes()), api.MaxStateBytes); len(data) > limit {
		return api.ErrTooLarge.Withf("the session's state is %s", api.OverLimit(len(data), limit))
	}
	return nil
}

// await takes the session's next messages, waiting for the first until ctx ends.
func (s *Session) await(ctx context.Context, n int, oneByOne bool, haul *fragment.Haul) error {
	defer s.entity.wait()()
	for {
		current := s.entity.current.Load()
		if err := s.entity.checkReceivable(fragment.Main); err != nil {
			return err
		}
		hold, err := s.leader.TakeFromSession(s.root, s.consumer, s.token, n, oneByOne, haul)
		if err != nil || len(haul.Found) > 0 || ctx.Err() != nil {
			return asError(err)
		}
		select {
		case <-hold.News:
		case <-hold.Ended:
		case <-current.replaced:
		case <-ctx.Done():
		case <-s.leader.Stopped():
			return api.ErrSessionLockLost.Withf("the session's lock ended when its store stopped")
		}
	}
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
		if len(token) < 2 || uint32(binary.BigEndian.Uint16(token)) >= e.fragments() {
			return nil, api.ErrInvalidArgument.Withf("the page token is not one that a listing of %q returned", e.name())
		}
		index, from = uint32(binary.BigEndian.Uint16(token)), token[2:]
	}
	_, consumer := e.place()
	page := &api.ListSessionsResponse{}
	for left := sessionsPerPage; index < e.fragments(); index, from = index+1, nil {
		leader, err := e.reach(index)
		var infos []*api.SessionInfo
		if err == nil {
			infos, err = leader.Sessions(e.id(index), consumer, from, left)
		}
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
