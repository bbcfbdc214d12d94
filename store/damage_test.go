package store

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

// files are the contents of a store's directory, by name.
type files map[string][]byte

func contents(t *testing.T, opts Options) files {
	t.Helper()
	names, err := listFiles(opts.FS, opts.Dir)
	require.NoError(t, err)
	found := files{}
	for _, name := range names {
		found[name], err = readFile(opts.FS, opts.FS.PathJoin(opts.Dir, name))
		require.NoError(t, err)
	}
	return found
}

func (f files) write(t *testing.T, opts Options) {
	t.Helper()
	require.NoError(t, MakeDir(opts.FS, opts.Dir))
	for name, data := range f {
		require.NoError(t, writeFile(opts.FS, opts.FS.PathJoin(opts.Dir, name), slices.Clone(data)))
	}
}

func (f files) named(part string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(name string) bool { return !strings.Contains(name, part) })
}

func (f files) newest(part string) string { return slices.Max(f.named(part)) }

func (f files) largestTable() string {
	return slices.MaxFunc(f.named(".sst"), func(a, b string) int { return len(f[a]) - len(f[b]) })
}

func (f files) cut(name string, length int) { f[name] = f[name][:length] }

func (f files) flip(name string, at int) {
	f[name] = slices.Clone(f[name])
	f[name][at] ^= 0x10
}

// The sample has the items up to sampleFlushed in tables, and the rest in its newest WAL.
const sampleFlushed, sampleItems, sampleSize = 60, 100, 4 << 10

func sample(t *testing.T, identity string) files {
	opts := testOptions(vfs.NewMem())
	opts.Identity, opts.MemTableBytes = identity, 1<<20
	s := mustCreate(t, opts)
	fill(t, s, 1, sampleFlushed, sampleSize)
	require.NoError(t, s.Close())
	s = mustOpen(t, opts)
	fill(t, s, sampleFlushed+1, sampleItems, sampleSize)
	require.NoError(t, s.Close())
	return contents(t, opts)
}

// A harm changes the sample, and salvage must then keep a number of its items.
type harm struct {
	do          func(files)
	least, most int
}

var harms = map[string]harm{
	"WAL cut":               {func(f files) { f.cut(f.newest(".log"), len(f[f.newest(".log")])/2) }, 78, 81},
	"WAL flipped early":     {func(f files) { f.flip(f.newest(".log"), 40<<10) }, 90, 99},
	"WAL flipped late":      {func(f files) { f.flip(f.newest(".log"), len(f[f.newest(".log")])-2000) }, 99, 99},
	"WAL deleted":           {func(f files) { delete(f, f.newest(".log")) }, 60, 60},
	"MANIFEST emptied":      {func(f files) { f.cut(f.manifest(), 0) }, 100, 100},
	"MANIFEST cut short":    {func(f files) { f.cut(f.manifest(), len(f[f.manifest()])-10) }, 100, 100},
	"MANIFEST flipped":      {func(f files) { f.flip(f.manifest(), len(f[f.manifest()])-10) }, 100, 100},
	"MANIFEST missing":      {func(f files) { delete(f, f.manifest()) }, 100, 100},
	"MANIFEST marker gone":  {func(f files) { delete(f, f.newest("marker.manifest")) }, 100, 100},
	"format marker gone":    {func(f files) { delete(f, f.newest("marker.format")) }, 100, 100},
	"table missing":         {func(f files) { delete(f, f.largestTable()) }, 40, 40},
	"table cut":             {func(f files) { f.cut(f.largestTable(), 100<<10) }, 40, 40},
	"table flipped":         {func(f files) { f.flip(f.largestTable(), 100<<10) }, 97, 99},
	"directory emptied":     {func(f files) { clear(f) }, 0, 0},
	"witness missing":       {func(f files) { delete(f, witnessName) }, 100, 100},
	"witness cut":           {func(f files) { f.cut(witnessName, witnessSlotSize) }, 100, 100},
	"witness zeroed":        {func(f files) { f[witnessName] = make([]byte, len(f[witnessName])) }, 100, 100},
	"only the witness left": {func(f files) { maps.DeleteFunc(f, func(n string, _ []byte) bool { return n != witnessName }) }, 0, 0},
}

func (f files) manifest() string {
	return slices.Max(slices.DeleteFunc(f.named("MANIFEST"), func(name string) bool { return !isManifest(name) }))
}

