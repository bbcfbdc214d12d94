package fragment

import (
	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
)

// smallFragmentBytes is a size that never counts as large when the disk fills.
const smallFragmentBytes = 1 << 20

// checkRoom is the disk guard. It refuses the largest fragments first, so that
// one runaway queue does not stop the others, and all before the reserve is touched.
func (l *Leader) checkRoom(id ID, bytes int) *api.Error {
	room := l.store.Room()
	// A message is on disk twice for a while: in the WAL and in a table.
	left := room.Free - 2*int64(bytes)
	if left >= softReserve(room.Reserve) || left >= room.Reserve && !l.isLarge(id) {
		return nil
	}
	return api.ErrDiskFull.Withf("its store's disk has %s free, and %s is kept in reserve; receive or purge messages, or free some space",
		humanize.IBytes(uint64(room.Free)), humanize.IBytes(uint64(softReserve(room.Reserve))))
}

func softReserve(reserve int64) int64 { return reserve + reserve/4 }

func (l *Leader) isLarge(id ID) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	f := l.fragments[id] // its size changes only on the commit loop, which calls this
	return f != nil && f.size >= max(smallFragmentBytes, l.bytes.Load()/int64(len(l.fragments)))
}

// Disk gives the free bytes on the store's disk, and whether they are so few that sends are refused.
func (l *Leader) Disk() (free uint64, full bool) {
	room := l.store.Room()
	return uint64(room.Free), room.Free < softReserve(room.Reserve)+maxEntryBytes
}
