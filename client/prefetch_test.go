package client

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

// arrive buffers messages with names such as "b2": the second of fragment b.
func (p *prefetcher) arrive(granted time.Time, names ...string) {
	for _, name := range names {
		m := &Received{granted: granted}
		m.ID, m.Sequence = name, api.Sequence(uint32(name[0]-'a'), uint64(name[1]-'0'))
		p.buffer = append(p.buffer, m)
	}
}

func (p *prefetcher) popNames(n int) (names []string) {
	for _, m := range p.pop(nil, n, false) {
		names = append(names, m.ID)
	}
	return names
}

func TestPrefetchedMessagesLeaveAFragmentAtATime(t *testing.T) {
	var p prefetcher
	p.arrive(time.Time{}, "c1", "a1", "b1", "c2", "a2")
	require.Equal(t, []string{"a1"}, p.popNames(1))

	p.arrive(time.Time{}, "b2", "a3", "c3")
	require.Equal(t, []string{"a2", "b1"}, p.popNames(2), "a later arrival joins no group that is made")

	p.arrive(time.Time{}, "a4")
	require.Equal(t, []string{"c1", "c2", "a3"}, p.popNames(3), "a take may span two groups")
	require.Equal(t, []string{"a4", "b2", "c3"}, p.popNames(3))
}

func TestGroupingKeepsEachFragmentsOrderOfArrival(t *testing.T) {
	var p prefetcher
	var a, b []string
	for i := range 40 { // enough that a sort which is not stable would show it
		counter := string(rune('0' + i*7%40)) // a redelivery has a lower number than what came before it
		a, b = append(a, "a"+counter), append(b, "b"+counter)
		p.arrive(time.Time{}, b[i], a[i])
	}
	require.Equal(t, append(a, b...), p.popNames(80))
}

func TestAMessageGoesStaleBehindNewerOnes(t *testing.T) {
	var p prefetcher
	began := time.Now()
	p.arrive(began, "b1")
	p.arrive(began.Add(staleAfter), "a1", "a2")
	require.Equal(t, []string{"a1"}, p.popNames(1))
	require.False(t, p.overdue(began.Add(staleAfter)))
	require.True(t, p.overdue(began.Add(staleAfter+tickEvery)))
}
