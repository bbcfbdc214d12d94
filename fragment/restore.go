package fragment

import (
	"github.com/busd/busd/store"
)

// Restoring adjusts a store that comes from a backup. The original may have gone on,
// so it starts a new range of counters, as a repair does, and forgets its senders.
func Restoring(repair uint64) func(*store.Mender) {
	return func(m *store.Mender) {
		for id := range renumber(m, repair<<repairShift) {
			for key := range (remains{Mender: m, id: id}).scanKind(senderKind) {
				m.Delete(key)
			}
		}
	}
}
