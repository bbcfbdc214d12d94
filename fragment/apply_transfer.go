package fragment

import (
	"maps"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// A message moves to another fragment exactly once in three steps. It is
// committed to an outbox here, with its target fixed. The target stores it and
// remembers its position, so that it can be sent again. Then it is cleared here.

// forward moves messages to an outbox.
func (a *applier) forward(r *openRun, mask uint64, outbox List) {
	s := spreader{applier: a, source: r.Run}
	for m := range each(r.Run, mask) {
		to := s.post(m, outbox)
		setCell(&to.run.Origins, len(to.run.Sizes), to.position, api.Sequence(a.id.Index, m.counter()))
		if r.list.Kind == DeadLetters {
			to.run.History.DeadLetterSource = a.definitions[r.list.Consumer].Name
		}
	}
	r.Live &^= mask
	s.finish()
}

// post puts a message in an outbox, which costs it a hop.
func (s *spreader) post(m message, outbox List) message {
	s.header.OutboxCounter++
	s.headerChanged = true
	to := s.place(m, outbox, s.header.OutboxCounter)
	if to.position == 0 {
		past := s.source.History
		to.run.History = withReason(past, past.GetDeadLetterReason(), past.GetDeadLetterDescription())
		to.run.History.Hops++
	}
	return to
}

// acceptTransfer decides the messages that are refused, or were decided by an earlier attempt.
func (a *applier) acceptTransfer(transfer *pb.Transfer, outcomes []Outcome) {
	key, source := a.id.key(dataSpace, 0, sourceKind, transfer.Source...), &pb.Source{}
	a.Get(key, source)
	refused := map[uint64]*api.Error{}
	maps.Copy(refused, source.Refused)
	maps.DeleteFunc(refused, func(position uint64, _ *api.Error) bool { return position < transfer.Oldest })
	for i, position := range transfer.Positions {
		if position <= source.Through {
			outcomes[i] = Outcome{Duplicate: true, Err: refused[position]}
		} else if outcomes[i].Err = transfer.Refusals[uint32(i)].CloneVT(); outcomes[i].Err != nil {
			refused[position] = outcomes[i].Err
		}
	}
	a.Put(key, &pb.Source{Through: max(source.Through, transfer.Positions[len(transfer.Positions)-1]), Refused: refused})
}
