package store

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/internal/simdisk"
	"github.com/busd/busd/store/storepb"
)

// On a simulated disk, eight blobs of packedSize fill a pack.

func packFiles(opts Options) (packs []string) {
	names, _ := opts.FS.List(opts.Dir)
	for _, name := range names {
		if isPack(name) {
			packs = append(packs, name)
		}
	}
	return packs
}

// sparing is a ring that never removes an eighth item.
func sparing(tx *Tx) uint64 {
	oldest := binary.BigEndian.Uint64(tx.Command[8:])
	for key, value := range tx.Scan(itemKey(0), itemKey(oldest)) {
		if binary.BigEndian.Uint64(key)%8 != 0 {
			tx.Free(decodeItem(tx.Reader, value))
			tx.Delete(key)
		}
	}
	clear(tx.Command[8:])
	return ring(tx)
}

func TestAnyPartOfAPackedBlobIsRead(t *testing.T) {
	opts := testOptions(vfs.Default) // whose writes must be aligned
	opts.Dir, opts.MemTableBytes = t.TempDir(), 1<<20
	s := mustCreate(t, opts)
	const size = 3*checksumBytes + 777
	fill(t, s, 1, 3, size)
	require.Len(t, packFiles(opts), 1)
	random := rand.New(rand.NewPCG(1, 2))
	for range 2 { // from the tail, where there is one, and then from the disk
		for range 200 {
			from, to := random.Uint32N(size+1), random.Uint32N(size+1)
			from, to = min(from, to), max(from, to)
			var part []byte
			require.NoError(t, s.View(func(r Reader) {
				for _, value := range r.Scan(itemKey(2), itemKey(3)) {
					r.BlobPart(decodeItem(r, value).ID, from, to, func(b []byte) { part = append([]byte{}, b...) })
				}
			}))
			require.Equal(t, body(2, size)[from:to], part)
		}
		require.NoError(t, s.Close())
		s = mustOpen(t, opts)
	}
	require.NoError(t, s.Close())
}

func TestAStoreWithManyPacksChecksTheOldestWhileItServes(t *testing.T) {
	opts := testOptions(vfs.NewMem())
	s := mustCreate(t, opts)
	fill(t, s, 1, fileCheckBytes>>20+1, 1<<20)
	require.NoError(t, s.Close())
	f, err := opts.FS.OpenReadWrite(opts.FS.PathJoin(opts.Dir, packName(1)), vfs.WriteCategoryUnspecified)
	require.NoError(t, err)
	_, err = f.WriteAt([]byte("harm"), 12<<20)
	require.NoError(t, errors.Join(err, f.Close()))

	if s, err = Open(opts, ring); err == nil { // or the check has beaten the election
		eventually(t, func() bool { return s.Member.Err() != nil }, "the check")
		err = s.Close()
	}
	require.ErrorIs(t, err, ErrDamaged)
	require.ErrorContains(t, err, packName(1))
}

func TestStragglersLeaveTheirPacksThroughAnyPowerLoss(t *testing.T) {
	t.Parallel()
	mem := vfs.NewCrashableMem()
	var sweeping atomic.Bool
	var crashes []vfs.FS
	opts := testOptions(crashing(mem, 50, func(clone func() vfs.FS) {
		if sweeping.Load() {
			crashes = append(crashes, clone())
		}
	}))
	require.NoError(t, Create(opts))
	s, err := Open(opts, sparing)
	require.NoError(t, err)
	fill(t, s, 1, 24, packedSize)
	require.Len(t, packFiles(opts), 3)
	for _, n := range []uint64{25, 26} {
		_, err = s.Propose(step(n, 25, 10))
		require.NoError(t, err)
	}
	sweeping.Store(true)
	eventually(t, func() bool { return len(packFiles(opts)) == 0 }, "the packs are removed without new traffic")
	left := []uint64{8, 16, 24, 25, 26}
	require.Equal(t, left, items(t, s))
	require.NoError(t, s.Close())

	require.GreaterOrEqual(t, len(crashes), 3)
	for _, fs := range crashes {
		s, err := Open(testOptions(fs), sparing)
		require.NoError(t, err)
		require.Equal(t, left, items(t, s))
		require.NoError(t, s.Close())
	}
}

func TestExportKeepsThePacksThatItNeeds(t *testing.T) {
	t.Parallel()
	opts := testOptions(simdisk.New())
	s := mustCreate(t, opts)
	for n := uint64(1); n <= 40; n++ { // some lie in packs, and some between them in Pebble
		fill(t, s, n, n, []int{packedSize, packedSize, packedSize, 100}[n%4])
	}
	export, err := s.Export(t.Context())
	require.NoError(t, err)
	for n := uint64(41); n <= 120; n++ {
		_, err := s.Propose(step(n, n, packedSize))
		require.NoError(t, err)
	}
	require.LessOrEqual(t, len(packFiles(opts)), 4+3, "later packs are reused meanwhile")

	require.Equal(t, span(1, 40), imported(t, export))

	_, err = export.Next()
	require.ErrorIs(t, err, io.EOF)
	eventually(t, func() bool { return len(packFiles(opts)) <= 1 }, "the export lets go")
	require.NoError(t, s.Close())
}

func TestExportKeepsNoPackThatWasEmptyBeforeIt(t *testing.T) {
	t.Parallel()
	opts := testOptions(simdisk.New())
	s := mustCreate(t, opts)
	fill(t, s, 1, 24, packedSize)
	earlier, err := s.Export(t.Context())
	require.NoError(t, err)
	for _, n := range []uint64{25, 26} {
		_, err = s.Propose(step(n, 25, 10))
		require.NoError(t, err)
	}
	later, err := s.Export(t.Context())
	require.NoError(t, err)

	require.Equal(t, span(1, 24), imported(t, earlier))
	eventually(t, func() bool { return len(packFiles(opts)) == 0 }, "the packs are removed during the later export")
	require.Equal(t, span(25, 26), imported(t, later))
	require.NoError(t, s.Close())
}

