package store

import (
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/internal/race"
)

const testDiskBytes = 64 << 20

// sizedFS is a disk on which others use some room, and the ballast uses its share.
type sizedFS struct {
	vfs.FS
	free atomic.Uint64
}

const testBallastBytes = 3 * 64 << 10

func (s *sizedFS) hasBallast(dir string) bool {
	_, err := s.Stat(s.PathJoin(dir, ballastName))
	return err == nil
}

func (s *sizedFS) GetDiskUsage(dir string) (vfs.DiskUsage, error) {
	free := s.free.Load()
	if s.hasBallast(dir) {
		free -= min(free, testBallastBytes)
	}
	return vfs.DiskUsage{AvailBytes: free, TotalBytes: testDiskBytes}, nil
}

func TestBallastLetsAStoreOpenOnAFullDisk(t *testing.T) {
	t.Parallel()
	fs := &sizedFS{FS: vfs.NewMem()}
	fs.free.Store(testDiskBytes)
	opts := testOptions(fs)
	s := mustCreate(t, opts)
	fill(t, s, 1, 3, 100)
	eventually(t, func() bool { return fs.hasBallast(opts.Dir) }, "the ballast is laid")

	fs.free.Store(testBallastBytes)
	eventually(t, func() bool { return s.Room() == Room{Free: 0, Reserve: testDiskBytes / 4} }, "the room is measured")
	require.NoError(t, s.Close())
	s = mustOpen(t, opts)
	require.False(t, fs.hasBallast(opts.Dir))
	require.Equal(t, span(1, 3), items(t, s))
	require.NoError(t, s.Close())

	fs.free.Store(0)
	k := keep(t, opts)
	k.await(t, Failed)
	require.ErrorContains(t, k.Status().Fault, "the disk is full")
	fs.free.Store(testDiskBytes)
	require.Equal(t, span(1, 3), items(t, k.serving(t)))
	eventually(t, func() bool { return fs.hasBallast(opts.Dir) }, "the ballast is laid again")
}

func blobFileBytes(opts Options) (total int64) {
	names, _ := opts.FS.List(opts.Dir)
	for _, name := range names {
		if info, err := opts.FS.Stat(opts.FS.PathJoin(opts.Dir, name)); err == nil && (isTable(name) || isPack(name)) {
			total += info.Size()
		}
	}
	return total
}

func TestSpaceReturnsWithoutNewTraffic(t *testing.T) {
	eachHome(t, func(t *testing.T, size int) {
		atOnceAndAfterReopening(t, func(t *testing.T, reopen bool) {
			opts := testOptions(vfs.NewMem())
			opts.MemTableBytes = 1 << 20
			s, n := mustCreate(t, opts), uint64(6<<20/size)
			fill(t, s, 1, n, size)
			full := blobFileBytes(opts)
			require.Positive(t, full)
			_, err := s.Propose(step(n+1, n+1, 10))
			require.NoError(t, err)
			if reopen {
				require.NoError(t, s.Close())
				s = mustOpen(t, opts)
			}
			eventually(t, func() bool { return blobFileBytes(opts) < full/10 }, "the files shrink")
			require.Equal(t, span(n+1, n+1), items(t, s))
			require.NoError(t, s.Close())
		})
	})
}

// Sizes of blobs that a small store keeps in its tables, and in its packs.
const tabledSize, packedSize = 15 << 10, 32 << 10

func eachHome(t *testing.T, test func(t *testing.T, size int)) {
	t.Parallel()
	for name, size := range map[string]int{"in tables": tabledSize, "in packs": packedSize} {
		t.Run(name, func(t *testing.T) {
			if size == tabledSize {
				race.Skip(t)
			}
			t.Parallel()
			test(t, size)
		})
	}
}

func atOnceAndAfterReopening(t *testing.T, test func(t *testing.T, reopen bool)) {
	for name, reopen := range map[string]bool{"at once": false, "after reopening": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, reopen)
		})
	}
}
