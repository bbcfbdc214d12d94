package broker

import (
	"cmp"
	"context"
	"fmt"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/budget"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// ampleMemory is shared by the brokers that are given no budget.
var ampleMemory = budget.Ample()

func (o *Options) memory() *budget.Budget { return cmp.Or(o.Memory, ampleMemory) }

// Memory is the node's budget.
func (b *Broker) Memory() *budget.Budget { return b.opts.memory() }

// peerDoor has other nodes' writes, and the answers to their calls, draw on the budget.
func (b *Broker) peerDoor() *budget.Door {
	return &budget.Door{
		Requests: func(method string) *budget.Use {
			if method == pb.Host_Submit_FullMethodName {
				return b.Memory().PeerSends
			}
			return nil
		},
		Responses: b.Memory().PeerDeliveries, MaxBytes: cluster.MaxCallBytes, Codec: api.Codec{},
	}
}

// ReserveForPage makes room for the most that a peek or a search of an entity can return.
func (b *Broker) ReserveForPage(memory *budget.Hold, entity string) error {
	return memory.ReserveUpTo(MaxResponseBytes + b.largestBody(entity) + api.MaxHeaderBytes)
}

// ReserveForState makes room for the state of one of an entity's sessions.
func (b *Broker) ReserveForState(memory *budget.Hold, entity string) error {
	return memory.ReserveUpTo(min(b.largestBody(entity), api.MaxStateBytes))
}

// ReserveForState makes room for the session's state.
func (s *Session) ReserveForState(memory *budget.Hold) error {
	if err := s.awaitLeader(); err != nil {
		return err
	}
	return s.entity.broker.ReserveForState(memory, s.entity.name())
}

// awaitLeader comes before reserving, or a few sessions would keep the memory of every store's receivers through an election.
func (s *Session) awaitLeader() error {
	_, err := s.entity.slot(s.token.Fragment()).Await()
	if err.Is(api.ErrStoreUnavailable) {
		err = s.entity.blame(s.token.Fragment(), err)
	}
	return api.OrNil(err)
}

func (b *Broker) largestBody(name string) int {
	if e := b.entityByName(name); e != nil {
		return int(e.root().settings().GetMaxMessageBytes())
	}
	return 0
}

// An outsizedError ends an attempt to take messages. A receiver reserves memory before it locks them, so that no lock
// runs out during the wait. It expects ordinary ones. If it meets a larger one, it lets go of all, and comes again with room for that.
type outsizedError struct{ bytes int }

func (e outsizedError) Error() string {
	return fmt.Sprintf("there is no room for %d bytes of messages", e.bytes)
}

// checkFitted fails if a host has let go of messages for want of its caller's room.
func checkFitted(taken *pb.Taken) error {
	if bytes := taken.GetOutsizedBytes(); bytes > 0 {
		return outsizedError{int(bytes)}
	}
	return nil
}

// An allowance is the memory for one attempt to take messages.
type allowance struct {
	memory *budget.Hold
	// room is how many bytes the attempt may take, and taken how many it has.
	room, taken int
}

func (a *allowance) reserve() error { return a.memory.Reserve(a.room) }

// left is what a host is told. 0 stands for no limit.
func (a *allowance) left() int64 {
	if a.memory == nil {
		return 0
	}
	return int64(max(a.room-a.taken, 1))
}

func sizeOf(found []fragment.Found) (bytes int) {
	for i := range found {
		bytes += found[i].Size()
	}
	return bytes
}

// reserveFor makes room for messages that are about to be read for another node. For this one it does nothing.
func (h host) reserveFor(call context.Context, found []fragment.Found) *api.Error {
	if memory := h.Memory().PeerDeliveries.From(call); memory != nil {
		return api.AsError(memory.Reserve(sizeOf(found)))
	}
	return nil
}
