package broker

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/fragment/fragmentpb"
)

// Each fragment keeps its own part of a redrive, and its leader carries that out.
// So a redrive needs neither the catalog nor the node that began it.

// StartRedrive counts the dead letters that match, and has each fragment begin to move its own.
func (b *Broker) StartRedrive(ctx context.Context, request *api.StartRedriveRequest) (*api.Redrive, error) {
	if request.Subqueue == api.Subqueue_SUBQUEUE_MAIN {
		return nil, api.ErrInvalidArgument.Withf("a redrive is of the dead-letter queue or the transfer dead-letter queue; name one")
	}
	s, err := b.search(request.Entity, request.Subqueue, request.Selection, nil)
	if err != nil {
		return nil, err
	}
	e := s.entity
	target, err := e.redriveTarget(request)
	if err != nil {
		return nil, err
	}
	last, failure := e.redrive(ctx)
	if failure != nil {
		return nil, failure
	}
	if last != nil && last.State == api.RedriveState_REDRIVE_STATE_RUNNING && len(last.UnavailableFragments) == 0 {
		return nil, fragment.ErrRedriving.Withf("%q: %v", e.name(), fragment.ErrRedriving)
	}
	task := &api.Redrive{Id: max(last.GetId()+1, uint64(b.opts.Clock.Now().UnixMicro())), Request: request}
	parts, failure := s.planRedrive(ctx, task, target)
	if failure != nil {
		return nil, failure
	}
	_, failure = eachFragment(uint32(len(parts)), func(index uint32) *api.Error {
		if parts[index] == nil {
			return nil
		}
		if err := e.setRedrive(index, parts[index]); err != nil {
			return api.ErrOutcomeUnknown.Withf("the redrive may have begun on some fragments only: %v", err)
		}
		return nil
	})
	if failure != nil {
		return nil, failure
	}
	return b.changedRedrive(context.WithoutCancel(ctx), request.Entity)
}

// changedRedrive is [Broker.GetRedrive] for a call that has had its effect already.
func (b *Broker) changedRedrive(ctx context.Context, name string) (*api.Redrive, error) {
	task, err := b.GetRedrive(ctx, name)
	if failure := api.AsError(err); failure != nil && !failure.Is(api.ErrNotFound) {
		return nil, failure.Unsure()
	}
	return task, err
}

// redriveTarget is 0 for none.
func (e *entity) redriveTarget(request *api.StartRedriveRequest) (uint64, error) {
	if request.Target == "" {
		return 0, nil
	}
	target, err := e.broker.entity(request.Target)
	if err != nil || target == e && request.Subqueue == api.Subqueue_SUBQUEUE_DEAD_LETTER {
		return 0, err
	}
	if err := target.checkSendable(); err != nil {
		return 0, err
	}
	return target.definition().Id, api.OrNil(checkStaysIn(e.root().definition().Routing, target.definition()))
}

// planRedrive gives each fragment that is up its part. Every part is bounded before
// any begins, so that none meets a message that another has moved.
func (s *search) planRedrive(ctx context.Context, task *api.Redrive, target uint64) ([]*fragmentpb.Redrive, *api.Error) {
	parts := make([]*fragmentpb.Redrive, s.entity.fragments())
	counts := make([]uint64, len(parts))
	for index := range uint32(len(parts)) {
		s.cursor.Fragment, s.cursor.Position, s.cursor.Totals = index, &fragmentpb.Position{}, &api.CountMessagesResponse{Scan: &api.Scan{}}
		var err *api.Error
		for err == nil && !fragment.Finished(s.cursor.Position) {
			_, err = s.advance(ctx, fragment.Room{})
		}
		if err.Is(api.ErrStoreUnavailable) && len(task.SkippedFragments)+1 < len(parts) {
			task.SkippedFragments = append(task.SkippedFragments, index)
			continue
		}
		if err != nil {
			return nil, err
		}
		parts[index] = &fragmentpb.Redrive{Task: task, Position: s.cursor.Position, Target: target, Fragments: uint32(len(parts))}
		if counts[index] = s.cursor.Totals.Scan.Matched; counts[index] > 0 {
			parts[index].Position.From = 0
		}
		task.Total += counts[index]
	}
	// Once the routing has changed, a key's older dead letters may be on another fragment.
	inTurn := s.entity.root().definition().Routing.GetGeneration() > 0
	var turns []uint32
	for index, count := range counts {
		if count > 0 {
			turns = append(turns, uint32(index))
		}
	}
	for index, part := range parts {
		switch rate := float64(task.Request.Rate); {
		case counts[index] == 0:
		case inTurn:
			part.Rate, part.Turns = rate, turns
		default: // so that they all end together
			part.Rate = rate * float64(counts[index]) / float64(task.Total)
		}
	}
	return parts, nil
}

