package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/budget"
	"github.com/busd/busd/fragment"
)

// MaxResponseBytes is the size at which a response takes no more messages. With
// those of the default size it then fits gRPC's default limit of 4 MiB.
const MaxResponseBytes = 1 << 20

// A Receiver draws messages from every fragment of one subqueue, or from one session. It holds nothing.
//
// An error with an unknown outcome may leave a session's messages locked, and a later receive through any
// node would pass them. So whoever holds the session must then give it up, as after an answer that is lost.
type Receiver struct {
	entity  *entity
	list    fragment.List
	session *Session
	from    *choice
	// OneByOne says that the caller works on a session's messages one at a time, so
	// that its death counts against the oldest only.
	OneByOne bool
	// Holder is who its messages are locked by, as listings show it.
	Holder string
	// Memory, if set, pays for the messages that it returns, until it is released.
	Memory *budget.Hold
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
	return &Receiver{entity: e, list: e.list(kind)}, e.checkReachable()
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
	return r.receive(ctx, n, maxBytes, new(loan))
}

// Lend is like Receive, but the deliveries are valid only while use runs.
func (r *Receiver) Lend(ctx context.Context, n, maxBytes int, use func(*api.ReceiveResponse) error) error {
	lent := borrow()
	defer lent.end()
	defer r.Memory.Release()
	response, err := r.receive(ctx, n, maxBytes, lent)
	if err != nil {
		return err
	}
	return use(response)
}

// A catch is the messages that have been locked for a receiver: here and not yet read, or on other nodes.
type catch struct {
	fragment.Haul
	arrived []*api.Delivery
	allowance
}

func (c *catch) count() int { return len(c.Found) + len(c.arrived) }

func (c *catch) add(response *api.ReceiveResponse) {
	if len(response.GetDeliveries()) > 0 {
		c.arrived, c.LockDuration = append(c.arrived, response.Deliveries...), response.LockDuration.AsDuration()
		size := response.SizeVT()
		c.Bytes, c.taken = c.Bytes-size, c.taken+size
	}
}

func (r *Receiver) receive(ctx context.Context, n, maxBytes int, lent *loan) (*api.ReceiveResponse, error) {
	maxBytes = min(maxBytes, MaxResponseBytes)
	// Between attempts it holds nothing, since it queues behind receivers that may be waiting for memory.
	for room := maxBytes + budget.OrdinaryBytes; ; r.Memory.Release() {
		c := &catch{Haul: fragment.Haul{Bytes: maxBytes, Holder: r.Holder}, allowance: allowance{memory: r.Memory, room: room}}
		var err error
		if r.session != nil {
			err = r.session.await(ctx, n, r.OneByOne, c)
		} else {
			err = (&taker{Receiver: r, wanted: n, catch: c, lent: lent}).await(ctx)
		}
		if outsized, again := errors.AsType[outsizedError](err); again {
			room = maxBytes + outsized.bytes
			continue
		}
		if err != nil {
			return nil, err
		}
		r.Memory.Shrink(c.taken)
		if deliveries := lent.load(r.entity, c.Found, c.arrived); len(deliveries) > 0 || c.count() == 0 {
			r.entity.broker.metrics.delivered.Add(float64(len(deliveries)))
			ordered := r.session != nil || r.entity.settings().GetOrderedByKey()
			return &api.ReceiveResponse{Deliveries: deliveries, LockDuration: durationpb.New(c.LockDuration), Ordered: ordered}, nil
		}
	}
}

// Delete removes deliveries before they are handed out, for receive-and-delete, and returns those that are
// to be. It fails only if there are none. Better twice than never, or than out of order: it hands out one
// that may be gone, and one that its session would pass if no error can say so.
func (r *Receiver) Delete(deliveries []*api.Delivery) (*api.ReceiveResponse, error) {
	kept := slices.DeleteFunc(r.entity.settleAll(deliveries, api.Action_ACTION_COMPLETE), func(f *api.Failure) bool { return f.Error.OutcomeUnknown })
	stranded := func(f *api.Failure) bool {
		return r.session != nil && f.Error.Retryable && deliveries[f.Index].State != api.MessageState_MESSAGE_STATE_DEFERRED
	}
	if len(kept) > 0 && len(kept) == len(deliveries) {
		if i := slices.IndexFunc(kept, stranded); i >= 0 {
			return nil, kept[i].Error.Unsure()
		}
		return nil, kept[0].Error
	}
	for _, failure := range slices.DeleteFunc(kept, stranded) {
		deliveries[failure.Index] = nil
	}
	deleted := slices.DeleteFunc(deliveries, func(d *api.Delivery) bool { return d == nil })
	for _, d := range deleted {
		d.LockToken, d.LockedUntilUnixMicros = nil, 0
	}
	return &api.ReceiveResponse{Deliveries: deleted}, nil
}

// Release unlocks deliveries that never reached their receiver. It fails only for a session, since other locks can be left to expire.
func (r *Receiver) Release(deliveries []*api.Delivery) error {
	if err := r.entity.unlock(nil, deliveries...); err != nil && r.session != nil {
		return r.entity.blame(r.session.token.Fragment(), err.Unsure())
	}
	return nil
}

// unlock releases messages that have not been read, along with some that have. It fails if any may still be locked.
func (e *entity) unlock(found []fragment.Found, others ...*api.Delivery) *api.Error {
	for i := range found {
		others = append(others, &api.Delivery{LockToken: found[i].Token[:]})
	}
	for _, failure := range e.settleAll(others, api.Action_ACTION_RELEASE) {
		if failure.Error.Retryable {
			return errNotLed
		}
	}
	return nil
}

func (e *entity) settleAll(deliveries []*api.Delivery, action api.Action) []*api.Failure {
	settlements := make([]*api.Settlement, len(deliveries))
	for i, d := range deliveries {
		settlements[i] = &api.Settlement{LockToken: d.LockToken, Action: action}
	}
	return e.settle(settlements, false, (*storeSlot).writer).Wait()
}
