package broker

import (
	"cmp"
	"slices"
	"sync"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/routing"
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

// startSend hands a frame's messages to the leaders of their stores, and does not wait for the disk.
func (b *Broker) startSend(name string, frame *api.SendFrame, sender *Sender) (*Sending, error) {
	e, err := b.checkSend(name, frame)
	if err != nil {
		return nil, err
	}
	e.touch()
	e.awaitSwitch()
	v, closed := e.awaitRouting()
	if closed != nil {
		return nil, closed
	}
	s := &Sending{entity: e, version: v, frame: frame, sender: sender, results: make([]api.SendResult, len(frame.Messages))}
	if sender != nil {
		if s.recalled, s.broken = sender.follow(e, v, frame); s.broken != nil {
			return s, nil
		}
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

// checkSplit refuses a sender who goes by the layout of a former entity of the name.
func (e *entity) checkSplit(frame *api.SendFrame) *api.Error {
	if frame.SplitByKey && e.definition().Routing.GetKeyExpr() != "" {
		return api.ErrUnavailable.Withf("%q has been made anew with a key expression, whose order this sender would not have kept; send again", e.name())
	}
	return nil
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
		route, wanted := s.check(position, &m)
		if !wanted {
			continue
		}
		encoded := s.frame.Messages[position]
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

// check decodes and routes a message. One that is not to be stored gets its result here.
func (s *Sending) check(position int, m *api.Message) (route routing.Route, wanted bool) {
	encoded, result := s.frame.Messages[position], &s.results[position]
	if first := s.recalled.result(s.frame.Number, position); first != nil {
		*result = api.SendResult{Sequence: first.Sequence, Duplicate: first.Duplicate}
		s.known++
		return route, false
	}
	if result.Error == nil {
		route, result.Error = s.entity.inspect(s.version, encoded, m)
	}
	if result.Error == nil {
		result.Error = s.recalled.check(s.frame.Number, m)
	}
	if result.Error == nil && !s.whole() {
		result.Error = s.room.claim(len(encoded))
	}
	return route, result.Error == nil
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
