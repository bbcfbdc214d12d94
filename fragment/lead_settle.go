package fragment

import (
	"sync"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// A Settlement asks to end one lock.
type Settlement struct {
	*api.Settlement
	Token Token
	// Index is the caller's own, and Err the result.
	Index uint32
	Err   *api.Error
}

const (
	// maxChanges keeps a command small, even one that is all dead-letter reasons.
	maxChanges = 256
	// deadLetterBytes is about what a dead letter's keys and record take.
	deadLetterBytes = 128
)

// Settle ends locks on an entity's messages; those of one fragment should stand
// together, in order. Each Err is final once pending is done. With retry, a
// settlement that took effect before succeeds again.
func (l *Leader) Settle(entity uint64, settlements []Settlement, retry bool, pending *sync.WaitGroup) {
	// A retry waits for the first attempts under way to reach the queue, so that it is answered after them.
	if retry {
		l.settling.Lock()
		defer l.settling.Unlock()
	} else {
		l.settling.RLock()
		defer l.settling.RUnlock()
	}
	var requests []*request
	for len(settlements) > 0 {
		r, n := l.settleSome(entity, settlements, retry)
		group := settlements[:n]
		settlements = settlements[n:]
		if r == nil {
			continue
		}
		pending.Add(1)
		r.done = func(result *Result) {
			for i := range group {
				if s := &group[i]; s.Err == nil && s.Action != api.Action_ACTION_RELEASE {
					s.Err = result.err
				}
			}
			pending.Done()
		}
		requests = append(requests, r)
	}
	l.queue.push(requests...)
}

// settleSome checks the leading settlements that fit in one command, and returns
// how many those are, and the command if they need one.
func (l *Leader) settleSome(entity uint64, settlements []Settlement, retry bool) (*request, int) {
	first := settlements[0].Token
	f, err := l.acquire(ID{entity, first.Fragment()})
	if err != nil {
		settlements[0].Err = err
		return nil, 1
	}
	defer f.mu.Unlock()
	r, now := newSettle(f.id, first.list()), l.store.Now()
	logged, n := false, 0
	for ; n < len(settlements) && len(r.cmd.GetSettle().Changes) < maxChanges; n++ {
		s := &settlements[n]
		if s.Token.list() != first.list() || s.Token.Fragment() != first.Fragment() {
			break
		}
		k, err := l.held(f, s.Token, now)
		switch {
		case retry && err == errLockVoid:
			s.Err = errForgotten
		case retry && err == errLockUnknown:
			// The first attempt may still be on its way, so the answer waits for the log.
			s.Err, logged = l.locks.firstResult(s.Token.nonce(entity)), true
		case err != nil:
			s.Err = err
		case s.Action == api.Action_ACTION_RELEASE:
			delete(f.lists[r.list].locks, k.counter())
			f.lists[r.list].offer(k.message)
			l.hooks.Announce(f.id, r.list)
		case s.Action == api.Action_ACTION_DEAD_LETTER && r.list == DeadLetters:
			s.Err = api.ErrInvalidArgument.Withf("the message is a dead letter already")
		default:
			r.end(f.lists[r.list], k, s.Settlement)
			logged = true
		}
	}
	if !logged {
		return nil, n
	}
	return r, n
}

func newSettle(id ID, name List) *request {
	cmd := command(id)
	cmd.Kind = &pb.Command_Settle{Settle: &pb.Settle{List: uint64(name)}}
	return &request{cmd: cmd, list: name}
}

// end adds a locked message to a settle command.
func (r *request) end(s *list, k lock, how *api.Settlement) {
	k.until = 0
	s.locks[k.counter()] = k
	r.unlock = append(r.unlock, k.counter())
	if how.Action != api.Action_ACTION_COMPLETE {
		r.copies += deadLetterBytes + min(k.size(), maxRunBytes) + len(how.DeadLetterReason) + len(how.DeadLetterDescription)
	}

	cmd := r.cmd.GetSettle()
	if n := len(cmd.Changes); n > 0 {
		last := cmd.Changes[n-1]
		if last.Run == lastCounter(k.run) && last.Action == how.Action &&
			last.DeadLetterReason == how.DeadLetterReason && last.DeadLetterDescription == how.DeadLetterDescription {
			last.Mask |= k.bit()
			return
		}
	}
	cmd.Changes = append(cmd.Changes, &pb.Change{
		Run: lastCounter(k.run), Mask: k.bit(), Action: how.Action,
		DeadLetterReason: how.DeadLetterReason, DeadLetterDescription: how.DeadLetterDescription,
	})
}
