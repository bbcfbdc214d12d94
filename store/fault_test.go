package store

import (
	"context"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/internal/simdisk"
)

// kept is a store under a keeper.
type kept struct {
	*Keeper[uint64]
	store atomic.Pointer[Store[uint64]]
}

func keep(t *testing.T, opts Options) *kept {
	k := &kept{}
	k.Keeper = NewKeeper(opts, newRing, func(ctx context.Context, r Replica[uint64]) error {
		s, err := r.Lead(ctx)
		if err != nil {
			return err
		}
		k.opts.StallTimeout = patience // a short one is for the first opening only
		k.store.Store(s)
		select {
		case <-ctx.Done():
		case <-s.Done():
		}
		return s.Err()
	})
	k.Enable()
	t.Cleanup(k.Disable)
	return k
}

func (k *kept) await(t *testing.T, state State) {
	t.Helper()
	eventually(t, func() bool { return k.Status().State == state }, "the keeper's state")
}

func (k *kept) serving(t *testing.T) *Store[uint64] {
	t.Helper()
	eventually(t, func() bool { return k.store.Load() != nil && k.store.Load().Err() == nil }, "serving")
	return k.store.Load()
}

func on(kind errorfs.OpKind, part string) func(errorfs.Op) bool {
	return func(op errorfs.Op) bool {
		return (op.Kind == kind || kind == errorfs.OpFileSync && simdisk.IsSync(op)) && strings.Contains(op.Path, part)
	}
}

func TestStoreReturnsAfterAFault(t *testing.T) {
	targets := map[string]func(errorfs.Op) bool{
		"write of the WAL":      on(errorfs.OpFileWrite, ".log"),
		"write of a table":      on(errorfs.OpFileWrite, ".sst"),
		"write of the MANIFEST": on(errorfs.OpFileWrite, "MANIFEST"),
		"write of the witness":  on(errorfs.OpFileWriteAt, witnessName),
		"sync of the WAL":       on(errorfs.OpFileSync, ".log"),
		"sync of a table":       on(errorfs.OpFileSync, ".sst"),
		"sync of the MANIFEST":  on(errorfs.OpFileSync, "MANIFEST"),
		"creation of a table":   on(errorfs.OpCreate, ".sst"),
		"read of a table":       on(errorfs.OpFileReadAt, ".sst"),
		"any call":              func(errorfs.Op) bool { return true },
	}
	faults := map[string]error{"EIO": syscall.EIO, "ENOSPC": syscall.ENOSPC, "hang": nil}
	for target, hits := range targets {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			for name, fault := range faults {
				t.Run(name, func(t *testing.T) { testFault(t, hits, fault) })
			}
		})
	}
}

// testFault makes some calls fail, or hang if fault is nil.
func testFault(t *testing.T, hits func(errorfs.Op) bool, fault error) {
	var failing atomic.Bool
	cleared := make(chan struct{})
	opts := testOptions(simdisk.Watch(vfs.NewMem(), func(op errorfs.Op) error {
		if !failing.Load() || !hits(op) {
			return nil
		}
		if fault == nil {
			<-cleared
		}
		return fault
	}))
	const size = 4 << 10
	acknowledged := uint64(20)
	s := mustCreate(t, opts)
	fill(t, s, 1, acknowledged, size)
	require.NoError(t, s.Close())
	if fault == nil {
		opts.StallTimeout = 300 * time.Millisecond
	}
	k := keep(t, opts)
	s = k.serving(t)

	failing.Store(true)
	var err error
	for err == nil && acknowledged < 2000 {
		if _, err = s.Propose(step(acknowledged+1, 0, size)); err == nil {
			acknowledged++
		}
	}
	if eventually(t, func() bool { return s.Err() != nil }, "the fence"); fault == nil {
		require.ErrorContains(t, s.Err(), "no answer from the disk")
	} else {
		require.ErrorIs(t, s.Err(), fault)
	}
	require.Equal(t, s.Err(), s.View(func(Reader) {}))
	k.await(t, Failed)

	failing.Store(false)
	close(cleared)
	s = k.serving(t)
	found := items(t, s)
	last := uint64(len(found))
	require.Contains(t, []uint64{acknowledged, acknowledged + 1}, last, "only the failed step is in doubt")
	require.Equal(t, span(1, last), found)
	fill(t, s, last+1, last+1, size)
}

func TestDisabledStoreLetsGoOfItsFiles(t *testing.T) {
	opts := testOptions(vfs.NewMem())
	require.NoError(t, Create(opts))
	k := keep(t, opts)
	fill(t, k.serving(t), 1, 3, 100)
	k.Disable()
	require.Equal(t, Disabled, k.Status().State)
	require.NoError(t, mustOpen(t, opts).Close())

	k.Enable()
	require.Equal(t, span(1, 3), items(t, k.serving(t)))
}
