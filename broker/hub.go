package broker

import (
	"slices"
	"sync"
	"sync/atomic"
)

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

	// listening has the other nodes that wait for each fragment that is led here.
	mu        sync.Mutex
	listening map[uint32][]*listener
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

// maxVisit is how many fragments a visit can tell of.
const maxVisit = 64

// A visit says how many fragments were drawn from, and which of those may have more.
type visit struct {
	fragments int
	more      uint64
}

func (v *visit) add(more bool) {
	if more {
		v.more |= 1 << v.fragments
	}
	v.fragments++
}

// visit lets draw take from some fragments, and forgets each that it leaves
// empty with no announcement since.
func (h *hub) visit(indexes []uint32, draw func() visit) {
	var seen [maxVisit]uint64
	for i, index := range indexes {
		seen[i] = h.announced[index].Load()
	}
	v := draw()
	for i, index := range indexes[:v.fragments] {
		if h.next.Store(index + 1); v.more&(1<<i) == 0 {
			h.emptied[index].Store(seen[i])
		}
	}
}

// serve lets take draw from a fragment that is led here. If that leaves it empty,
// the caller, if it is another node, is told of its next announcement.
func (h *hub) serve(index uint32, caller *listener, take func() (more bool)) (more bool) {
	seen := h.announced[index].Load()
	if more = take(); more || caller == nil {
		return more
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.listening == nil {
		h.listening = map[uint32][]*listener{}
	}
	others := slices.DeleteFunc(h.listening[index], func(l *listener) bool { return l.node == caller.node })
	h.listening[index] = append(others, caller)
	return h.announced[index].Load() != seen
}

// tell passes an announcement on to the nodes that wait for it.
func (h *hub) tell(index uint32, n news) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, l := range h.listening[index] {
		l.post(n)
	}
	delete(h.listening, index)
}
