package store

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func TestClockSlewsAfterAJumpOfTheWallClock(t *testing.T) {
	for _, jump := range []time.Duration{time.Minute, -time.Minute} {
		c := newStoreClock(clockwork.NewFakeClockAt(noon), 0)
		wall := noon.Add(jump)
		for range 60 * maxSlew {
			before := c.now
			wall = wall.Add(time.Second)
			c.advance(time.Second, wall.UnixNano())
			require.InDelta(t, time.Second, c.now-before, float64(time.Second/maxSlew))
		}
		require.Equal(t, wall.UnixNano(), c.now)
	}
}

func TestClockNeverRunsBackward(t *testing.T) {
	opts := testOptions(vfs.NewMem())
	clock := clockwork.NewFakeClockAt(noon)
	opts.Clock = clock
	s := mustCreate(t, opts)
	clock.Advance(time.Hour)
	later := noon.Add(time.Hour).UnixMicro()
	require.Equal(t, later, s.Now())
	clock.Advance(-time.Minute)
	require.Equal(t, later, s.Now())
	fill(t, s, 1, 1, 10)
	require.NoError(t, s.Close())

	opts.Clock = clockwork.NewFakeClockAt(noon)
	s = mustOpen(t, opts)
	require.Equal(t, later, s.Now(), "the log remembers the time")
	require.NoError(t, s.Close())
}
