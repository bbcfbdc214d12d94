package broker

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
)

// MaxResponseBytes is the size at which a response takes no more messages. With
// those of the default size it then fits gRPC's default limit of 4 MiB.
const MaxResponseBytes = 1 << 20

// A Receiver draws messages from every fragment of one subqueue, or from one session. It holds nothing.
type Receiver struct {
	entity  *entity
	list    fragment.List
	hub     *hub
	session *Session
	// OneByOne says that the caller works on a session's messages one at a time, so
	// that its death counts against the oldest only.
	OneByOne bool
}

func kindOf(subqueue api.Subqueue) (fragment.Kind, error) {
	if _, known := api.Subqueue_name[int32(subqueue)]; !known {
		return 0, api.ErrInvalidArgument.Withf("there is no subqueue %d", subqueue)
	}
	return fragment.Kind(subqueue), nil
}

func (b *Broker) subqueue(name string, subqueue api.Subqueue) (*Receiver, error) {
	kind, err := kindOf(subqueue)
	if err != nil {
		return nil, err
	}
	e, err := b.entity(name)
	if err != nil {
		return nil, err
	}
	return &Receiver{entity: e, list: e.list(kind), hub: e.hubs[kind]}, e.checkReachable()
}

// Receiver looks up a subqueue. The main one of an entity with sessions needs a session's token.
func (b *Broker) Receiver(name string, subqueue api.Subqueue, sessionToken []byte) (*Receiver, error) {
	r, err := b.subqueue(name, subqueue)
	if err != nil {
		return nil, err
	}
	return r, cmp.Or(r.entity.checkReceivable(r.list.Kind), r.join(sessionToken))
}

// DeferredReceiver is for [Receiver.ReceiveDeferred], which works even on an entity
// that forwards, since its deferred messages stay.
func (b *Broker) DeferredReceiver(name string, sessionToken []byte) (*Receiver, error) {
	r, err := b.subqueue(name, api.Subqueue_SUBQUEUE_MAIN)
	if err != nil {
		return nil, err
	}
	return r, cmp.Or(r.entity.checkOpen(), r.join(sessionToken))
}

func (r *Receiver) join(sessionToken []byte) (err error) {
	switch {
	case len(sessionToken) > 0 && r.list.Kind != fragment.Main:
		err = api.ErrNotAllowed.Withf("a dead-letter queue has no sessions")
	case len(sessionToken) > 0:
		r.session, err = r.entity.broker.Session(r.entity.name(), sessionToken)
	case r.list.Kind == fragment.Main && r.entity.settings().GetSessions():
		err = api.ErrNotAllowed.Withf("%q has sessions; accept one, and receive from that", r.entity.name())
	}
	return err
}

// Receive locks up to n messages, and stops at the one that passes maxBytes.
// It waits for the first until ctx ends, and then returns none.
func (r *Receiver) Receive(ctx context.Context, n, maxBytes int) (*api.ReceiveResponse, error) {
	return r.receive(ctx, n, maxBytes, fragment.Load)
}

// Lend is like Receive, but the messages' bytes are valid only while use runs.
func (r *Receiver) Lend(ctx context.Context, n, maxBytes int, use func(*api.ReceiveResponse) error) error {
	var lent *[]byte
	response, err := r.receive(ctx, n, maxBytes, func(found []fragment.Found) ([]*api.Delivery, bool) {
		lent = api.Buffers.Get(fragment.StoredBytes(found))
		deliveries, whole := fragment.LoadInto(*lent, found)
		if !whole {
			lent = nil
		}
		return deliveries, whole
	})
	if lent != nil {
		defer api.Buffers.Put(lent)
	}
	if err != nil {
		return err
	}
	return use(response)
}

func (r *Receiver) receive(ctx context.Context, n, maxBytes int, load func([]fragment.Found) ([]*api.Delivery, bool)) (*api.ReceiveResponse, error) {
	for {
		haul := &fragment.Haul{Bytes: min(maxBytes, MaxResponseBytes)}
		if err := r.await(ctx, n, haul); err != nil {
			return nil, err
		}
		deliveries, _ := load(haul.Found)
		if len(deliveries) > 0 || len(haul.Found) == 0 {
			r.entity.broker.metrics.delivered.Add(float64(len(deliveries)))
			return &api.ReceiveResponse{Deliveries: deliveries, LockDuration: durationpb.New(haul.LockDuration)}, nil
		}
	}
}

func (r *Receiver) await(ctx context.Context, n int, haul *fragment.Haul) error {
	if r.session != nil {
		return r.session.await(ctx, n, r.OneByOne, haul)
	}
	return r.entity.await(ctx, r.list.Kind, func() bool {
		r.gather(n, haul)
		return len(haul.Found) > 0
	})
}

// await queues for a subqueue's announcements, and calls try after each until that
// succeeds or ctx ends. It tries once at least, so it never gives up while there is a message.
func (e *entity) await(ctx context.Context, kind fragment.Kind, try func() bool) error {
	defer e.wait()()
	hub := e.hubs[kind]
	select {
	case hub.front <- struct{}{}:
		defer func() { <-hub.front }()
	case <-ctx.Done():
	}
	for {
		current := e.current.Load()
		if err := e.checkReceivable(kind); err != nil {
			return err
		}
		if ended := ctx.Err() != nil; try() || ended {
			return nil
		}
		select {
		case <-hub.news:
		case <-current.replaced:
		case <-ctx.Done():
		}
	}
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
