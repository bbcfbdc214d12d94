package broker

import (
	"cmp"
	"slices"
	"sync"

	"github.com/busd/busd/api"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/internal/wire"
)

// A Settling is a request's settlements on their way to their fragments.
type Settling struct {
	entity   *entity
	items    []fragment.Settlement
	retry    bool
	pending  sync.WaitGroup
	answered chan struct{}
}

// Settle starts to end the locks that a request names.
func (b *Broker) Settle(request *api.SettleRequest) (*Settling, error) {
	return b.Settler().Settle(request)
}

// A Settler is one stream of settlements, which keep their order through a change
// of leader. Each must be waited for, in order. It is not safe for concurrent use.
type Settler struct {
	broker *Broker
	routes map[*storeSlot]*cluster.Route
	// answered is closed when the last request has been waited for.
	answered chan struct{}
	// serial is the catalog's as of that request, and 0 if it may have met a seal.
	serial uint64
}

// Settler begins a stream.
func (b *Broker) Settler() *Settler {
	return &Settler{broker: b, routes: map[*storeSlot]*cluster.Route{}}
}

// Settle starts to end the locks that a request names.
func (st *Settler) Settle(request *api.SettleRequest) (*Settling, error) {
	if err := api.CheckBatch(len(request.Settlements), 0); err != nil {
		return nil, err
	}
	e, err := st.broker.entity(request.Entity)
	if err != nil {
		return nil, err
	}
	// What a move has turned away goes first to the fragment's next store.
	serial := st.broker.serial()
	if e.root().definition().Switching() {
		serial = 0
	}
	if st.answered != nil && (serial == 0 || serial != st.serial) {
		<-st.answered
	}
	st.serial = serial
	s := e.settle(request.Settlements, request.Retry, st.writer)
	st.answered = s.answered
	return s, nil
}

// writer lets what the last leader dropped go first to the next.
func (st *Settler) writer(slot *storeSlot) writer {
	route, err := slot.Await()
	if last := st.routes[slot]; last != nil && last != route {
		<-st.answered
	}
	st.routes[slot] = route
	return slot.writerOn(route, err)
}

func (e *entity) settle(settlements []*api.Settlement, retry bool, writerTo func(*storeSlot) writer) *Settling {
	s := &Settling{entity: e, retry: retry, items: make([]fragment.Settlement, len(settlements)), answered: make(chan struct{})}
	for i, settlement := range settlements {
		s.items[i] = e.parseSettlement(i, settlement)
	}
	e.touch()
	s.submit(s.items, writerTo)
	return s
}

// submit gives each store the items that have no error, in one call so that they share a commit.
func (s *Settling) submit(items []fragment.Settlement, writerTo func(*storeSlot) writer) {
	const refused = -1
	stores := s.entity.definition().Stores
	storeOf := func(item *fragment.Settlement) int {
		if item.Err != nil {
			return refused
		}
		return int(stores[item.Token.Fragment()])
	}
	slices.SortFunc(items, func(a, b fragment.Settlement) int {
		return cmp.Or(storeOf(&a)-storeOf(&b), cmp.Compare(a.Token.Place(), b.Token.Place()), cmp.Compare(a.Index, b.Index))
	})
	for len(items) > 0 {
		id, n := storeOf(&items[0]), 1
		for n < len(items) && storeOf(&items[n]) == id {
			n++
		}
		if id != refused {
			writerTo(s.entity.broker.slot(uint32(id))).settle(s.entity, items[:n], s.retry, &s.pending)
		}
		items = items[n:]
	}
}

// follow takes the settlements that a leader dropped, or a move turned away, to the next leader. It reports whether there were any.
func (s *Settling) follow(patience *cluster.Patience, d *detour) bool {
	var slot *storeSlot
	dropped := 0
	for i := range s.items {
		item := s.items[i]
		switch index := item.Token.Fragment(); {
		case item.Err == nil || index >= s.entity.fragments():
			continue
		case s.entity.slot(index).expectsAnother(item.Err):
			slot = s.entity.slot(index)
		case !item.Err.Is(api.ErrRerouted) || s.entity.definition().Deleted || s.entity.stuck(index):
			continue
		}
		s.items[i], s.items[dropped] = s.items[dropped], item
		dropped++
	}
	if dropped == 0 || slot != nil && !patience.Again(slot.Group) || slot == nil && !d.again(s.entity) {
		return false
	}
	again := s.items[:dropped]
	for i := range again {
		s.retry, again[i].Err = s.retry || again[i].Err.OutcomeUnknown, nil
	}
	s.submit(again, (*storeSlot).writer)
	return true
}

// Wait returns the settlements that failed, once the others are on disk.
func (s *Settling) Wait() (failures []*api.Failure) {
	defer close(s.answered)
	var patience cluster.Patience
	var d detour
	asked := s.retry
	for s.pending.Wait(); s.follow(&patience, &d); {
		s.pending.Wait()
	}
	settled := make([]int, len(api.Action_name))
	for i := range s.items {
		item := &s.items[i]
		if item.Err == nil {
			if !item.Token.IsSession() {
				settled[item.Action]++
			}
			continue
		}
		if item.Err.Is(api.ErrRerouted) {
			item.Err = s.entity.detourError()
		}
		if item.Err.Is(api.ErrStoreUnavailable) {
			item.Err = s.entity.blame(item.Token.Fragment(), item.Err)
		}
		if s.retry != asked && missedTheLog(item.Err) {
			item.Err = item.Err.Unsure()
		}
		failures = append(failures, &api.Failure{Index: item.Index, Error: item.Err})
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
	return e.parseTokenOf("lock", api.ErrLockLost, b)
}

func (e *entity) parseSessionToken(b []byte) (fragment.Token, *api.Error) {
	return e.parseTokenOf("session", api.ErrSessionLockLost, b)
}

func (e *entity) parseTokenOf(what string, lost *api.Error, b []byte) (fragment.Token, *api.Error) {
	token, err := fragment.ParseToken(b)
	if err != nil {
		return token, err
	}
	if has, doubt := e.has(token.Fragment()); !has {
		err = cmp.Or(doubt, lost.Withf("the %s token is not from %q", what, e.name()))
	}
	return token, err
}

func checkSettlement(s *api.Settlement, token fragment.Token) *api.Error {
	if err := s.Check(token.Subqueue()); err != nil || len(s.Properties) == 0 {
		return err
	}
	encoded, _ := marshal(&api.Message{Id: "-", Properties: s.Properties})
	return decodeMessage(encoded, 0, &api.Message{}, wire.None)
}
