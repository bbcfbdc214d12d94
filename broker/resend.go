package broker

import (
	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/routing"
)

var errStreamRerouted = api.ErrUnavailable.Withf("the entity's fragments have changed; resend from the oldest unanswered frame").Unsure()

// A recollection is what became of a sender's frames before its entity's routing changed.
type recollection struct {
	results   map[framePosition]*api.SendResult
	fragments []*fragmentpb.Recollection
	previous  *routing.Table
	// missing is why some fragment could not be asked, and twice is set if the routing has lately changed more than once.
	missing *api.Error
	twice   bool
}

type framePosition struct{ frame, position uint64 }

// follow keeps a stream to one routing, unless all that went by the last has been
// answered. It returns what a frame that may be a resend has to go by.
func (s *Sender) follow(e *entity, v *version, frame *api.SendFrame) (*recollection, *api.Error) {
	if s.started > 0 && s.generation != v.generation() && frame.OldestUnanswered < frame.Number {
		return nil, errStreamRerouted
	}
	if s.generation != v.generation() {
		s.generation, s.recalled = v.generation(), nil
	}
	if s.started++; frame.FirstAttempt || s.epoch == 1 || s.started > api.MaxUnansweredFrames || !s.broker.changedSince(v.Routing.Since) {
		return nil, nil
	}
	if s.recalled == nil {
		r := &recollection{results: map[framePosition]*api.SendResult{}, previous: v.previous, twice: s.broker.changedSince(v.Previous.Since)}
		r.fragments, r.missing = e.recollect(v, &pb.RecallRequest{Sender: s.id})
		for _, answer := range r.fragments {
			for _, recalled := range answer.GetResults() {
				r.results[framePosition{recalled.Frame, recalled.Position}] = recalled.Result
			}
		}
		s.recalled = r
	}
	return s.recalled, nil
}

// result is nil unless an earlier attempt stored the message.
func (r *recollection) result(frame uint64, position int) *api.SendResult {
	if r == nil {
		return nil
	}
	return r.results[framePosition{frame, uint64(position)}]
}

// check refuses a message with no result, if storing it now could double it or put it out of order.
func (r *recollection) check(frame uint64, m *api.Message) *api.Error {
	if r == nil {
		return nil
	}
	switch route, _ := r.previous.Route(m); {
	case !route.Fixed: // as when it fails over
		return nil
	case r.fragments[route.Fragment] == nil || r.twice && r.missing != nil:
		return r.missing.Unsure()
	case frame < r.fragments[route.Fragment].NewestBefore:
		return fragment.ErrOvertaken
	}
	return nil
}

// attempts are those that an outbox has made at some of its messages.
type attempts struct {
	// routedBy is the generation of the last, and nil before the first.
	routedBy *uint32
	// decided has, by position, the results of those under earlier generations.
	decided map[uint64]*api.SendResult
}

// follow comes before each attempt, and asks what became of the others if the target's routing has changed since.
func (a *attempts) follow(target *entity, v *version, source []byte) *api.Error {
	if a.routedBy != nil && *a.routedBy != v.generation() {
		answers, err := target.recollect(v, &pb.RecallRequest{Outbox: source})
		if err != nil {
			return err
		}
		a.decided = map[uint64]*api.SendResult{}
		for _, answer := range answers {
			for _, recalled := range answer.Results {
				a.decided[recalled.Position] = recalled.Result
			}
		}
	}
	a.routedBy = new(v.generation())
	return nil
}
