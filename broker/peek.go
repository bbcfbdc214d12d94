package broker

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// Peek returns the next n messages after the request's cursor, oldest first across the
// fragments. A page is short only at the end, or at [MaxResponseBytes].
func (b *Broker) Peek(request *api.PeekRequest, n int) (*api.PeekResponse, error) {
	p, err := b.pager(request)
	if err != nil {
		return nil, err
	}
	p.next, err = p.parseCursor(request.Cursor)
	if err != nil && b.catchUp() == nil { // it may be from a node that knows of more fragments
		p.next, err = p.parseCursor(request.Cursor)
	}
	if err != nil {
		return nil, err
	}
	response := &api.PeekResponse{Deliveries: p.page(0, uint32(len(p.next)), n)}
	for index := range p.entity.fragments() {
		if p.down[index] {
			response.UnavailableFragments = append(response.UnavailableFragments, index)
		}
	}
	response.Cursor = p.encodeCursor(p.next)
	return response, nil
}

// PeekFrom is [Broker.Peek] for callers whose cursor is a sequence number. It lists
// in order of number, and so one fragment after another, leaving out those that are down.
func (b *Broker) PeekFrom(request *api.PeekRequest, from uint64, n int) (deliveries []*api.Delivery, _ error) {
	p, err := b.pager(request)
	if err != nil {
		return nil, err
	}
	p.next = make([]uint64, p.entity.fragments())
	for index, counter := api.FragmentOf(from), api.CounterOf(from); int(index) < len(p.next); index, counter = index+1, 0 {
		p.next[index] = counter
		deliveries = append(deliveries, p.page(index, index+1, n-len(deliveries))...)
	}
	return deliveries, nil
}

// A pager lists the messages of one response.
type pager struct {
	*Receiver
	session *string
	// next is, for each fragment, the first counter not yet listed.
	next []uint64
	down map[uint32]bool
	// bytes is what is left of the response's size.
	bytes int
}

func (b *Broker) pager(request *api.PeekRequest) (*pager, error) {
	r, err := b.subqueue(request.Entity, request.Subqueue)
	if err != nil {
		return nil, err
	}
	if request.SessionId != nil && (r.list.Kind != fragment.Main || !r.entity.settings().GetSessions()) {
		return nil, api.ErrNotAllowed.Withf("this subqueue of %q has no sessions", r.entity.name())
	}
	r.entity.touch()
	return &pager{Receiver: r, session: request.SessionId, down: map[uint32]bool{}, bytes: MaxResponseBytes}, nil
}

// page reads the oldest n messages of the fragments from one index and below another.
func (p *pager) page(from, to uint32, n int) (page []*api.Delivery) {
	for len(page) < n && p.bytes > 0 {
		next, bytes := slices.Clone(p.next), p.bytes
		merged := p.merge(from, to, n-len(page))
		if len(merged) == 0 {
			break
		}
		if deliveries, whole := load(merged); whole {
			page = append(page, deliveries...)
		} else { // a store has just stopped, and the next merge will leave it out
			p.next, p.bytes = next, bytes
		}
	}
	return page
}

// A sighting is a message that is led here and not yet read, or one from another node.
// That comes without its bytes if it is too large to bring on the chance that it is next.
type sighting struct {
	found    *fragment.Found
	delivery *api.Delivery
}

func (s sighting) describe() (sequence uint64, enqueued int64, size int) {
	if s.found != nil {
		return s.found.Sequence(), s.found.Enqueued(), s.found.Size()
	}
	return s.delivery.Sequence, s.delivery.EnqueuedUnixMicros, s.delivery.SizeVT()
}

func (s sighting) enqueued() int64 {
	_, enqueued, _ := s.describe()
	return enqueued
}

// load is [fragment.Load] for sightings.
func load(sightings []sighting) (deliveries []*api.Delivery, whole bool) {
	var found []fragment.Found
	for _, s := range sightings {
		if s.found != nil {
			found = append(found, *s.found)
		}
	}
	read, whole := fragment.Load(found)
	for _, s := range sightings {
		if s.found == nil {
			deliveries = append(deliveries, s.delivery)
		} else if len(read) > 0 && read[0].Sequence == s.found.Sequence() {
			deliveries, read = append(deliveries, read[0]), read[1:]
		}
	}
	return deliveries, whole
}

