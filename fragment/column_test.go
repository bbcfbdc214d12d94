package fragment

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func TestMasks(t *testing.T) {
	require.Equal(t, []int{0, 1, 2}, slices.Collect(members(allOf(3))))
	require.EqualValues(t, maxRunMessages, count(allOf(maxRunMessages)))
	require.Equal(t, []int{1, 63}, slices.Collect(members(1<<63|2)))
}

func TestColumnOfLikeValuesStaysShort(t *testing.T) {
	var zeros, sevens []int
	for _, position := range []int{0, 1, 5} {
		extend(&zeros, position, 0)
		extend(&sevens, position, 7)
	}
	setCell(&sevens, 6, 1, 7)
	require.Empty(t, zeros)
	require.Equal(t, []int{7}, sevens)
}

func TestColumnKeepsEveryValue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		var column []int
		want, n := map[int]int{}, 0
		for position := 0; position < 8; position += 1 + random.IntN(3) {
			want[position], n = random.IntN(2), position+1
			extend(&column, position, want[position])
		}
		if position := random.IntN(2 * n); position < n {
			want[position] = random.IntN(3)
			setCell(&column, n, position, want[position])
		}
		for position, value := range want {
			require.Equal(t, value, cell(column, position), "%v holds %v", column, want)
		}
	}
}

func TestBackoff(t *testing.T) {
	settings := &api.Settings{RetryDelay: seconds(1), RetryMaxDelay: seconds(100), RetryFactor: new(3.0), RetryJitter: new(0.5)}
	for n, want := range map[uint32]int{1: 1, 2: 3, 3: 9, 4: 27, 5: 81, 6: 100, math.MaxInt32: 100} {
		require.Equal(t, time.Duration(want)*time.Second, backoff(settings, n, 0), "after %d", n)
		require.Equal(t, time.Duration(want)*1500*time.Millisecond, backoff(settings, n, math.MaxUint64), "after %d, with the most jitter", n)
	}
}
