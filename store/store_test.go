package store

import (
	"path/filepath"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStateSurvivesReopening(t *testing.T) {
	opts := Options{Dir: filepath.Join(t.TempDir(), "a", "b"), Identity: "store 0", MemTableBytes: 64 << 10, StallTimeout: patience}
	require.NoError(t, Create(opts))
	var term uint64
	for round := range uint64(4) {
		s := mustOpen(t, opts)
		require.Equal(t, span(1, 20*round), items(t, s))
		require.Greater(t, s.Term(), term)
		term = s.Term()
		fill(t, s, 20*round+1, 20*round+20, 8<<10)
		require.NoError(t, s.Close())
	}
}

func TestClosedStoreRefusesCalls(t *testing.T) {
	s := mustCreate(t, testOptions(vfs.NewMem()))
	require.NoError(t, s.Err())
	require.NoError(t, s.Close())
	<-s.Done()
	_, err := s.Propose(step(1, 0, 1))
	require.ErrorIs(t, err, ErrClosed)
	require.ErrorIs(t, s.View(func(Reader) {}), ErrClosed)
}

func TestConcurrentProposersGetTheirOwnResults(t *testing.T) {
	s := mustCreate(t, testOptions(vfs.NewMem()))
	var proposers sync.WaitGroup
	for _, n := range span(1, 200) {
		proposers.Go(func() {
			result, err := s.Propose(step(n, 0, 1000))
			assert.NoError(t, err)
			assert.Equal(t, n, result)
		})
	}
	proposers.Wait()
	require.Equal(t, span(1, 200), items(t, s))
	require.NoError(t, s.Close())
}

func TestPanicInMachineCostsOnlyTheStore(t *testing.T) {
	opts := testOptions(vfs.NewMem())
	require.NoError(t, Create(opts))
	s, err := Open(opts, func(*Tx) uint64 { panic("a bug") })
	require.NoError(t, err)
	_, err = s.Propose(step(1, 0, 10))
	require.ErrorContains(t, err, "a bug")
	require.ErrorContains(t, s.Close(), "a bug")

	s = mustOpen(t, opts)
	require.Equal(t, span(1, 1), items(t, s), "the logged command is replayed")
	require.NoError(t, s.Close())
}

func TestRaftMayReadTheLogAfterItHasShutDown(t *testing.T) {
	s := mustCreate(t, testOptions(vfs.NewMem()))
	require.NoError(t, s.Close())
	require.ErrorIs(t, s.log.GetLog(1, &raft.Log{}), ErrClosed)
}
