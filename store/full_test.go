package store

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/internal/race"
)

const smallDiskBytes = 32 << 20

// smallDisk refuses writes once the files of its stores fill it.
type smallDisk struct {
	vfs.FS
	mem    vfs.FS
	stores int
	// margin is room that it reports as free, and yet refuses.
	margin uint64
}

func newSmallDisk(stores int) *smallDisk {
	d := &smallDisk{mem: vfs.NewMem(), stores: stores}
	d.FS = errorfs.Wrap(d.mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWrite && d.free() <= d.margin {
			return syscall.ENOSPC
		}
		return nil
	}))
	return d
}

func (d *smallDisk) options(store int) Options {
	return Options{Dir: fmt.Sprint("/", store), Identity: "store", FS: d, StallTimeout: patience}
}

func (d *smallDisk) free() uint64 {
	free := int64(smallDiskBytes)
	for store := range d.stores {
		dir := d.options(store).Dir
		names, _ := d.mem.List(dir)
		for _, name := range names {
			if info, err := d.mem.Stat(d.PathJoin(dir, name)); err == nil {
				free -= info.Size()
			}
		}
	}
	return uint64(max(free, 0))
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.free(), TotalBytes: smallDiskBytes}, nil
}

// thinning is the ring, but the step numbered 0 removes two of every three items.
func thinning(tx *Tx) uint64 {
	if binary.BigEndian.Uint64(tx.Command) != 0 {
		return ring(tx)
	}
	tx.Free(tx.Blobs[0])
	for key, value := range tx.Scan(itemKey(0), []byte{0xff}) {
		if binary.BigEndian.Uint64(key)%3 != 0 {
			tx.Free(decodeItem(tx.Reader, value))
			tx.Delete(key)
		}
	}
	return 0
}

// fillToReserve makes the disk's stores, and gives each as many items as it returns.
func (d *smallDisk) fillToReserve(t *testing.T, size int) (stores []*Store[uint64], n uint64) {
	for store := range d.stores {
		require.NoError(t, Create(d.options(store)))
		s, err := Open(d.options(store), thinning)
		require.NoError(t, err)
		stores = append(stores, s)
	}
	for d.free() > smallDiskBytes/4 {
		n++
		for _, s := range stores {
			fill(t, s, n, n, size)
		}
	}
	return stores, n
}

func TestStoresThatShareAFullDiskDrain(t *testing.T) { eachHome(t, drainFullDisk) }

func drainFullDisk(t *testing.T, size int) {
	d := newSmallDisk(4)
	d.margin = smallDiskBytes / 8 // half of the reserve must be enough
	stores, n := d.fillToReserve(t, size)
	var draining sync.WaitGroup
	for _, s := range stores {
		draining.Go(func() {
			for i := uint64(1); i <= n; i++ {
				_, err := s.Propose(step(n+i, i+1, 10))
				assert.NoError(t, err)
			}
		})
	}
	draining.Wait()
	eventually(t, func() bool { return d.free() > smallDiskBytes*3/4 }, "the space returns")
	for _, s := range stores {
		require.Equal(t, span(n+1, 2*n), items(t, s))
		require.NoError(t, s.Close())
	}
}

func TestSpaceReturnsFromAmongLiveBlobs(t *testing.T) {
	eachHome(t, func(t *testing.T, size int) {
		atOnceAndAfterReopening(t, func(t *testing.T, reopen bool) {
			d := newSmallDisk(1)
			stores, n := d.fillToReserve(t, size)
			s := stores[0]
			_, err := s.Propose(step(0, 0, 10))
			require.NoError(t, err)
			if reopen {
				require.NoError(t, s.Close())
				s = mustOpen(t, d.options(0))
			}
			eventually(t, func() bool { return d.free() > smallDiskBytes*2/3 }, "the space returns")
			require.Len(t, items(t, s), int(n/3))
			require.NoError(t, s.Close())
		})
	})
}

func TestStrayTableMakesWayForOpening(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(1)
	opts := d.options(0)
	s := mustCreate(t, opts)
	fill(t, s, 1, 20, tabledSize)
	require.NoError(t, s.Close())
	stray := d.PathJoin(opts.Dir, "999999.sst")
	require.NoError(t, writeFile(d.mem, stray, make([]byte, d.free())))

	foreign := opts
	foreign.Identity = "another"
	_, err := Open(foreign, ring)
	require.ErrorIs(t, err, ErrDamaged)
	require.True(t, exists(d, stray), "a store that fails its check is left alone")

	s = mustOpen(t, opts)
	require.False(t, exists(d, stray))
	require.Equal(t, span(1, 20), items(t, s))
	require.NoError(t, s.Close())
}

func TestTablesOfABacklogNeverOverlap(t *testing.T) {
	race.Skip(t)
	t.Parallel()
	stores, _ := newSmallDisk(1).fillToReserve(t, tabledSize)
	d := stores[0].disk
	levels, err := d.db.SSTables()
	require.NoError(t, err)
	blobTables := slices.DeleteFunc(slices.Concat(levels...), func(table pebble.SSTableInfo) bool {
		return table.Smallest.UserKey[0] != blobSpace
	})
	require.NotEmpty(t, blobTables)
	require.Len(t, stacksOf(levels), len(blobTables))
	require.NoError(t, stores[0].Close())
}
