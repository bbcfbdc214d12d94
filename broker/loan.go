package broker

import (
	"cmp"
	"context"
	"sync"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// A loan is the memory that some deliveries lie in. They own that of a loan which is never ended.
type loan struct {
	// tray has those that were read here, and frames those from other nodes.
	tray     *fragment.Tray
	frames   []*api.Borrowed
	borrowed bool
}

var trays = sync.Pool{New: func() any { return new(fragment.Tray) }}

// borrow takes no memory until there are messages, since any number of receivers may be waiting for some.
func borrow() *loan { return &loan{borrowed: true} }

func (l *loan) end() {
	for _, frame := range l.frames {
		frame.Return()
	}
	if l.tray != nil && l.tray.Size() <= 2*MaxResponseBytes {
		trays.Put(l.tray)
	}
}

// load reads the messages that were locked here, and adds those from other nodes. If a move has
// overtaken the read, the rest would pass those that it missed. Then it releases all, and returns none.
func (l *loan) load(e *entity, found []fragment.Found, arrived []*api.Delivery) []*api.Delivery {
	if l.borrowed {
		l.tray = trays.Get().(*fragment.Tray)
	} else {
		l.tray = new(fragment.Tray)
	}
	deliveries, whole := l.tray.Load(found)
	if len(deliveries) == len(found) || !whole { // a store that has stopped has lost its locks
		return append(deliveries, arrived...)
	}
	_ = e.unlock(found, arrived...) // a host answers errNotLed either way
	return nil
}

// lend reads the messages that a host has locked for its caller, if they fit in the caller's room and in this node's.
// It answers with all of them or none. After errNotLed, they may still be locked.
func (h host) lend(call context.Context, lent *loan, e *entity, haul *fragment.Haul, room int64) (*pb.Taken, *api.Error) {
	if size := int64(sizeOf(haul.Found)); room > 0 && size > room {
		if err := e.unlock(haul.Found); err != nil {
			return nil, err
		}
		return &pb.Taken{OutsizedBytes: size}, nil
	}
	if err := h.reserveFor(call, haul.Found); err != nil {
		return nil, cmp.Or(e.unlock(haul.Found), err)
	}
	deliveries := lent.load(e, haul.Found, nil)
	if len(deliveries) < len(haul.Found) {
		return nil, errNotLed
	}
	return &pb.Taken{Messages: &api.ReceiveResponse{Deliveries: deliveries, LockDuration: durationpb.New(haul.LockDuration)}}, nil
}

// take asks another node for messages, which then lie in the loan.
func (l *loan) take(route *cluster.Route, request *pb.TakeRequest) (*pb.Taken, error) {
	taken := &pb.Taken{}
	frame := &api.Borrowed{Into: taken}
	if err := route.Conn.Invoke(route.Context, pb.Host_Take_FullMethodName, request, frame); err != nil {
		return nil, err
	}
	l.frames = append(l.frames, frame)
	return taken, nil
}
