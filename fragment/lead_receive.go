package fragment

import (
	"time"

	"github.com/busd/busd/api"
)

// A Found message has been taken or peeked. [Load] reads its bytes.
type Found struct {
	message
	leader *Leader
	id     ID
	list   List
	// Token and LockedUntil are zero for a peek.
	Token       Token
	LockedUntil int64
}

// Size is about what the message takes up in a response.
func (f *Found) Size() int {
	const brokerFields = 64
	return f.size() + len(f.run.DeadLetterReason) + len(f.run.DeadLetterDescription) + brokerFields
}

// Sequence is the message's sequence number.
func (f *Found) Sequence() uint64 { return api.Sequence(f.id.Index, f.counter()) }

// Enqueued is when it was stored, in Unix microseconds.
func (f *Found) Enqueued() int64 { return f.run.Enqueued }

// A Haul gathers messages up to a count and a size.
type Haul struct {
	Found []Found
	// Bytes is what is left of the size. The message that uses it up may pass it.
	Bytes int
	// LockDuration is how long the locks were granted for.
	LockDuration time.Duration
}

// Take locks up to n ready messages, oldest first, and adds them to h. It writes
// nothing. It reports whether more may be ready; when not, the next are announced.
func (l *Leader) Take(id ID, name List, n int, h *Haul) (more bool) {
	f, failure := l.acquire(id)
	if failure != nil {
		return false
	}
	defer f.mu.Unlock()
	s := f.list(name)
	s.expect(n)
	h.LockDuration = f.entity.Settings.LockDuration.AsDuration()
	until := l.store.Now() + h.LockDuration.Microseconds()
	for ; s.ready() > 0; n-- {
		if n == 0 || h.Bytes <= 0 {
			return true
		}
		m, ok, err := l.head(id, name, s)
		if err != nil || !ok {
			break
		}
		s.pop()
		nonce := l.lock(f, s, m, until)
		token := newToken(id.Entity, name, api.Sequence(id.Index, m.counter()), l.store.Term(), nonce)
		h.Found = append(h.Found, Found{m, l, id, name, token, until})
		h.Bytes -= h.Found[len(h.Found)-1].Size()
	}
	return false
}

// Peek returns up to n messages from a counter on, locked or not.
func (l *Leader) Peek(id ID, name List, from uint64, n int) ([]Found, *api.Error) {
	read, err := l.read(id, name, from, n)
	if err != nil {
		return nil, errStopped
	}
	found := make([]Found, len(read))
	for i, m := range read {
		found[i] = Found{message: m, leader: l, id: id, list: name}
	}
	return found, nil
}
