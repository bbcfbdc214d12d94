package broker

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// A taker lends its credit to one fragment at a time, in rotation.
type taker struct {
	*Receiver
	*catch
	wanted int
	lent   *loan
	// drawing is set during a round of draws, and crowded if the last round was refused locks.
	drawing, crowded bool
	// halt ends the taking, for want of memory.
	halt error
}

func (t *taker) await(ctx context.Context) error {
	switch err := t.entity.await(ctx, t.list.Kind, t.from, t); {
	case err != nil:
		return err
	case len(t.Found) > 0 && t.taken > t.room && !t.memory.TryReserve(t.taken):
		_ = t.entity.unlock(t.Found, t.arrived...) // or they expire
		return outsizedError{t.taken}
	case t.count() > 0:
		return nil
	case t.halt == nil && t.crowded:
		return t.entity.refuseCrowded(ctx)
	}
	return t.halt
}

// refuseCrowded tells a caller whose time is up why it has no message.
func (e *entity) refuseCrowded(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return api.ErrUnavailable.Withf("%q: %v", e.name(), fragment.ErrCrowded)
	}
	return nil
}

func (t *taker) ready() bool {
	if !t.drawing {
		t.drawing, t.crowded, t.halt = true, false, t.reserve()
	}
	return t.halt == nil
}

func (t *taker) rest() {
	if t.drawing = false; t.count() == 0 {
		t.memory.Release()
	}
}

func (t *taker) found() bool { return t.count() > 0 || t.halt != nil }
func (t *taker) sated() bool { return t.count() >= t.wanted || t.Bytes <= 0 || t.halt != nil }

func (t *taker) draw(route *cluster.Route, indexes []uint32, candidates int) (visit, *api.Error) {
	v, err := t.take(route, indexes, candidates)
	t.crowded = t.crowded || err.Is(fragment.ErrCrowded)
	return v, err
}

// minShare is a run's length. Thinner shares would have each run read and settled many times over.
const minShare = 64

// shareOf is how much of some credit goes to a few of the candidate fragments.
func shareOf(credit, few, candidates int) int {
	return min(credit, max((credit*few+candidates-1)/candidates, few*minShare))
}

func (t *taker) take(route *cluster.Route, indexes []uint32, candidates int) (visit, *api.Error) {
	e, share := t.entity, shareOf(t.wanted-t.count(), len(indexes), candidates)
	if route.Conn == nil {
		leader := e.leaderOf(indexes[0], indexes)
		if leader == nil {
			return visit{}, errNotLed
		}
		defer func(before int) { t.taken += before - t.Bytes }(t.Bytes)
		return e.take(leader, t.from.shown(), t.list, indexes, share, &t.Haul, nil)
	}
	request := e.takeRequest(indexes, t.from.shown())
	request.Subqueue, request.Messages, request.Bytes = api.Subqueue(t.list.Kind), uint32(share), int64(t.Bytes)
	request.Holder, request.Room = t.Holder, t.left()
	taken, err := t.lent.take(route, request)
	t.add(taken.GetMessages())
	t.halt = checkFitted(taken)
	return visitOf(taken), api.AsError(err)
}

// take locks up to n messages, in shares from some fragments that are led here.
func (e *entity) take(
	leader *fragment.Leader, right fragment.Right, list fragment.List, indexes []uint32, n int, haul *fragment.Haul, caller *listener,
) (v visit, err *api.Error) {
	before := len(haul.Found)
	for through := before + n; v.fragments < len(indexes) && len(haul.Found) < through && haul.Bytes > 0; {
		index, sharers := indexes[v.fragments], len(indexes)-v.fragments
		v.add(e.hubs[list.Kind].serve(index, caller, func() bool {
			more, refusal := leader.TakeAs(right, e.id(index), list, shareOf(through-len(haul.Found), 1, sharers), haul)
			err = cmp.Or(refusal, err)
			return more
		}))
	}
	if len(haul.Found) > before { // then one was crowded, since an owner has only one fragment
		return v, nil
	}
	return v, err
}

func (h host) Take(request *pb.TakeRequest, call pb.Host_TakeServer) error {
	stream := h.peerDoor().Wrap(call)
	defer stream.Close()
	f, err := h.reach(request.Place, request.Fragments...)
	if err != nil {
		return err
	}
	lent := borrow()
	defer lent.end()
	haul, list := &fragment.Haul{Bytes: int(request.Bytes), Holder: strings.Clone(request.Holder)}, f.entity.list(fragment.Kind(request.Subqueue))
	v, err := f.entity.take(f.Leader, rightOf(request), list, request.Fragments, int(request.Messages), haul, h.listeners.of(request.Node))
	if err != nil {
		return err
	}
	taken, err := h.lend(stream.Context(), lent, f.entity, haul, request.Room)
	if err != nil {
		return err
	}
	if taken.OutsizedBytes == 0 {
		taken.Visited, taken.More = uint32(v.fragments), v.more
	}
	return stream.SendMsg(taken)
}
