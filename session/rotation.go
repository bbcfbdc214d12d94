package session

import "strings"

const (
	// maxQueued bounds the sessions that wait their turn in memory.
	maxQueued = 1024
	// scanStep is how many the index is asked for at a time.
	scanStep = 64
)

// A rotation gives each session its turn, in bounded memory. Sessions queue as
// their messages arrive. Those that find the queue full, or were there before
// this leader, are found by a scan of the index that takes turns in the same queue.
type rotation struct {
	queue  []turn
	queued map[string]struct{}

	scanning bool
	cursor   []byte
	// missed is set when a session was turned away that the scan may have passed.
	missed bool
}

type turn struct {
	id   string
	scan bool
}

func newRotation() rotation {
	return rotation{queue: []turn{{scan: true}}, queued: map[string]struct{}{}, scanning: true}
}

func (r *rotation) offer(id string) {
	switch _, queued := r.queued[id]; {
	case queued:
	case r.scanning && len(r.queue) > scanStep: // so that the scan gets half of the turns
		r.missed = true
	case len(r.queue) < maxQueued:
		r.push(strings.Clone(id))
	default:
		r.scanning, r.queue = true, append(r.queue, turn{scan: true})
	}
}

func (r *rotation) push(id string) {
	if _, queued := r.queued[id]; !queued {
		r.queued[id], r.queue = struct{}{}, append(r.queue, turn{id: id})
	}
}

// Next returns the next session without a holder that may have a message. scan
// lists up to n stored sessions from a key, as [Index.WithMessages] does.
func (t *Table) Next(scan func(from []byte, n int) []string) (id string, ok bool) {
	for len(t.queue) > 0 {
		next := t.queue[0]
		t.queue = t.queue[1:]
		if next.scan {
			t.advance(scan(t.cursor, scanStep))
			continue
		}
		if delete(t.queued, next.id); t.byID[next.id] == nil {
			return next.id, true
		}
	}
	return "", false
}

func (r *rotation) advance(found []string) {
	for _, id := range found {
		r.push(id)
	}
	if len(found) == scanStep {
		r.cursor = After(found[len(found)-1])
	} else {
		r.cursor, r.scanning, r.missed = nil, r.missed, false
	}
	if r.scanning {
		r.queue = append(r.queue, turn{scan: true})
	}
}
