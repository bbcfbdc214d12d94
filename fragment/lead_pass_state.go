package fragment

import (
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/session"
	"github.com/busd/busd/store"
)

// A session that has moved passes its state on, once its old fragment has nothing else of it.

const (
	maxPassedStates = 2048
	maxPassedBytes  = 1 << 20
)

// IdleStates returns some such states, from a key on, and the key to go on from; nil at the end.
func (l *Leader) IdleStates(id ID, consumer uint64, generation uint32, from []byte) (_ []*pb.SessionState, next []byte, _ *api.Error) {
	s, _, err := l.survey(id, generation)
	if err != nil {
		return nil, nil, err
	}
	index := id.sessions(consumer)
	drained, err := view(l, func(r store.Reader) (names []string) {
		for name := range s.moved(r, index.WithState, from) {
			if !index.HasMessages(r, name) {
				if names = append(names, name); len(names) == maxPassedStates {
					break
				}
			}
		}
		return names
	})
	if len(drained) == 0 {
		return nil, nil, err
	}
	next = session.After(drained[len(drained)-1])

	c, err := l.acquire(id, consumer)
	if err != nil {
		return nil, nil, err
	}
	idle := slices.DeleteFunc(drained, func(name string) bool { return c.sessions.Holder(name) != nil })
	c.release()

	states, err := view(l, func(r store.Reader) (states []*pb.SessionState) {
		for bytes := 0; bytes < maxPassedBytes && len(idle) > 0; idle = idle[1:] {
			if data, updated := readState(r, index, idle[0]); data != nil {
				states, bytes = append(states, &pb.SessionState{Session: idle[0], Data: data, Updated: updated}), bytes+len(data)
			}
		}
		return states
	})
	if err == nil && len(idle) > 0 {
		next = session.Key(idle[0])
	}
	return states, next, err
}

// PutStates stores the states of sessions that have moved here. With remove, it removes
// those of sessions that have left. A fence must be no lower than any before it.
func (l *Leader) PutStates(id ID, consumer, fence uint64, states []*pb.SessionState, remove bool) *api.Error {
	requests := make([]*request, len(states))
	for i, state := range states {
		var data []byte
		if !remove {
			data = append([]byte{}, state.Data...)
		}
		requests[i] = stateRequest(id, &pb.SetState{Consumer: consumer, Session: state.Session, Fence: fence, Updated: state.Updated}, data)
	}
	for _, result := range l.commit(requests...) {
		if result.err != nil {
			return result.err
		}
	}
	return nil
}

func (l *Leader) hasMembers(s *list, name string) (bool, *api.Error) {
	index := s.fragment.id.sessions(s.name.Consumer)
	return view(l, func(r store.Reader) bool { return index.HasMessages(r, name) })
}
