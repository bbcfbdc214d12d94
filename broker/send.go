package broker

import (
	"errors"
	"slices"
	"sync"

	"github.com/busd/busd/api"
	"github.com/busd/busd/dedup"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/fragment/fragmentpb"
)

// A Sending is a frame on its way to its fragments.
type Sending struct {
	entity  *entity
	frame   *api.SendFrame
	sender  *Sender // nil for a plain call
	results []api.SendResult
	parts   []*part
	pending sync.WaitGroup
}

// A part is the messages of a frame that go to one fragment.
type part struct {
	fragment.Batch
	positions []uint32
	// An ordered part must go to its fragment. The others may go anywhere.
	ordered bool
	turn    uint64
	failed  []*storeSlot
	unsure  bool

	outcomes []fragment.Outcome
	err      *api.Error
}

func refusedSend(messages int, err *api.Error) *Sending {
	s := &Sending{results: make([]api.SendResult, messages)}
	for i := range s.results {
		s.results[i].Error = err
	}
	return s
}

func (b *Broker) startSend(name string, frame *api.SendFrame, sender *Sender) (*Sending, error) {
	if err := checkFrame(frame); err != nil {
		return nil, err
	}
	e, err := b.entity(name)
	if err != nil {
		return nil, err
	}
	s := &Sending{entity: e, frame: frame, sender: sender, results: make([]api.SendResult, len(frame.Messages))}
	s.split()
	s.submit(s.parts)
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

// split checks each message and gives it to a part.
func (s *Sending) split() {
	e, settings := s.entity, s.entity.definition().Settings
	plain, deduplicated := e.fragments() == 1, settings.DedupWindow.AsDuration() > 0
	ordered, keyless := make([]*part, e.fragments()), make([]*part, e.fragments())

	var m api.Message
	for position, turn := range s.turns() {
		encoded := s.frame.Messages[position]
		if err := decodeMessage(encoded, int(settings.GetMaxMessageBytes()), &m); err != nil {
			s.results[position].Error = err.Withf("send to %q: %v", e.definition().Name, err)
			continue
		}

		var p *part
		switch key, keyed := routingKey(&m, deduplicated); {
		case keyed:
			slot := api.SlotOf(key)
			p = s.part(ordered, e.owner(slot), true, turn)
			p.addSlot(slot)
			if plain {
				key = m.Id
			}
			if deduplicated {
				p.Identities = append(p.Identities, dedup.Identity(key, m.Id))
			}
		case plain:
			p = s.part(ordered, 0, true, turn)
		default:
			index, _ := e.rotate(turn, nil)
			p = s.part(keyless, index, false, turn)
		}
		p.Messages, p.positions = append(p.Messages, encoded), append(p.positions, uint32(position))
	}
	for _, p := range s.parts {
		if len(p.Slots) > 0 {
			p.padSlots()
		}
	}
}

func (s *Sending) part(parts []*part, index uint32, ordered bool, turn uint64) *part {
	if parts[index] == nil {
		share := len(s.frame.Messages)/len(parts) + 1
		p := &part{ordered: ordered, turn: turn, positions: make([]uint32, 0, share)}
		p.Fragment, p.Messages = s.entity.id(index), make([][]byte, 0, share)
		p.Done = func(outcomes []fragment.Outcome, err *api.Error) {
			p.outcomes, p.err = outcomes, err
			s.pending.Done()
		}
		parts[index], s.parts = p, append(s.parts, p)
	}
	return parts[index]
}

// addSlot gives the slot of the message that is added next.
func (p *part) addSlot(slot uint32) {
	p.padSlots()
	p.Slots = append(p.Slots, slot)
}

// padSlots marks the messages without a key, which only a plain entity mixes in.
func (p *part) padSlots() {
	for len(p.Slots) < len(p.Messages) {
		p.Slots = append(p.Slots, api.Slots)
	}
}

// submit hands each store its parts in one call, so that they share a commit.
func (s *Sending) submit(parts []*part) {
	byStore := make([][]*fragment.Batch, len(s.entity.broker.stores))
	for _, p := range parts {
		if s.sender != nil {
			p.Origin = s.origin(p)
		}
		id := s.entity.slot(p.Fragment.Index).id
		byStore[id] = append(byStore[id], &p.Batch)
	}
	s.pending.Add(len(parts))
	for id, batches := range byStore {
		slot := s.entity.broker.stores[id]
		if leader := slot.leader.Load(); leader != nil && len(batches) > 0 {
			leader.Append(batches)
			continue
		}
		for _, batch := range batches {
			batch.Done(nil, slot.unavailable())
		}
	}
}

func (s *Sending) origin(p *part) *fragmentpb.Origin {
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
	for s.pending.Wait(); s.failOver(); {
		s.pending.Wait()
	}
	var stored, duplicates int
	for _, p := range s.parts {
		if p.err == fragment.ErrBrokenChain {
			return nil, p.err.Unsure()
		}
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
		s.entity.broker.metrics.sent(stored, duplicates, len(s.results)-stored-duplicates)
	}
	results := make([]*api.SendResult, len(s.results))
	for i := range results {
		results[i] = &s.results[i]
	}
	return results, nil
}

// failOver sends the keyless parts whose store failed them to another, and
// reports whether there were any. If the failure left the outcome unknown, this
// is the one case in which a message may be stored twice.
func (s *Sending) failOver() bool {
	var moved []*part
	for _, p := range s.parts {
		if p.ordered || p.err == nil || !errors.Is(p.err, api.ErrStoreUnavailable) && !errors.Is(p.err, api.ErrDiskFull) {
			continue
		}
		p.unsure = p.unsure || p.err.OutcomeUnknown
		p.failed = append(p.failed, s.entity.slot(p.Fragment.Index))
		if index, ok := s.entity.rotate(p.turn, p.failed); ok {
			p.Fragment.Index = index
			moved = append(moved, p)
		}
	}
	if len(moved) > 0 {
		s.submit(moved)
	}
	return len(moved) > 0
}