// merge takes the oldest n messages, reading each fragment only as far as need be.
func (p *pager) merge(from, to uint32, n int) (merged []sighting) {
	share, room := n/int(to-from)+1, p.bytes/int(to-from)
	var heads [][]sighting
	for index := from; index < to; index++ {
		if sighted := p.read(index, share, room); len(sighted) > 0 {
			heads = append(heads, sighted)
		}
	}
	for len(heads) > 0 && len(merged) < n && p.bytes > 0 {
		oldest := 0
		for i, head := range heads {
			if head[0].enqueued() < heads[oldest][0].enqueued() {
				oldest = i
			}
		}
		m := heads[oldest][0]
		sequence, _, size := m.describe()
		index := api.FragmentOf(sequence)
		if m.found == nil && len(m.delivery.EncodedMessage) == 0 {
			heads[oldest] = p.read(index, 1, api.MaxFrameBytes)
		} else {
			merged, p.next[index], p.bytes = append(merged, m), api.CounterOf(sequence)+1, p.bytes-size
			if heads[oldest] = heads[oldest][1:]; len(heads[oldest]) == 0 {
				heads[oldest] = p.read(index, max(share, (n-len(merged))/4), room)
			}
		}
		if len(heads[oldest]) == 0 {
			heads = slices.Delete(heads, oldest, oldest+1)
		}
	}
	return merged
}

func (p *pager) read(index uint32, n, bytes int) (sighted []sighting) {
	e := p.entity
	if p.down[index] || p.session != nil && !e.mayKeepSession(index, *p.session) {
		return nil
	}
	request := &pb.PeekRequest{
		Place: e.at(index), Subqueue: api.Subqueue(p.list.Kind), From: p.next[index], Messages: uint32(n), SessionId: p.session, Bytes: int64(bytes),
	}
	p.down[index] = nil != e.do(context.Background(), index, cluster.Repeatable, func(ctx context.Context, route *cluster.Route) error {
		if route.Conn == nil {
			found, err := host{Broker: e.broker}.peek(request)
			for i := range found {
				sighted = append(sighted, sighting{found: &found[i]})
			}
			return api.OrNil(err)
		}
		peeked, err := pb.NewHostClient(route.Conn).Peek(ctx, request)
		for _, d := range peeked.GetDeliveries() {
			sighted = append(sighted, sighting{delivery: d})
		}
		return err
	})
	return sighted
}

func (h host) peek(request *pb.PeekRequest) ([]fragment.Found, *api.Error) {
	f, err := h.lead(request.Place)
	if err != nil {
		return nil, err
	}
	return f.Peek(f.id, f.entity.list(fragment.Kind(request.Subqueue)), request.From, int(request.Messages), request.SessionId)
}

func (h host) Peek(ctx context.Context, request *pb.PeekRequest) (*pb.Peeked, error) {
	for {
		found, err := h.peek(request)
		if err != nil {
			return nil, err
		}
		fit := 0
		for room := int(request.Bytes); fit < len(found) && found[fit].Size() <= room; fit++ {
			room -= found[fit].Size()
		}
		if err := h.reserveFor(ctx, found[:fit]); err != nil {
			return nil, err
		}
		deliveries, whole := fragment.Load(found[:fit])
		if fit < len(found) {
			deliveries = append(deliveries, &api.Delivery{Sequence: found[fit].Sequence(), EnqueuedUnixMicros: found[fit].Enqueued()})
		}
		if !whole {
			return nil, errNotLed
		}
		if len(deliveries) > 0 || len(found) == 0 { // or all have just left, and there may be more behind them
			return &pb.Peeked{Deliveries: deliveries}, nil
		}
	}
}

// A cursor is varints: the entity's id, the list, and each fragment's next counter.
func (r *Receiver) encodeCursor(next []uint64) (cursor []byte) {
	for _, n := range append([]uint64{r.entity.definition().Id, uint64(r.list.Kind)}, next...) {
		cursor = binary.AppendUvarint(cursor, n)
	}
	return cursor
}

func (r *Receiver) parseCursor(cursor []byte) ([]uint64, error) {
	numbers := make([]uint64, 2+r.entity.fragments())
	if len(cursor) == 0 {
		return numbers[2:], nil
	}
	rest := cursor
	for i := range numbers {
		var size int
		numbers[i], size = binary.Uvarint(rest)
		rest = rest[max(size, 0):]
	}
	// One from before the entity grew is shorter.
	if whole := r.encodeCursor(numbers[2:]); !bytes.HasPrefix(whole, cursor) || len(whole)-len(cursor) >= len(numbers[2:]) {
		return nil, api.ErrInvalidArgument.Withf("the cursor is not one that a peek of this subqueue of %q returned", r.entity.definition().Name)
	}
	return numbers[2:], nil
}
