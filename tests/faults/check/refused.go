package check

import (
	"slices"

	"github.com/busd/busd/tests/faults/history"
)

// refused holds that only what may have been sent is delivered, and as it was sent.
func refused(f *facts, report report) {
	for _, m := range f.messages {
		for _, d := range m.deliveries {
			switch {
			case len(m.sends) == 0 && !f.drained: // its send may not have returned
			case !slices.ContainsFunc(m.sends, func(op history.Op) bool { return op.Outcome != history.Failed }):
				report("%s was delivered, though no send of it can have taken effect: %s", m, m.sends)
			case slices.ContainsFunc(m.cancels, f.surely):
				report("%s was delivered, though it was canceled: %s", m, m.cancels)
			case d.Checksum != m.sends[0].Checksum:
				report("%s was delivered with another body: %s", m, d)
			}
		}
	}
}
