package broker

import (
	"context"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment/fragmentpb"
)

// How requests ride out a change of routing.

const (
	// maxReroute bounds how long requests wait for one.
	maxReroute = 10 * time.Second
	// rerouteRest is how long a refused request waits for news of the change before it tries again.
	rerouteRest = 5 * time.Millisecond
	// For recallTime after one, a retry's first attempt may have gone by the routing before.
	recallTime = 2 * api.MaxRetryTime
)

func (v *version) generation() uint32 { return v.Routing.GetGeneration() }

func (e *entity) errRerouting() *api.Error {
	return api.ErrStoreUnavailable.Withf("%q is in the middle of a change of its fragments, which waits for a store or the catalog", e.root().name())
}

// awaitRouting returns the version by which sends to the entity's queue or topic go, once that takes any.
func (e *entity) awaitRouting() (*version, *api.Error) {
	v, open := e.outwait(maxReroute, func(v *version) bool { return v.Handover.GetSealed() && !v.Deleted })
	if !open {
		return v, e.errRerouting()
	}
	return v, nil
}

// A detour bounds one request's attempts after [api.ErrRerouted].
type detour struct{ began time.Time }

// again pauses, and reports whether another attempt is in order.
func (d *detour) again(e *entity) bool {
	if d.began.IsZero() {
		d.began = time.Now()
	}
	select {
	case <-e.root().current.Load().latest.Done():
	case <-time.After(rerouteRest + time.Since(d.began)/8):
	}
	return time.Since(d.began) < maxReroute
}

// has reports whether the entity has a fragment, which another node may have heard of
// first. If not, doubt is set when this node cannot tell.
func (e *entity) has(index uint32) (_ bool, doubt *api.Error) {
	if index >= e.fragments() && index < api.MaxFragments {
		if err := e.broker.catchUp(); err != nil && index >= e.fragments() {
			return false, err.Withf("this node knows no fragment %d of %q, and cannot tell if there is one: %v", index, e.name(), err)
		}
	}
	return index < e.fragments(), nil
}

// changedSince reports whether a routing began so lately that a retry's first attempt may be older.
func (b *Broker) changedSince(since int64) bool {
	return since != 0 && b.opts.Clock.Since(time.UnixMicro(since)) < recallTime
}

// recollect asks each fragment what it remembers of earlier attempts. Those that
// cannot be asked are nil, and the error is one of theirs.
func (e *entity) recollect(v *version, question *pb.RecallRequest) ([]*fragmentpb.Recollection, *api.Error) {
	answers := make([]*fragmentpb.Recollection, len(v.Stores))
	return answers, eachOf(len(answers), func(index uint32) (err *api.Error) {
		request := question.CloneVT()
		request.Place, request.Generation = e.at(index), v.generation()
		answers[index], err = ask(e, index, cluster.Repeatable, request, host.Recall, pb.HostClient.Recall)
		return err
	})
}

func (h host) Recall(_ context.Context, request *pb.RecallRequest) (*fragmentpb.Recollection, error) {
	f, err := h.lead(request.Place)
	if err != nil {
		return nil, err
	}
	var answer *fragmentpb.Recollection
	switch {
	case len(request.Sender) > 0:
		answer, err = f.RecallSender(f.id, request.Sender, request.Generation)
	case len(request.Outbox) > 0:
		answer, err = f.RecallOutbox(f.id, request.Outbox)
	default:
		answer, err = f.RecallTransaction(f.id, request.Transaction)
	}
	return answer, api.OrNil(err)
}
