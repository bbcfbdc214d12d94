package broker

import (
	"slices"
	"sync"

	"github.com/busd/busd/api"
	"github.com/busd/busd/dedup"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/routing"
)

// A part is the messages of a request that go to one fragment.
type part struct {
	fragment.Batch
	// positions are the messages' places in the request.
	positions []uint32

	outcomes []fragment.Outcome
	err      *api.Error
}

// add gives a part a message, with what its fragment must know of it.
func (p *part) add(v *version, route routing.Route, m *api.Message, encoded []byte, position int) {
	p.Generation = v.generation()
	v.of.noteKey(route.Key, p.Fragment.Index)
	var hash uint32
	if route.Keyed {
		hash = api.KeyHash(route.Key)
	}
	if v.Routing.ById {
		if v.table.Plain() {
			route.Key = m.Id
		}
		p.Identities = append(p.Identities, dedup.Identity(route.Key, m.Id))
	}
	p.Messages, p.Hashes, p.positions = append(p.Messages, encoded), append(p.Hashes, hash), append(p.positions, uint32(position))
	p.Timed = p.Timed || m.TimeToLive != nil || m.ScheduledAt != nil
}

func (p *part) grow(n int) {
	p.Messages, p.Hashes, p.positions = slices.Grow(p.Messages, n), slices.Grow(p.Hashes, n), slices.Grow(p.positions, n)
}

// seal is called after the last add.
func (p *part) seal() {
	if len(p.Hashes) > 0 && slices.Max(p.Hashes) == 0 {
		p.Hashes = nil
	}
}

// submit hands each store its parts in one call, so that they share a commit.
func (e *entity) submit(parts []*part, pending *sync.WaitGroup) {
	byStore := map[*storeSlot][]*fragment.Batch{}
	for _, p := range parts {
		p.seal()
		p.Done = func(outcomes []fragment.Outcome, err *api.Error) {
			p.outcomes, p.err = outcomes, err
			pending.Done()
		}
		slot := e.slot(p.Fragment.Index)
		byStore[slot] = append(byStore[slot], &p.Batch)
	}
	pending.Add(len(parts))
	for slot, batches := range byStore {
		slot.writer().append(batches)
	}
}
