package meter

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var epoch = time.Unix(1_800_000_000, 0)

func TestRatesAreOfTheLastTenSeconds(t *testing.T) {
	var f Flow
	now := epoch
	for range 250 {
		f.Add(now, Counts{Sent: 7, Expired: 1})
		now = now.Add(100 * time.Millisecond)
		if now.Sub(epoch) >= 10*time.Second {
			assert.InDelta(t, 70, f.Rates(now)[Sent], 1e-6)
		}
	}
	assert.InDeltaSlice(t, []float64{35, 0, 0, 0, 0, 0, 5}, new(f.Rates(now.Add(5 * time.Second)))[:], 1e-6)
	assert.Zero(t, f.Rates(now.Add(time.Hour)))

	f.Add(epoch, Counts{Sent: 10})
	assert.InDelta(t, 1, f.Rates(epoch)[Sent], 1e-6, "after the clock is set back")
	assert.Equal(t, Counts{Sent: 1760, Expired: 250}, f.Total)
}

func heaviest(s *Sampler, stream *Stream) ([]Key, float64) {
	keys, weight := s.Keys(stream)
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Compare(b.Weight, a.Weight) })
	return keys, weight
}

// It looks at some 5,000 sends, so each bound is more than 8 standard deviations wide.
func TestHotKeysAreFoundInASample(t *testing.T) {
	s, stream, random := NewSampler(clockwork.NewFakeClockAt(epoch)), &Stream{}, rand.New(rand.NewPCG(1, 2))
	const sends = 300_000
	for i := range sends {
		switch n := random.IntN(10); {
		case n < 4:
			s.Note(stream, "big", 3)
		case n < 6:
			s.Note(stream, "medium", 1)
		case n < 7:
			s.Note(stream, "", 0)
		default:
			s.Note(stream, fmt.Sprint(i), 0)
		}
	}
	keys, weight := heaviest(s, stream)
	require.Len(t, keys, 2, "a key that was sent once is no hot key")
	assert.Len(t, stream.sketch, sketchKeys)
	assert.EqualValues(t, maxInterval-1, stream.pace.skip.Load())
	assert.InEpsilon(t, sends, weight, 0.15)
	assert.Equal(t, Key{"big", 3, keys[0].Weight}, keys[0])
	assert.InDelta(t, 0.4, keys[0].Weight/weight, 0.07)
	assert.Equal(t, Key{"medium", 1, keys[1].Weight}, keys[1])
	assert.InDelta(t, 0.2, keys[1].Weight/weight, 0.07)
}

func TestKeysAreCutAndForgotten(t *testing.T) {
	clock := clockwork.NewFakeClockAt(epoch)
	s, stream := NewSampler(clock), &Stream{}
	for range 100 {
		s.Note(stream, "old", 0)
	}
	clock.Advance(2 * time.Minute)
	for range 10 {
		s.Note(stream, "x"+strings.Repeat("é", 1000), 0)
	}
	keys, _ := heaviest(s, stream)
	assert.Equal(t, Key{"x" + strings.Repeat("é", 63) + "…", 0, 10}, keys[0])
	assert.True(t, utf8.ValidString(keys[0].Text))

	clock.Advance(5 * time.Minute)
	keys, weight := s.Keys(stream)
	assert.Empty(t, keys)
	assert.Zero(t, weight)
}

func TestANodeFollowsOnlySoManyStreams(t *testing.T) {
	s, streams := NewSampler(clockwork.NewFakeClockAt(epoch)), make([]Stream, 3*maxSketches)
	for i := range streams {
		s.Note(&streams[i], "k", 0)
	}
	busy := &streams[len(streams)-1]
	assert.Empty(t, busy.sketch)
	for range 5 {
		s.Note(busy, "k", 0)
	}
	assert.NotEmpty(t, busy.sketch, "it takes a quiet one's place")
	assert.Len(t, slices.DeleteFunc(pointers(streams), func(s *Stream) bool { return s.sketch == nil }), maxSketches)
}

func pointers(streams []Stream) (all []*Stream) {
	for i := range streams {
		all = append(all, &streams[i])
	}
	return all
}

func BenchmarkNote(b *testing.B) {
	s, stream, keys := NewSampler(clockwork.NewRealClock()), &Stream{}, make([]string, 4096)
	for i := range keys {
		keys[i] = fmt.Sprint("customer-", i)
	}
	for i := 0; b.Loop(); i++ {
		s.Note(stream, keys[i%len(keys)], 0)
	}
}