func (e *entity) setRedrive(index uint32, part *fragmentpb.Redrive) *api.Error {
	_, err := ask(e, index, cluster.Repeatable, &pb.SetRedriveRequest{Place: e.at(index), Redrive: part}, host.SetRedrive, pb.HostClient.SetRedrive)
	return err
}

func (h host) SetRedrive(_ context.Context, request *pb.SetRedriveRequest) (*pb.Nothing, error) {
	f, err := h.lead(request.Place)
	if err == nil {
		err = f.SetRedrive(f.id, f.consumer, request.Redrive)
	}
	if err == nil {
		h.resumeRedrive(f.id, f.consumer)
	}
	return &pb.Nothing{}, api.OrNil(err)
}

// GetRedrive describes an entity's latest redrive.
func (b *Broker) GetRedrive(ctx context.Context, name string) (*api.Redrive, error) {
	r, err := b.subqueue(name, api.Subqueue_SUBQUEUE_DEAD_LETTER)
	if err != nil {
		return nil, err
	}
	task, failure := r.entity.redrive(ctx)
	if failure == nil && task == nil {
		failure = cmp.Or(r.entity.firstDown(), api.ErrNotFound.Withf("%q has had no redrive", r.entity.name()))
	}
	return task, api.OrNil(failure)
}

// firstDown says why some fragment is down, if any is.
func (e *entity) firstDown() *api.Error {
	for _, index := range e.down() {
		return e.checkUp(index)
	}
	return nil
}

// CancelRedrive stops an entity's redrive on the fragments that are up.
func (b *Broker) CancelRedrive(ctx context.Context, name string) (*api.Redrive, error) {
	e, err := b.entity(name)
	if err != nil {
		return nil, err
	}
	if _, err := eachFragment(e.fragments(), func(index uint32) *api.Error { return e.setRedrive(index, nil) }); err != nil {
		return nil, err.Unsure()
	}
	return b.changedRedrive(ctx, name)
}

// redrive sums the parts of the latest redrive. It is nil if no fragment that is up has had one.
func (e *entity) redrive(ctx context.Context) (*api.Redrive, *api.Error) {
	parts := make([]*fragmentpb.Redrive, e.fragments())
	down, err := eachFragment(uint32(len(parts)), func(index uint32) (err *api.Error) {
		parts[index], err = askWithin(ctx, e, index, cluster.Repeatable, e.at(index), host.GetRedrive, pb.HostClient.GetRedrive)
		return err
	})
	parts = slices.DeleteFunc(parts, func(part *fragmentpb.Redrive) bool { return part.GetTask() == nil })
	if err != nil || len(parts) == 0 {
		return nil, err
	}
	latest := slices.MaxFunc(parts, func(a, b *fragmentpb.Redrive) int { return cmp.Compare(a.Task.Id, b.Task.Id) })
	sum := latest.Task.CloneVT()
	sum.Moved, sum.Refused = 0, 0
	sum.UnavailableFragments = slices.DeleteFunc(down, func(index uint32) bool {
		return index >= latest.Fragments || slices.Contains(sum.SkippedFragments, index)
	})
	var running, canceled bool
	for _, part := range parts {
		task := part.Task
		// An earlier redrive goes on in a fragment that was down when that was canceled.
		running, sum.Waiting = running || task.State == api.RedriveState_REDRIVE_STATE_RUNNING, cmp.Or(sum.Waiting, task.Waiting)
		if task.Id == sum.Id {
			canceled = canceled || task.State == api.RedriveState_REDRIVE_STATE_CANCELED
			sum.Moved, sum.EndedUnixMicros = sum.Moved+task.Moved, max(sum.EndedUnixMicros, task.EndedUnixMicros)
			sum.Refused, sum.StartedUnixMicros = sum.Refused+task.Refused, min(sum.StartedUnixMicros, task.StartedUnixMicros)
		}
	}
	switch {
	case running || !canceled && len(sum.UnavailableFragments) > 0:
		sum.State, sum.EndedUnixMicros = api.RedriveState_REDRIVE_STATE_RUNNING, 0
	case canceled:
		sum.State = api.RedriveState_REDRIVE_STATE_CANCELED
	}
	return sum, nil
}

