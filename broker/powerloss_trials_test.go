package broker

import (
	"errors"
	"flag"
	"fmt"
	"path"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/internal/race"
	"github.com/busd/busd/store"
)

var (
	lossesFlag   = flag.Int("losses", 0, "run TestManyPowerLosses until there have been so many")
	seedFlag     = flag.Uint64("seed", 0, "the seed of its first trial; by default one from the clock")
	electionFlag = flag.Duration("election", 300*time.Millisecond, "its election timeout, which a busy machine needs longer")
)

// hangTimeout is the stall timeout where a disk may be made to hang.
const hangTimeout = 2 * time.Second

// quickTrial has timeouts that suit a slow machine.
func quickTrial(in scope, phases ...string) trial {
	return trial{
		siteOptions: siteOptions{electionTimeout: store.DefaultElectionTimeout, stallTimeout: sitePatience},
		seed:        1, scope: in, each: 1, phases: phases, tally: &tally{},
	}
}

func phaseNames(in scope) (names []string) {
	for _, p := range newPhases() {
		if p != copyPhase || in != loneNode {
			names = append(names, p.name)
		}
	}
	return names
}

// The scopes run side by side. As parallel subtests they would queue behind every other test, and they are the longest.
func TestPowerLossInEachPhase(t *testing.T) {
	t.Parallel()
	var running sync.WaitGroup
	for _, in := range scopes {
		running.Go(func() { t.Run(string(in), func(t *testing.T) { loseInEachPhase(t, in) }) })
	}
	running.Wait()
}

func loseInEachPhase(t *testing.T, in scope) {
	trial := quickTrial(in, phaseNames(in)...)
	if in == allAtOnce {
		race.Skip(t) // on a slow machine, several sites at once could elect nobody
	}
	if race.Enabled() {
		trial.phases, trial.electionTimeout = []string{"forward"}, 2*time.Second
	}
	require.NoError(t, trial.run())
	for _, name := range trial.phases {
		require.NotZero(t, trial.tally.get(losses, name, in), name)
	}
}

func TestDiskErrorInEachPhase(t *testing.T) {
	t.Parallel()
	for in, phases := range map[scope][]string{loneNode: phaseNames(loneNode), oneOfThree: {"copy", "move"}, allAtOnce: {"append", "forward"}} {
		t.Run(string(in), func(t *testing.T) {
			t.Parallel()
			trial := quickTrial(in, phases...)
			trial.diskErrors, trial.stallTimeout = true, hangTimeout
			if in != loneNode {
				race.Skip(t) // on a slow machine, several sites at once could elect nobody
			}
			if race.Enabled() {
				trial.phases = phases[:1]
			}
			require.NoError(t, trial.run())
			for _, name := range trial.phases {
				require.NotZero(t, trial.tally.get(errorsByPhase, name, in), name)
			}
		})
	}
}

// longTrial lets the seed choose the kind, so that the seed alone replays it.
func longTrial(seed uint64, sum *tally) trial {
	kinds := []trial{
		{scope: loneNode, each: 60}, {scope: allAtOnce, each: 18}, {scope: oneOfThree, each: 2}, {scope: loneNode, each: 60},
		{scope: loneNode, each: 2, diskErrors: true}, {scope: oneOfThree, each: 1, diskErrors: true}, {scope: allAtOnce, each: 1, diskErrors: true},
	}
	t := kinds[seed%uint64(len(kinds))]
	t.seed, t.tally, t.siteOptions = seed, sum, siteOptions{electionTimeout: *electionFlag, stallTimeout: sitePatience}
	if t.diskErrors {
		t.stallTimeout = hangTimeout
	}
	return t
}

// TestManyPowerLosses is the long form:
//
//	go -C broker test -run ManyPowerLosses -losses 10000 -timeout 1h
//
// With -losses 1 it runs only the trial of -seed.
func TestManyPowerLosses(t *testing.T) {
	if *lossesFlag == 0 {
		t.Skip("it needs -losses")
	}
	first := *seedFlag
	if first == 0 {
		first = uint64(time.Now().Unix()) * 1000
	}
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	var sum tally
	var begun atomic.Uint64
	var running sync.WaitGroup
	const trialsAtOnce = 7
	for range min(trialsAtOnce, *lossesFlag) {
		running.Go(func() {
			for !t.Failed() && sum.get(losses, "", "") < *lossesFlag {
				trial := longTrial(first+begun.Add(1)-1, &sum)
				if err := trial.run(); err != nil {
					fmt.Printf("%v\nreplay it with -losses 1 -seed %d\n", err, trial.seed) // at once, since the others may take minutes
					t.Fail()
				}
			}
		})
	}
	running.Wait()
	fmt.Printf("seeds %d to %d\n%v", first, first+begun.Load()-1, &sum)
	for _, in := range scopes {
		for _, name := range phaseNames(in) {
			if *lossesFlag >= trialsAtOnce && !t.Failed() {
				require.NotZero(t, sum.get(losses, name, in), "losses in %s on %s", name, in)
				require.NotZero(t, sum.get(errorsByPhase, name, in), "errors in %s on %s", name, in)
			}
		}
	}
}

// A lyingDisk answers the syncs of some files without making them.
type lyingDisk struct {
	vfs.FS
	skips func(path string) bool
}

type lyingFile struct {
	vfs.File
	skips func() bool
}

func (d lyingDisk) lie(path string, f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return &lyingFile{f, func() bool { return d.skips(path) }}, nil
}

func (d lyingDisk) Create(path string, c vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := d.FS.Create(path, c)
	return d.lie(path, f, err)
}

func (d lyingDisk) OpenReadWrite(path string, c vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := d.FS.OpenReadWrite(path, c, opts...)
	return d.lie(path, f, err)
}

func (f lyingFile) SyncData() error { return f.Sync() }

func (f lyingFile) Sync() error {
	if f.skips() {
		return nil
	}
	return f.File.Sync()
}

func TestTrialsCatchASkippedSync(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		nodes   int
		skipped []string
		says    string
	}{
		"the witness catches it": {1, []string{".log"}, "bytes that were synced"},
		"the ledger catches it":  {1, []string{".log", ""}, "is lost"},
		"on all of three nodes":  {3, []string{".log", ""}, "is lost"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.nodes > 1 {
				race.Skip(t) // on a slow machine, several sites at once could elect nobody
			}
			var lying atomic.Bool
			trial := quickTrial(loneNode)
			honest := trial.siteOptions
			trial.wrap = func(fs vfs.FS) vfs.FS {
				return &lyingDisk{fs, func(file string) bool { return lying.Load() && slices.Contains(c.skipped, path.Ext(file)) }}
			}
			s := newSite(trial.siteOptions, c.nodes, 1)
			defer s.close()
			require.NoError(t, s.found())
			lying.Store(true)
			require.NoError(t, s.until("a send is acknowledged", func() error {
				s.send("q", 4, 100)
				if err := s.checkMessages(); err != nil || s.count(ready) > 0 {
					return err
				}
				return errors.New("none is")
			}))
			b := blackout{promises: s.clone()}
			for i := range s.members {
				s.members[i].Load().stop() // which syncs the witness
			}
			for i := range s.members {
				b.disks = append(b.disks, s.members[i].Load().disk.AfterLoss(0, nil))
			}
			trial.siteOptions = honest
			require.ErrorContains(t, trial.recoverFrom(b, recoveryPhase, 1), c.says)
		})
	}
}
