package broker

import "sync/atomic"

// A hub is where the fragments of one list announce messages, and receivers wait for them.
type hub struct {
	// announced counts each fragment's announcements, and emptied is that count as
	// of when it was last found empty. The count is never reset, or a slow receiver
	// could take a new announcement for the one that it saw.
	announced, emptied []atomic.Uint64
	// next is where the rotation among fragments stands.
	next atomic.Uint32
	// Waiting receivers queue for front, in order of arrival. Only the one that
	// holds it listens to news, so an announcement wakes one and not thousands.
	front chan struct{}
	news  chan struct{}
}

func newHub(fragments int) *hub {
	h := &hub{
		announced: make([]atomic.Uint64, fragments), emptied: make([]atomic.Uint64, fragments),
		front: make(chan struct{}, 1), news: make(chan struct{}, 1),
	}
	for i := range h.announced {
		h.announced[i].Store(1)
	}
	return h
}

func (h *hub) announce(index uint32) {
	h.announced[index].Add(1)
	select {
	case h.news <- struct{}{}:
	default:
	}
}

// candidates lists the fragments that may have messages, from the rotation's next.
func (h *hub) candidates(into []uint32) []uint32 {
	n, next := uint32(len(h.announced)), h.next.Load()
	for i := range n {
		if index := (next + i) % n; h.announced[index].Load() != h.emptied[index].Load() {
			into = append(into, index)
		}
	}
	return into
}

// visit lets take draw from a fragment, and forgets the fragment if that leaves
// it empty with no announcement since.
func (h *hub) visit(index uint32, take func() (more bool)) {
	seen := h.announced[index].Load()
	h.next.Store(index + 1)
	if !take() {
		h.emptied[index].Store(seen)
	}
}