func (h host) GetRedrive(_ context.Context, place *pb.Place) (*fragmentpb.Redrive, error) {
	f, err := h.lead(place)
	if err != nil {
		return nil, err
	}
	part, err := f.Redrive(f.id, f.consumer)
	return part, api.OrNil(err)
}

// redriving stands for a kind of list, in the name of the pump that carries out a redrive.
const redriving fragment.Kind = math.MaxUint64

// maxRedrivePause is how long a slow redrive that was canceled can hold up the next.
const maxRedrivePause = 200 * time.Millisecond

func (b *Broker) resumeRedrive(id fragment.ID, consumer uint64) {
	if e := b.entityToWake(id, consumer); e != nil {
		b.pumps.wake(e, id.Index, e.list(redriving))
	}
}

func (p pump) redrive(leader *fragment.Leader) bool {
	for last := (*fragmentpb.Redrive)(nil); ; {
		own, err := leader.Redrive(p.source.id(p.index), p.list.Consumer)
		if err != nil || own.Task == nil || own.Task.State != api.RedriveState_REDRIVE_STATE_RUNNING {
			return false
		}
		hasTurn := last != nil && last.Task.Id == own.Task.Id && last.Turn.Generation == own.Turn.Generation
		if last = own; !hasTurn && p.awaitsTurn(leader, own) {
			return p.rest(leader, turnRecheck)
		}
		more, pause := leader.RedriveStep(p.source.id(p.index), p.list.Consumer, own.Task.Id)
		if !more || pause > 0 && !p.rest(leader, min(pause, maxRedrivePause)) {
			return false
		}
	}
}

// turnRecheck is how often a part asks after the others.
const turnRecheck = 50 * time.Millisecond

// awaitsTurn reports whether a part must still wait for another, whose canceling it follows.
// Turns go by generation of routing, and then by fragment.
func (p pump) awaitsTurn(leader *fragment.Leader, own *fragmentpb.Redrive) bool {
	e := p.source
	at, _ := slices.BinarySearch(own.Turns, p.index)
	for back := 1; back < len(own.Turns); back++ { // the one before it is the likeliest
		index := own.Turns[(at+len(own.Turns)-back)%len(own.Turns)]
		other, _ := ask(e, index, cluster.Repeatable, e.at(index), host.GetRedrive, pb.HostClient.GetRedrive) // or it is asked again
		task := other.GetTask()
		if task.GetId() > own.Task.Id || task.GetId() == own.Task.Id && task.State == api.RedriveState_REDRIVE_STATE_CANCELED {
			own.Task.State = api.RedriveState_REDRIVE_STATE_CANCELED
			_ = leader.SetRedrive(e.id(p.index), p.list.Consumer, own) // or the next leader does
			return true
		}
		if task.GetId() < own.Task.Id || other.Turn.Posting {
			return true
		}
		if task.State == api.RedriveState_REDRIVE_STATE_RUNNING && cmp.Or(cmp.Compare(other.Turn.Generation, own.Turn.Generation), cmp.Compare(index, p.index)) < 0 {
			return true
		}
	}
	return false
}
