package fragment

import (
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// Look finds a message by its counter. A queue's or topic's own include the scheduled.
func (l *Leader) Look(id ID, name List, counter uint64) (Found, *api.Error) {
	lists := []List{name}
	if name == (List{}) {
		lists = append(lists, List{Kind: Scheduled})
	}
	found, err := view(l, func(r store.Reader) Found {
		for _, list := range lists {
			if m, ok := findMessage(r, id, list, counter); ok {
				return Found{message: m, leader: l, id: id, list: list}
			}
		}
		return Found{}
	})
	if err == nil && (found.run == nil || found.expired(l.store.Now())) {
		err = api.ErrMessageNotFound.Withf("there is no message %d here", api.Sequence(id.Index, counter))
	}
	return found, err
}

// A Fixing is a request to fix one message, whose arguments have been checked.
type Fixing struct {
	*api.FixMessageRequest
	// Encoded is the replacement, and Hash that of its key if that differs from the message's.
	Encoded []byte
	Hash    *uint32
}

// Fix does one thing to one message, and returns its new number if it is given one here.
func (l *Leader) Fix(id ID, name List, how Fixing) (sequence uint64, _ *api.Error) {
	c, err := l.acquire(id, name.Consumer)
	if err != nil {
		return 0, err
	}
	found, err := l.Look(id, name, api.CounterOf(how.Sequence))
	if err == nil {
		err = how.check(found, c.list(found.list).locks.get(found.counter()))
	}
	if err != nil || how.DryRun {
		c.release()
		return 0, err
	}
	r := l.fixRequest(c.list(found.list), found.message, how)
	wait := awaitResults(r)
	l.queue.push(r) // ahead of any command of a receiver who gets the message later
	c.release()
	result := wait()[0]
	if len(result.outcomes) > 0 {
		return result.outcomes[0].Sequence, result.outcomes[0].Err
	}
	return 0, result.err
}

func (how Fixing) check(m Found, k lock) *api.Error {
	refuse := func(why string) *api.Error { return api.ErrNotAllowed.Withf("message %d %s", m.Sequence(), why) }
	switch scheduled := m.list.Kind == Scheduled; {
	case how.Fix == api.Fix_FIX_DEAD_LETTER && scheduled:
		return refuse("is scheduled, and has yet to reach a queue or subscription; delete it, or run it now")
	case how.Fix == api.Fix_FIX_UNDEFER && !m.in(m.run.Deferred):
		return refuse("is not deferred")
	case how.Fix == api.Fix_FIX_RUN_NOW && !scheduled && !m.in(m.run.Retrying):
		return refuse("is neither scheduled nor waiting to be retried")
	case k.exists() && k.settling():
		return refuse("is being settled or moved")
	case k.exists() && !how.Force:
		return refuse("is locked by a receiver until " + time.UnixMicro(k.expiry()).UTC().Format(time.RFC3339) + "; wait, or use force")
	}
	return nil
}

func (l *Leader) fixRequest(s *list, m message, how Fixing) *request {
	r, revive := newRevive(s)
	var end *api.Settlement
	switch how.Fix {
	case api.Fix_FIX_DEAD_LETTER:
		end = &api.Settlement{Action: api.Action_ACTION_DEAD_LETTER, DeadLetterReason: how.DeadLetterReason, DeadLetterDescription: how.DeadLetterDescription}
		fallthrough
	case api.Fix_FIX_DELETE:
		if r.cmd.Kind = (&pb.Command_Settle{Settle: revive.Messages}); s.name.Kind == Scheduled {
			r.cmd.Kind = &pb.Command_Cancel{Cancel: &pb.Cancel{Counters: []uint64{m.counter()}}}
		}
	case api.Fix_FIX_RESEND:
		revive.Replacement, r.bytes = &pb.Replacement{Size: uint32(len(how.Encoded)), Hash: how.Hash}, len(how.Encoded)
		for part := range slices.Chunk(how.Encoded, maxBlobBytes) {
			r.blobs = append(r.blobs, [][]byte{part})
		}
	default:
	}
	// A lock would not keep a timer off it, and would let its session pass it.
	if s.name.Kind == Scheduled || how.Fix == api.Fix_FIX_RUN_NOW {
		revive.Messages.Changes = []*pb.Change{{Run: lastCounter(m.run), Mask: m.bit()}}
		return r
	}
	if k := s.locks.get(m.counter()); k.exists() {
		l.locks.lapse(k.nonce)
	} else {
		l.lock(s, lock{message: m})
		s.forget()
	}
	r.seized = how.Fix == api.Fix_FIX_DELETE
	r.end(revive.Messages, s, s.locks.get(m.counter()), end)
	return r
}
