package broker

import (
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
)

// MaxResponseBytes is the size at which a response takes no more messages. With
// those of the default size it then fits gRPC's default limit of 4 MiB.
const MaxResponseBytes = 1 << 20

// A Receiver draws messages from every fragment of one subqueue. It holds nothing.
type Receiver struct {
	entity *entity
	list   fragment.List
	hub    *hub
}

// Receiver looks up a subqueue.
func (b *Broker) Receiver(name string, subqueue api.Subqueue) (*Receiver, error) {
	list, err := listOf(subqueue)
	if err != nil {
		return nil, err
	}
	e, err := b.entity(name)
	if err != nil {
		return nil, err
	}
	return &Receiver{e, list, e.hubs[list]}, e.checkReachable()
}

// Receive locks up to n messages, and stops at the one that passes maxBytes.
// It waits for the first until ctx ends, and then returns none.
func (r *Receiver) Receive(ctx context.Context, n, maxBytes int) (*api.ReceiveResponse, error) {
	for {
		haul := &fragment.Haul{Bytes: min(maxBytes, MaxResponseBytes)}
		if err := r.await(ctx, n, haul); err != nil {
			return nil, err
		}
		deliveries, _ := fragment.Load(haul.Found)
		if len(deliveries) > 0 || len(haul.Found) == 0 {
			r.entity.broker.metrics.delivered.Add(float64(len(deliveries)))
			return &api.ReceiveResponse{Deliveries: deliveries, LockDuration: durationpb.New(haul.LockDuration)}, nil
		}
	}
}

func (r *Receiver) await(ctx context.Context, n int, haul *fragment.Haul) error {
	select {
	case r.hub.front <- struct{}{}:
		defer func() { <-r.hub.front }()
	case <-ctx.Done():
		r.gather(n, haul) // never empty while a fragment has a message
		return nil
	}
	for r.gather(n, haul); len(haul.Found) == 0 && ctx.Err() == nil; r.gather(n, haul) {
		select {
		case <-r.hub.news:
		case <-ctx.Done():
		case <-r.entity.deleted:
			return notFound(r.entity.definition().Name)
		}
	}
	return nil
}

// gather lends the credit to one fragment at a time, in equal shares and in
// rotation, until it is used or no fragment has more.
func (r *Receiver) gather(n int, haul *fragment.Haul) {
	var buffer [api.MaxFragments]uint32
	for {
		candidates := r.hub.candidates(buffer[:0])
		if len(candidates) == 0 {
			return
		}
		for i, index := range candidates {
			credit, sharers := n-len(haul.Found), len(candidates)-i
			if credit == 0 || haul.Bytes <= 0 {
				return
			}
			r.hub.visit(index, func() (more bool) {
				// A fragment that is down announces itself when it returns.
				if leader := r.entity.leader(index); leader != nil {
					more = leader.Take(r.entity.id(index), r.list, (credit+sharers-1)/sharers, haul)
				}
				return more
			})
		}
	}
}

// Delete removes deliveries before they are handed out, for receive-and-delete,
// and returns those that are to be. It fails only if there are none.
func (r *Receiver) Delete(deliveries []*api.Delivery) (*api.ReceiveResponse, error) {
	var err error
	for _, failure := range r.settleAll(deliveries, api.Action_ACTION_COMPLETE) {
		// One that may be gone is handed out: better twice than never.
		if !failure.Error.OutcomeUnknown {
			deliveries[failure.Index], err = nil, failure.Error
		}
	}
	deleted := slices.DeleteFunc(deliveries, func(d *api.Delivery) bool { return d == nil })
	if len(deleted) == 0 && err != nil {
		return nil, err
	}
	for _, d := range deleted {
		d.LockToken, d.LockedUntilUnixMicros = nil, 0
	}
	return &api.ReceiveResponse{Deliveries: deleted}, nil
}

// Release unlocks deliveries that never reached their receiver.
func (r *Receiver) Release(deliveries []*api.Delivery) {
	r.settleAll(deliveries, api.Action_ACTION_RELEASE)
}

func (r *Receiver) settleAll(deliveries []*api.Delivery, action api.Action) []*api.Failure {
	settlements := make([]*api.Settlement, len(deliveries))
	for i, d := range deliveries {
		settlements[i] = &api.Settlement{LockToken: d.LockToken, Action: action}
	}
	return r.entity.settle(settlements, false).Wait()
}
