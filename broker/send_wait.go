package broker

import (
	"errors"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
)

// Wait returns a result for each message, once each is on disk or has failed.
// After an error the sender must resend its unanswered frames on a new stream.
func (s *Sending) Wait() ([]*api.SendResult, error) {
	defer s.room.release()
	for moved := true; moved; moved = s.failOver() {
		s.pending.Wait()
		if err := s.interruption(); err != nil {
			return nil, err
		}
	}
	var stored, duplicates int
	for _, p := range s.shares {
		if p.err != nil {
			if p.err = s.entity.blame(p.Fragment.Index, p.err); p.unsure {
				p.err = p.err.Unsure()
			}
		}
		for i, position := range p.positions {
			result := &s.results[position]
			if result.Error = p.err; p.err != nil {
				continue
			}
			outcome := p.outcomes[i]
			result.Sequence, result.Duplicate, result.Error = outcome.Sequence, outcome.Duplicate, outcome.Err
			if outcome.Duplicate {
				duplicates++
			} else if outcome.Err == nil {
				stored++
			}
		}
	}
	if s.entity != nil {
		s.entity.broker.metrics.sent(stored, duplicates, len(s.results)-stored-duplicates-s.known)
	}
	results := make([]*api.SendResult, len(s.results))
	for i := range results {
		results[i] = &s.results[i]
	}
	return results, nil
}

// abandon is in place of Wait, for a frame that is about to be resent.
func (s *Sending) abandon() {
	s.pending.Wait()
	s.room.release()
}

// interruption is a failure that the sender mends by resending in order: to the
// store's next leader, which knows what the last one stored, or through another node.
func (s *Sending) interruption() *api.Error {
	for _, p := range s.shares {
		if p.err.Is(api.ErrRerouted) && s.entity.stuck(p.Fragment.Index) {
			p.err = s.entity.errRerouting()
			continue
		}
		if p.err == nil || s.sender == nil {
			continue
		}
		if p.err.Is(api.ErrRerouted) {
			return errStreamRerouted
		}
		if p.err.Is(fragment.ErrBrokenChain) || p.err.NodeIsolated && !s.sender.relayed && (p.ordered || s.entity.checkReachable() != nil) {
			return p.err.Unsure()
		}
		if slot := s.entity.slot(p.Fragment.Index); slot.expectsAnother(p.err) {
			return api.ErrUnavailable.Withf("the leader of store %d has changed; resend from the oldest unanswered frame", slot.ID()).Unsure()
		}
	}
	return s.broken
}

// failOver sends the keyless shares whose store failed them to another, and
// reports whether there were any. If the failure left the outcome unknown, this
// is the one case in which a message may be stored twice.
func (s *Sending) failOver() bool {
	var moved []*share
	for _, p := range s.shares {
		if p.ordered || p.err == nil || !errors.Is(p.err, api.ErrStoreUnavailable) && !errors.Is(p.err, api.ErrDiskFull) {
			continue
		}
		p.unsure = p.unsure || p.err.OutcomeUnknown
		p.failed = append(p.failed, s.entity.slot(p.Fragment.Index))
		if index, ok := s.entity.rotate(p.ring, p.turn, p.failed); ok {
			p.Fragment.Index = index
			moved = append(moved, p)
		}
	}
	if len(moved) > 0 {
		s.submit(moved)
	}
	return len(moved) > 0
}
