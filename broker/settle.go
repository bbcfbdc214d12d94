package broker

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
)

// A Settling is a request's settlements on their way to their fragments.
type Settling struct {
	entity  *entity
	items   []fragment.Settlement
	pending sync.WaitGroup
}

// Settle starts to end the locks that a request names.
func (b *Broker) Settle(request *api.SettleRequest) (*Settling, error) {
	if err := api.CheckBatch(len(request.Settlements), 0); err != nil {
		return nil, err
	}
	e, err := b.entity(request.Entity)
	if err != nil {
		return nil, err
	}
	return e.settle(request.Settlements, request.Retry), nil
}

func (e *entity) settle(settlements []*api.Settlement, retry bool) *Settling {
	s := &Settling{entity: e, items: make([]fragment.Settlement, len(settlements))}
	for i, settlement := range settlements {
		s.items[i] = e.parseSettlement(i, settlement)
	}
	e.touch()

	// Each store gets its settlements in one call, so that they share a commit.
	const refused = -1
	stores := e.definition().Stores
	storeOf := func(item *fragment.Settlement) int {
		if item.Err != nil {
			return refused
		}
		return int(stores[item.Token.Fragment()])
	}
	slices.SortFunc(s.items, func(a, b fragment.Settlement) int {
		return cmp.Or(storeOf(&a)-storeOf(&b), cmp.Compare(a.Token.Place(), b.Token.Place()), cmp.Compare(a.Index, b.Index))
	})
	for rest := s.items; len(rest) > 0; {
		id, n := storeOf(&rest[0]), 1
		for n < len(rest) && storeOf(&rest[n]) == id {
			n++
		}
		if id != refused {
			s.submit(e.broker.stores[id], rest[:n], retry)
		}
		rest = rest[n:]
	}
	return s
}

func (s *Settling) submit(slot *storeSlot, items []fragment.Settlement, retry bool) {
	if leader := slot.leader.Load(); leader != nil {
		root, consumer := s.entity.place()
		leader.Settle(root, consumer, items, retry, &s.pending)
		return
	}
	for i := range items {
		items[i].Err = s.entity.unavailable(items[i].Token.Fragment())
	}
}

// Wait returns the settlements that failed, once the others are on disk.
func (s *Settling) Wait() (failures []*api.Failure) {
	s.pending.Wait()
	settled := make([]int, len(api.Action_name))
	for i := range s.items {
		if item := &s.items[i]; item.Err != nil {
			failures = append(failures, &api.Failure{Index: item.Index, Error: item.Err})
		} else if !item.Token.IsSession() {
			settled[item.Action]++
		}
	}
	s.entity.broker.metrics.settled(settled)
	slices.SortFunc(failures, func(a, b *api.Failure) int { return cmp.Compare(a.Index, b.Index) })
	return failures
}

func (e *entity) parseSettlement(index int, settlement *api.Settlement) fragment.Settlement {
	item := fragment.Settlement{Settlement: settlement, Index: uint32(index)}
	if item.Token, item.Err = e.parseToken(settlement.LockToken); item.Err == nil {
		item.Err = checkSettlement(settlement, item.Token)
	}
	return item
}

// checkSettlements parses those of a transaction, which one bad settlement refuses.
func (e *entity) checkSettlements(settlements []*api.Settlement) ([]fragment.Settlement, *api.Error) {
	items := make([]fragment.Settlement, len(settlements))
	for i, settlement := range settlements {
		if items[i] = e.parseSettlement(i, settlement); items[i].Err != nil {
			return nil, items[i].Err
		}
	}
	return items, nil
}

func (e *entity) parseToken(b []byte) (fragment.Token, *api.Error) {
	token, err := fragment.ParseToken(b)
	if err == nil && token.Fragment() >= e.fragments() {
		err = api.ErrLockLost.Withf("the lock token is not from %q", e.definition().Name)
	}
	return token, err
}

func checkSettlement(s *api.Settlement, token fragment.Token) *api.Error {
	if err := s.Check(token.Subqueue()); err != nil || len(s.Properties) == 0 {
		return err
	}
	encoded, _ := marshal(&api.Message{Id: "-", Properties: s.Properties})
	return decodeMessage(encoded, 0, &api.Message{})
}

// Renew extends the locks that a request names.
func (b *Broker) Renew(request *api.RenewRequest) (*api.RenewResponse, error) {
	if err := api.CheckBatch(len(request.LockTokens), 0); err != nil {
		return nil, err
	}
	e, err := b.entity(request.Entity)
	if err != nil {
		return nil, err
	}
	response := &api.RenewResponse{}
	for i, token := range request.LockTokens {
		until, duration, err := e.renew(token)
		if err != nil {
			response.Failures = append(response.Failures, &api.Failure{Index: uint32(i), Error: err})
		} else if response.LockDuration == nil || until < response.LockedUntilUnixMicros {
			response.LockedUntilUnixMicros, response.LockDuration = until, durationpb.New(duration)
		}
	}
	return response, nil
}

func (e *entity) renew(b []byte) (until int64, _ time.Duration, _ *api.Error) {
	token, err := e.parseToken(b)
	if err != nil {
		return 0, 0, err
	}
	leader, err := e.reach(token.Fragment())
	if err != nil {
		return 0, 0, err
	}
	root, consumer := e.place()
	return leader.Renew(root, consumer, token)
}
