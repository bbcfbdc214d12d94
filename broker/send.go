package broker

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/fragment/fragmentpb"
)

// A Sending is a frame on its way to its fragments.
type Sending struct {
	entity  *entity
	version *version
	frame   *api.SendFrame
	sender  *Sender // nil for a plain call on a node without peers
	ring    ring
	results []api.SendResult
	shares  []*share
	room    quota
	pending sync.WaitGroup
	// recalled is set for what may be a resend from before a change of routing, and known counts the results that it gave.
	recalled *recollection
	known    int
	// broken ends the sender's stream.
	broken *api.Error
}

// A share is a part of a frame. An ordered one must go to its fragment, and the others may go anywhere.
type share struct {
	part
	ordered bool
	ring    ring
	turn    uint64
	failed  []*storeSlot
	unsure  bool
}

func refusedSend(messages int, err *api.Error) *Sending {
	s := &Sending{results: make([]api.SendResult, messages)}
	for i := range s.results {
		s.results[i].Error = err
	}
	return s
}

func (b *Broker) checkSend(name string, frame *api.SendFrame) (*entity, error) {
	if err := checkFrame(frame); err != nil {
		return nil, err
	}
	e, err := b.entity(name)
	if err != nil {
		return nil, err
	}
	return e, api.OrNil(cmp.Or(e.checkSendable(), e.checkSplit(frame)))
}

func (b *Broker) startSend(name string, frame *api.SendFrame, sender *Sender) (*Sending, error) {
	e, err := b.checkSend(name, frame)
	if err != nil {
		return nil, err
	}
	e.touch()
	e.awaitSwitch()
	v, closed := e.open()
	if closed != nil {
		return nil, closed
	}
	s := &Sending{entity: e, version: v, frame: frame, sender: sender, results: make([]api.SendResult, len(frame.Messages))}
	if sender != nil {
		if s.recalled, s.broken = sender.follow(e, v, frame); s.broken != nil {
			return s, nil
		}
	} else {
		e.unanswered.Add(1)
	}
	s.ring, s.room = ringOf(v.table.Shared(), frame), e.quota()
	s.split()
	s.submit(s.shares)
	return s, nil
}

func checkFrame(frame *api.SendFrame) error {
	bytes, batched := 0, 0
	for _, m := range frame.Messages {
		bytes += len(m)
	}
	for _, size := range frame.BatchSizes {
		batched += int(size)
	}
	if len(frame.BatchSizes) > 0 && (batched != len(frame.Messages) || slices.Contains(frame.BatchSizes, 0)) {
		return api.ErrInvalidArgument.Withf("batch_sizes must be above 0 and add up to the frame's %d messages", len(frame.Messages))
	}
	return api.CheckBatch(len(frame.Messages), bytes)
}

// split checks each message and gives it to a share.
func (s *Sending) split() {
	e, v := s.entity, s.version
	ordered, keyless := make([]*share, len(v.Stores)), make([]*share, len(v.Stores))
	var m api.Message
	var rotated *share
	var lastTurn uint64
	if s.whole() {
		s.admitBatches()
	}
	for position, turn := range s.turns() {
		encoded := s.frame.Messages[position]
		if first := s.recalled.result(s.frame.Number, position); first != nil {
			s.results[position] = api.SendResult{Sequence: first.Sequence, Duplicate: first.Duplicate}
			s.known++
			continue
		}
		if s.results[position].Error != nil {
			continue
		}
		route, err := e.inspect(v, encoded, &m)
		if err == nil {
			err = s.recalled.check(s.frame.Number, &m)
		}
		if err == nil && !s.whole() {
			err = s.room.claim(len(encoded))
		}
		if s.results[position].Error = err; err != nil {
			continue
		}
		if route.Fixed {
			s.share(ordered, route.Fragment, true, turn).add(v, route, &m, encoded, position)
			continue
		}
		if rotated == nil || turn != lastTurn || !rotated.ring.covers(route.Among) {
			r := s.ring
			if !r.covers(route.Among) {
				r = ringOf(route.Among, s.frame)
			}
			index, _ := e.rotate(r, turn, nil)
			rotated, lastTurn = s.share(keyless, index, false, turn), turn
			rotated.ring = r
		}
		rotated.add(v, route, &m, encoded, position)
	}
}

func (s *Sending) share(shares []*share, index uint32, ordered bool, turn uint64) *share {
	if shares[index] == nil {
		shares[index] = &share{ordered: ordered, turn: turn}
		shares[index].Fragment = s.entity.id(index)
		if expected := len(s.frame.Messages); ordered {
			shares[index].grow(2 * expected / len(shares))
		} else if len(s.shares) == 0 {
			shares[index].grow(expected)
		}
		s.shares = append(s.shares, shares[index])
	}
	return shares[index]
}

func (s *Sending) submit(shares []*share) {
	parts := make([]*part, len(shares))
	for i, p := range shares {
		if parts[i] = &p.part; s.sender != nil {
			p.Origin = s.origin(p)
		}
	}
	s.entity.submit(parts, &s.pending)
}

func (s *Sending) origin(p *share) *fragmentpb.Origin {
	origin := &fragmentpb.Origin{
		Sender: s.sender.id, Epoch: s.sender.epoch, Positions: p.positions, Ordered: p.ordered,
		Frame: s.frame.Number, OldestUnanswered: s.frame.OldestUnanswered,
	}
	if p.ordered {
		previous := &s.sender.previous[p.Fragment.Index]
		origin.Previous, *previous = *previous, s.frame.Number
	}
	return origin
}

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
		if s.sender == nil {
			s.entity.unanswered.Add(-1)
		}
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
