package fragment

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/session"
	"github.com/busd/busd/store"
)

// State returns a held session's state.
func (l *Leader) State(entity, consumer uint64, token Token) (state *api.SessionState, err *api.Error) {
	lost := l.withHold(entity, consumer, token, func(s *list, h *session.Hold) {
		state, err = l.PeekState(s.fragment.id, consumer, h.ID)
	})
	return state, cmp.Or(lost, err)
}

// PeekState returns a session's state, whoever holds it.
func (l *Leader) PeekState(id ID, consumer uint64, name string) (*api.SessionState, *api.Error) {
	index := id.sessions(consumer)
	return view(l, func(r store.Reader) *api.SessionState {
		data, _ := readState(r, index, name)
		return &api.SessionState{Data: data}
	})
}

func readState(r store.Reader, index session.Index, name string) (data []byte, updated int64) {
	// A blob that is gone has just been replaced.
	for record := index.State(r, name); record != nil; {
		if r.Blob(store.BlobID(record.Blob), func(blob []byte) { data = append([]byte{}, blob...) }) {
			return data, record.Updated
		}
		gone := record.Blob
		if record = index.State(r, name); record.GetBlob() == gone {
			r.Failf("the state of session %q is missing", name)
		}
	}
	return nil, 0
}

// SetState replaces a held session's state. nil clears it.
func (l *Leader) SetState(entity, consumer uint64, token Token, data []byte) *api.Error {
	var wait func() []*Result
	err := l.withHold(entity, consumer, token, func(s *list, h *session.Hold) {
		r := stateRequest(s.fragment.id, &pb.SetState{Consumer: consumer, Session: h.ID}, data)
		r.write(s, h)
		wait = awaitResults(r)
		l.queue.push(r)
	})
	if err != nil {
		return err
	}
	return wait()[0].err
}

func stateRequest(id ID, cmd *pb.SetState, data []byte) *request {
	r := &request{cmd: command(id), bytes: len(data)}
	r.cmd.Kind = &pb.Command_SetState{SetState: cmd}
	if data != nil {
		r.blobs = [][][]byte{{data}}
	}
	return r
}

// Sessions lists up to n sessions that have messages, state or a holder, in the
// order of their keys, from a key on.
func (l *Leader) Sessions(id ID, consumer uint64, from []byte, n int) ([]*api.SessionInfo, *api.Error) {
	c, err := l.acquire(id, consumer)
	if err != nil {
		return nil, err
	}
	held := map[string]*api.SessionInfo{}
	for h := range c.sessions.Holds() {
		if bytes.Compare(session.Key(h.ID), from) >= 0 {
			held[h.ID] = &api.SessionInfo{Holder: h.Holder, LockedUntilUnixMicros: h.Until}
		}
	}
	c.release()

	index := id.sessions(consumer)
	return view(l, func(r store.Reader) (infos []*api.SessionInfo) {
		names := slices.AppendSeq(append(index.WithMessages(r, from, n), index.WithState(r, from, n)...), maps.Keys(held))
		slices.SortFunc(names, func(a, b string) int { return bytes.Compare(session.Key(a), session.Key(b)) })
		names = slices.Compact(names)
		for _, name := range names[:min(n, len(names))] {
			info, state := cmp.Or(held[name], &api.SessionInfo{}), index.State(r, name)
			info.Id, info.Fragment, info.Backlog = name, id.Index, index.Backlog(r, name)
			info.StateBytes, info.StateUpdatedUnixMicros = state.GetSize(), state.GetUpdated()
			infos = append(infos, info)
		}
		return infos
	})
}
