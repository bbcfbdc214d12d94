package broker

import (
	"cmp"
	"sync"
	"time"

	"github.com/busd/busd/fragment"
	"github.com/busd/busd/meter"
)

// traffic is what has happened to an entity on this node.
type traffic struct {
	// keys are those of the sends that came in here.
	keys meter.Stream

	mu sync.Mutex
	// flows are by fragment, and count what happened while it was led here. So no
	// two nodes count one event, and none counts backward when it loses the lead.
	flows map[uint32]*meter.Flow
	// folded is the part of the total that the metrics have counted among the other entities'.
	folded meter.Counts
}

func (b *Broker) flowed(id fragment.ID, consumer uint64, counts meter.Counts) {
	e := b.entityByID(cmp.Or(consumer, id.Entity))
	if e == nil {
		return
	}
	t := &e.traffic
	t.mu.Lock()
	defer t.mu.Unlock()
	flow := t.flows[id.Index]
	if flow == nil {
		if t.flows == nil {
			t.flows = map[uint32]*meter.Flow{}
		}
		flow = &meter.Flow{}
		t.flows[id.Index] = flow
	}
	flow.Add(b.opts.Clock.Now(), counts)
}

// noteKey takes the key that a message was routed by, or "".
func (e *entity) noteKey(key string, index uint32) {
	e.broker.sampler.Note(&e.traffic.keys, key, index)
}

func (t *traffic) rates(index uint32, now time.Time) meter.Rates {
	t.mu.Lock()
	defer t.mu.Unlock()
	if flow := t.flows[index]; flow != nil {
		return flow.Rates(now)
	}
	return meter.Rates{}
}
