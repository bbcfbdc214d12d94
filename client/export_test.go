package client

const FetchGrace = fetchGrace

// GoStale has the receiver end its current or next stream, as it does when it should move to another node.
func (r *Receiver) GoStale() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stale = true
}

// Misdirect sends the message's settlement to another fragment, so that its lock stays.
func (m *Received) Misdirect(fragment byte) { m.token[1] = fragment }