func TestExportKeepsAPackForAnEmptyBlob(t *testing.T) {
	s := mustCreate(t, testOptions(simdisk.New()))
	p := step(1, 0, 0) // the item is the empty blob, and the large one is freed below
	p.AddBlob(body(1, packedSize))
	_, err := s.Propose(p)
	require.NoError(t, err)
	packs := s.disk.packs
	packs.placing.Lock()
	b := s.disk.db.NewBatch()
	require.True(t, packs.free(b, blobID(s.Applied(), 2)))
	s.disk.commit(b, pebble.NoSync)
	packs.placing.Unlock()

	export, err := s.Export(t.Context())
	require.NoError(t, err)
	packs.sweep(worthWhenShort, true)
	require.Equal(t, span(1, 1), imported(t, export))
	require.NoError(t, s.Close())
}

func imported(t *testing.T, export *Export) []uint64 {
	opts := testOptions(vfs.NewMem())
	require.NoError(t, Import(opts, export.Next, nil))
	s := mustOpen(t, opts)
	defer func() { require.NoError(t, s.Close()) }()
	return items(t, s)
}

func TestPacksThatRestartsLeftUnfinishedGiveUpTheirRoom(t *testing.T) {
	t.Parallel()
	opts := testOptions(simdisk.New())
	require.NoError(t, Create(opts))
	for n := uint64(1); n <= 3; n++ {
		s := mustOpen(t, opts)
		fill(t, s, n, n, packedSize)
		require.NoError(t, s.Close())
	}
	require.NotEmpty(t, packFiles(opts))
	s := mustOpen(t, opts)
	eventually(t, func() bool { return len(packFiles(opts)) == 0 }, "their blobs move into Pebble")
	require.Equal(t, span(1, 3), items(t, s))
	require.NoError(t, s.Close())
}

func packedSample(t *testing.T) files {
	opts := testOptions(simdisk.New())
	s := mustCreate(t, opts)
	fill(t, s, 1, 24, packedSize)
	require.NoError(t, s.Close())
	return contents(t, opts)
}

func TestDamagedPackIsRefusedAndSalvaged(t *testing.T) {
	whole, name := packedSample(t), packName(2)
	for kind, h := range map[string]harm{
		"missing": {func(f files) { delete(f, name) }, 16, 16},
		"cut":     {func(f files) { f.cut(name, 3*packedSize+1) }, 19, 19},
		"flipped": {func(f files) { f.flip(name, 5*packedSize-1) }, 23, 23},
		"swapped": {func(f files) { f[name] = f[packName(1)] }, 16, 16},
	} {
		t.Run(kind, func(t *testing.T) {
			opts, _ := h.to(t, whole)
			require.ErrorIs(t, Examine(opts, func(*Member) error { return nil }), ErrDamaged)
			for range 2 {
				_, err := Open(opts, ring)
				require.ErrorIs(t, err, ErrDamaged)
				require.ErrorContains(t, err, name)
			}
			outcome := salvage(t, opts, newRing)
			require.Len(t, survivors(t, opts), h.least)
			require.Len(t, outcome.Gaps, 1)
			require.Contains(t, outcome.Gaps[0], name)
		})
	}
}

func TestPackDamagedUnderARunningStoreIsNeverServed(t *testing.T) {
	whole, opts := packedSample(t), testOptions(vfs.NewMem())
	whole.write(t, opts)
	s := mustOpen(t, opts)
	path, harmed := opts.FS.PathJoin(opts.Dir, packName(2)), maps.Clone(whole)
	harmed.flip(packName(2), 0)
	overwrite := func(with files) {
		f, err := opts.FS.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
		require.NoError(t, err)
		_, err = f.WriteAt(with[packName(2)], 0)
		require.NoError(t, err)
		require.NoError(t, f.Close())
	}
	overwrite(harmed)
	var served atomic.Bool
	require.ErrorIs(t, s.View(func(r Reader) {
		for _, value := range r.Scan(itemKey(9), itemKey(10)) {
			r.Blob(decodeItem(r, value).ID, func([]byte) { served.Store(true) })
		}
	}), ErrDamaged)
	require.False(t, served.Load())
	require.ErrorIs(t, s.Close(), ErrDamaged)

	overwrite(whole)
	s = mustOpen(t, opts)
	require.Equal(t, span(1, 24), items(t, s))
	require.NoError(t, s.Close())
}

func TestOverruledEntriesGiveUpTheirPlaces(t *testing.T) {
	s := mustCreate(t, testOptions(simdisk.New()))
	next := s.log.last.Load() + 1
	logged := func(n uint64) []byte {
		entry := loggedStep(s, next, step(n, 0, packedSize))
		require.NoError(t, s.log.StoreLog(entry))
		return entry.Data
	}
	logged(1)
	require.NoError(t, s.log.DeleteRange(next, next))
	_, blobs, _ := stored(t, s)
	require.Zero(t, blobs)

	want := logged(2)
	entry := loggedStep(s, next, &Proposal{})
	require.NoError(t, s.log.GetLog(next, entry))
	data, whole := s.log.appendBlobs(entry.Data, entry)
	require.True(t, whole)
	require.Equal(t, want, data)
	require.NoError(t, s.Close())
}

func loggedStep(s *Store[uint64], index uint64, p *Proposal) *raft.Log {
	return &raft.Log{Index: index, Term: s.Term(), Data: p.encode(&storepb.Head{Term: s.Term()})}
}
