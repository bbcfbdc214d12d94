package broker

import (
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// A faultyDisk is a file system in memory, on which one directory can go wrong.
type faultyDisk struct {
	vfs.FS
	dir     string
	failing atomic.Bool
	hanging sync.RWMutex // held while calls hang
	free    atomic.Uint64
}

const diskBytes = 64 << 30

func newFaultyDisk(dir string) *faultyDisk {
	d := &faultyDisk{dir: dir}
	d.free.Store(diskBytes)
	d.FS = errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if !strings.HasPrefix(op.Path, dir) {
			return nil
		}
		d.hanging.RLock()
		defer d.hanging.RUnlock()
		if d.failing.Load() {
			return syscall.EIO
		}
		return nil
	}))
	return d
}

func (d *faultyDisk) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	free := uint64(diskBytes)
	if strings.HasPrefix(path, d.dir) {
		free = d.free.Load()
	}
	return vfs.DiskUsage{AvailBytes: free, TotalBytes: diskBytes, UsedBytes: diskBytes - free}, nil
}

func (d *faultyDisk) fail() (mend func()) {
	d.failing.Store(true)
	return func() { d.failing.Store(false) }
}

func (d *faultyDisk) hang(t *testing.T) (mend func()) {
	d.hanging.Lock()
	mend = sync.OnceFunc(d.hanging.Unlock)
	t.Cleanup(mend)
	return mend
}
