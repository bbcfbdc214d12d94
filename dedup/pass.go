package dedup

import (
	"bytes"
	"slices"

	"github.com/busd/busd/dedup/deduppb"
)

// Expired records are removed by a pass over them all, twice in each window. That
// reads each a few times, in order, which costs less than a timer that names it.

// Plan returns the pass that is needed now that a message has been admitted. pass may be nil.
func (h History) Plan(pass *deduppb.Pass) *deduppb.Pass {
	due := h.Tx.Time + h.Window.Microseconds()
	if pass == nil {
		return &deduppb.Pass{Due: due}
	}
	pass.Due, pass.Repeat = min(pass.Due, due), true // the window may have been narrowed
	return pass
}

// Step takes a pass over up to so many records. It returns what is left to do, or
// nil if there are no more records.
func (h History) Step(pass *deduppb.Pass, budget int) *deduppb.Pass {
	*h.Stretch = Stretch{}
	repeat := pass.Repeat && len(pass.From) > 0
	var record deduppb.Record
	for key, value := range h.Tx.Scan(slices.Concat(h.Prefix, pass.From), h.end()) {
		if budget--; budget < 0 {
			return &deduppb.Pass{Due: pass.Due, From: bytes.Clone(key[len(h.Prefix):]), Repeat: repeat}
		}
		if h.Tx.Decode(value, &record); h.expired(&record) {
			h.Tx.Delete(key)
		} else {
			repeat = true
		}
	}
	if !repeat {
		return nil
	}
	return &deduppb.Pass{Due: h.Tx.Time + h.Window.Microseconds()/2}
}
