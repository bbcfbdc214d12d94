package session

import "strings"

const (
	// maxQueued bounds the sessions that wait their turn in memory.
	maxQueued = 1024
	// scanStep is how many the index is asked for at a time.
	scanStep = 64
)

// A Rotation gives each session, or ordered key, its turn, in bounded memory. They
// queue as their messages arrive. Those that find the queue full are found by a scan
// of the index that takes turns in the same queue. The zero value is empty.
type Rotation struct {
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

// Offer gives a session a turn, and reports whether it is queued, and not left to the scan.
func (r *Rotation) Offer(id string) (queued bool) {
	switch {
	case r.Queued(id):
	case len(r.queue) >= maxQueued || r.scanning && len(r.queue) > scanStep: // so that the scan gets half of the turns
		r.Rescan()
		return false
	default:
		r.push(strings.Clone(id))
	}
	return true
}

// Rescan gives a turn to every session in the index.
func (r *Rotation) Rescan() {
	if r.missed = r.scanning; !r.scanning {
		r.scanning, r.queue = true, append(r.queue, turn{scan: true})
	}
}

// Queued reports whether a session waits its turn in memory.
func (r *Rotation) Queued(id string) bool {
	_, queued := r.queued[id]
	return queued
}

// Scanning reports whether sessions that are not queued may be owed a turn.
func (r *Rotation) Scanning() bool { return r.scanning }

func (r *Rotation) push(id string) {
	if r.queued == nil {
		r.queued = map[string]struct{}{}
	}
	if !r.Queued(id) {
		r.queued[id], r.queue = struct{}{}, append(r.queue, turn{id: id})
	}
}

// A Scan lists up to n stored sessions from a key, as [Index.WithMessages] does.
type Scan = func(from []byte, n int) []string

// Next returns the next session that may have a message.
func (r *Rotation) Next(scan Scan) (id string, ok bool) {
	for len(r.queue) > 0 {
		next := r.queue[0]
		if r.queue = r.queue[1:]; !next.scan {
			delete(r.queued, next.id)
			return next.id, true
		}
		r.advance(scan(r.cursor, scanStep))
	}
	return "", false
}

func (r *Rotation) advance(found []string) {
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
