package fragment

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// restore puts an imported message in a list, as it was in the one that it was exported from.
func (e *enqueuer) restore(m message, list List, as *api.Delivery) *api.Error {
	if !e.alive(list.Consumer) {
		return errDeleted
	}
	decode(e.Reader, e.data[m.offset()-int(e.source.Offset):][:m.size()], nil, &e.decoded, e.reads)
	if list == (List{}) && (e.topic || e.awaitsItsTime(as)) {
		e.takeHistory(list, nil)
		e.enqueue(m)
		return nil
	}
	e.takeHistory(list, as)
	var to message
	if list.Kind == Main {
		var ok bool
		if to, ok = e.deliver(m, list.Consumer, e.number(), &e.decoded); !ok {
			return nil // it is a dead letter, for want of a session
		}
		var due int64
		switch as.State {
		case api.MessageState_MESSAGE_STATE_DEFERRED:
			to.run.Deferred |= to.bit()
		case api.MessageState_MESSAGE_STATE_RETRYING:
			to.run.Retrying |= to.bit()
			due = max(as.DueUnixMicros, longAgo)
		}
		extend(&to.run.Due, to.position, due)
	} else {
		e.cut(list) // a run has one time of death
		to = e.place(m, list, e.numberDead(list.Kind))
		to.run.DeadLettered = min(cmp.Or(as.DeadLetteredUnixMicros, e.Time), e.Time)
	}
	extend(&to.run.Deliveries, to.position, as.DeliveryCount)
	return nil
}

// numberDead gives a transfer dead letter an outbox's number, as all the others in its list have.
func (e *enqueuer) numberDead(kind Kind) uint64 {
	if kind != TransferDeadLetters {
		return e.number()
	}
	e.header.OutboxCounter++
	return e.header.OutboxCounter
}

// awaitsItsTime leaves active a message that had come due by the clock of the broker that exported it.
func (e *enqueuer) awaitsItsTime(as *api.Delivery) bool {
	return as.State == api.MessageState_MESSAGE_STATE_SCHEDULED && e.decoded.ScheduledAt.AsTime().UnixMicro() > e.Time
}

// takeHistory gives the runs that begin from now on a message's reasons.
func (e *enqueuer) takeHistory(list List, as *api.Delivery) {
	past := withReason(&pb.History{DeadLetterSource: strings.Clone(as.GetDeadLetterSource())}, as.GetDeadLetterReason(), as.GetDeadLetterDescription())
	if past.SizeVT() == 0 {
		past = nil
	}
	if !proto.Equal(past, e.source.History) {
		e.cut(list)
		e.source.History = past
	}
}