func (h harm) to(t *testing.T, whole files) (Options, files) {
	opts, harmed := testOptions(vfs.NewMem()), maps.Clone(whole)
	h.do(harmed)
	harmed.write(t, opts)
	return opts, harmed
}

func TestDamagedStoreStaysShutUntilItsFilesAreBack(t *testing.T) {
	whole := sample(t, "store 0")
	for name, h := range harms {
		t.Run(name, func(t *testing.T) {
			opts, harmed := h.to(t, whole)
			for range 2 { // a failed opening must not cover the damage up
				_, err := Open(opts, ring)
				require.ErrorIs(t, err, ErrDamaged)
			}
			k := keep(t, opts)
			k.await(t, Damaged)
			k.Disable()

			originals := maps.Clone(whole)
			maps.DeleteFunc(originals, func(name string, data []byte) bool {
				now, present := harmed[name]
				return present && slices.Equal(data, now)
			})
			originals.write(t, opts)
			k.Enable()
			require.Equal(t, span(1, sampleItems), items(t, k.serving(t)))
		})
	}
}

func TestOlderWALDeleted(t *testing.T) {
	opts := testOptions(vfs.NewMem())
	s := mustCreate(t, opts)
	fill(t, s, 1, 30, 4<<10)
	require.NoError(t, s.Close())
	wals := contents(t, opts).named(".log")
	require.Greater(t, len(wals), 1)
	require.NoError(t, opts.FS.Remove(opts.FS.PathJoin(opts.Dir, wals[len(wals)-2])))
	_, err := Open(opts, ring)
	require.ErrorIs(t, err, ErrDamaged)
}

func TestMissingDirectoryIsNotMadeAnew(t *testing.T) {
	opts := testOptions(vfs.NewMem())
	_, err := Open(opts, ring)
	require.ErrorIs(t, err, ErrDamaged)
	_, err = opts.FS.Stat(opts.Dir)
	require.Error(t, err)
}

func TestAnotherStoresFilesAreRefused(t *testing.T) {
	opts, other := testOptions(vfs.NewMem()), sample(t, "store 1")
	other.write(t, opts)
	_, err := Open(opts, ring)
	require.ErrorIs(t, err, ErrDamaged)
	require.ErrorContains(t, err, "store 1")

	wreck, err := Inspect(opts, newRing)
	require.NoError(t, err)
	_, err = wreck.Salvage(mendRing)
	require.ErrorContains(t, err, "store 1")
	require.Equal(t, other, contents(t, opts))
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	opts := testOptions(vfs.NewMem())
	sample(t, opts.Identity).write(t, opts)
	w, err := openWitness(opts.FS, opts.Dir, opts.Identity)
	require.NoError(t, err)
	w.record.Format++
	require.NoError(t, w.write(true))
	before := contents(t, opts)

	_, err = Open(opts, ring)
	require.ErrorIs(t, err, ErrFormat)
	_, err = Inspect(opts, newRing)
	require.ErrorIs(t, err, ErrFormat)
	require.Equal(t, before, contents(t, opts))
}

func TestFilesRemovedUnderARunningStore(t *testing.T) {
	t.Parallel()
	for _, part := range []string{".log", "MANIFEST-", witnessName, ".sst"} {
		t.Run(part, func(t *testing.T) {
			t.Parallel()
			opts := testOptions(vfs.Default)
			opts.Dir, opts.MemTableBytes = t.TempDir(), 1<<20
			sample(t, opts.Identity).write(t, opts)
			k := keep(t, opts)
			k.serving(t)
			aside := t.TempDir()
			move := func(from, to string) {
				names, err := opts.FS.List(from)
				require.NoError(t, err)
				for _, name := range names {
					if strings.HasPrefix(name, part) || strings.HasSuffix(name, part) {
						err := opts.FS.Rename(opts.FS.PathJoin(from, name), opts.FS.PathJoin(to, name))
						require.True(t, err == nil || errors.Is(err, fs.ErrNotExist), err) // Pebble may just have removed an obsolete one
					}
				}
			}
			move(opts.Dir, aside)
			k.await(t, Damaged)
			move(aside, opts.Dir)
			require.Equal(t, span(1, sampleItems), items(t, k.serving(t)))
		})
	}
}
