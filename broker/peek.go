package broker

import (
	"encoding/binary"
	"slices"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
)

// Peek returns the next n messages after the request's cursor, oldest first across the
// fragments. A page is short only at the end, or at [MaxResponseBytes].
func (b *Broker) Peek(request *api.PeekRequest, n int) (*api.PeekResponse, error) {
	r, err := b.subqueue(request.Entity, request.Subqueue)
	if err != nil {
		return nil, err
	}
	if request.SessionId != nil && (r.list.Kind != fragment.Main || !r.entity.settings().GetSessions()) {
		return nil, api.ErrNotAllowed.Withf("this subqueue of %q has no sessions", r.entity.name())
	}
	r.entity.touch()
	from, err := r.parseCursor(request.Cursor)
	if err != nil {
		return nil, err
	}
	p := &pager{Receiver: r, session: request.SessionId, next: from, down: map[uint32]bool{}}
	response := &api.PeekResponse{}
	for bytes := MaxResponseBytes; len(response.Deliveries) < n && bytes > 0; {
		before := slices.Clone(p.next)
		found := p.merge(n-len(response.Deliveries), &bytes)
		if len(found) == 0 {
			break
		}
		deliveries, whole := fragment.Load(found)
		if !whole { // a store has just stopped, and the next merge will leave it out
			p.next, bytes = before, MaxResponseBytes
			continue
		}
		response.Deliveries = append(response.Deliveries, deliveries...)
	}
	for index := range r.entity.fragments() {
		if p.down[index] {
			response.UnavailableFragments = append(response.UnavailableFragments, index)
		}
	}
	response.Cursor = r.encodeCursor(p.next)
	return response, nil
}

type pager struct {
	*Receiver
	session *string
	// next is, for each fragment, the first counter not yet listed.
	next []uint64
	down map[uint32]bool
}

// merge takes the oldest n messages, reading each fragment only as far as need be.
func (p *pager) merge(n int, bytes *int) (merged []fragment.Found) {
	share := n/len(p.next) + 1
	var heads [][]fragment.Found
	for index := range p.entity.fragments() {
		if found := p.read(index, share); len(found) > 0 {
			heads = append(heads, found)
		}
	}
	for len(heads) > 0 && len(merged) < n && *bytes > 0 {
		oldest := 0
		for i, head := range heads {
			if head[0].Enqueued() < heads[oldest][0].Enqueued() {
				oldest = i
			}
		}
		m := heads[oldest][0]
		index := api.FragmentOf(m.Sequence())
		merged, p.next[index] = append(merged, m), api.CounterOf(m.Sequence())+1
		*bytes -= m.Size()
		if heads[oldest] = heads[oldest][1:]; len(heads[oldest]) == 0 {
			if heads[oldest] = p.read(index, max(share, (n-len(merged))/4)); len(heads[oldest]) == 0 {
				heads = slices.Delete(heads, oldest, oldest+1)
			}
		}
	}
	return merged
}

func (p *pager) read(index uint32, n int) []fragment.Found {
	if p.session != nil && index != p.entity.owner(api.SlotOf(*p.session)) {
		return nil
	}
	if leader := p.entity.leader(index); leader != nil && !p.down[index] {
		if found, err := leader.Peek(p.entity.id(index), p.list, p.next[index], n, p.session); err == nil {
			return found
		}
	}
	p.down[index] = true
	return nil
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
	if !slices.Equal(cursor, r.encodeCursor(numbers[2:])) {
		return nil, api.ErrInvalidArgument.Withf("the cursor is not one that a peek of this subqueue of %q returned", r.entity.definition().Name)
	}
	return numbers[2:], nil
}
