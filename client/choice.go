package client

import (
	"math"

	"github.com/busd/busd/api"
)

// FromFragments receives, or accepts the next session, from these fragments only.
// Nothing keeps other receivers from them; for that, see [Client.JoinGroup].
func FromFragments(first int, more ...int) ReceiveOption {
	from := &api.FragmentChoice{}
	for _, fragment := range append([]int{first}, more...) {
		from.Fragments = append(from.Fragments, wireIndex(fragment))
	}
	return func(o *receiveOptions) { o.from = from }
}

// Instance is like [FromFragments], for one of count instances that are numbered
// from 0. It has the fragments whose number, modulo count, is index; also those
// that the entity gains later. So the instances share no fragment, and miss none.
func Instance(index, count int) ReceiveOption {
	from := &api.FragmentChoice{Instance: wireIndex(index), Instances: *wireCount(count)}
	if from.Instances == 0 {
		from.Instance = max(from.Instance, 1) // or it would read as no choice, and not be refused
	}
	return func(o *receiveOptions) { o.from = from }
}

// wireIndex keeps an index that is out of range from becoming one that is in it.
func wireIndex(n int) uint32 {
	if n < 0 {
		return math.MaxUint32
	}
	return *wireCount(n)
}

// choose settles which fragments a new source has.
func (s *source) choose() {
	if s.assignment != nil {
		s.from = &api.FragmentChoice{Fragments: []uint32{uint32(s.assignment.Fragment)}, Epoch: s.assignment.epoch(s.entity)}
	}
	switch from := s.from; {
	case len(from.GetFragments()) > 0:
		s.home = from.Fragments[s.home%uint32(len(from.Fragments))]
	case from != nil:
		s.home = from.Instance
	}
}

// choiceAfter is the choice for a stream that follows one that may have lost messages.
func (s *source) choiceAfter(loss bool) *api.FragmentChoice {
	if !loss || s.assignment == nil {
		return s.from
	}
	from := s.from.CloneVT()
	from.AfterLoss = true
	return from
}

// checkWhole refuses a choice of fragments where it would not be kept to.
func (o *receiveOptions) checkWhole(call string) error {
	if o.from != nil || o.assignment != nil {
		return ErrInvalidArgument.Withf("%s covers every fragment, and cannot be kept to some", call)
	}
	return nil
}
