package session

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// scanOf lists some stored sessions, as an index does.
func scanOf(ids ...string) func(from []byte, n int) []string {
	compare := func(id string, key []byte) int { return bytes.Compare(Key(id), key) }
	ids = slices.SortedFunc(slices.Values(ids), func(a, b string) int { return compare(a, Key(b)) })
	return func(from []byte, n int) []string {
		at, _ := slices.BinarySearchFunc(ids, from, compare)
		return ids[at:min(at+n, len(ids))]
	}
}

func TestHoldIsFreeOnlyAfterItsWrites(t *testing.T) {
	table := NewTable()
	h := table.Grant("a", "holder", 1, 100)
	require.True(t, h.Active(99))
	require.False(t, h.Active(100))

	h.BeginWrite()
	require.False(t, table.End(h))
	require.False(t, h.Active(0))
	require.Nil(t, table.Find(1))
	require.Same(t, h, table.Holder("a"))
	_, ok := table.Next(scanOf("a"))
	require.False(t, ok)

	require.True(t, table.EndWrite(h))
	<-h.Free
	id, _ := table.Next(scanOf("a"))
	require.Equal(t, "a", id)
}

func TestArrivalWakesTheHolder(t *testing.T) {
	table := NewTable()
	h := table.Grant("a", "holder", 1, 100)
	h.From = 9
	require.False(t, table.Arrived("a", 4))
	require.False(t, table.Arrived("a", 6))
	require.EqualValues(t, 4, h.From)
	require.Len(t, h.News, 1)
	require.True(t, table.Arrived("b", 5))
}

// Every session stays busy, so each wants a new turn as soon as it has had one.
func TestRotationIsFairInBoundedMemory(t *testing.T) {
	ids := make([]string, 3*maxQueued)
	for i := range ids {
		ids[i] = fmt.Sprint("s", i)
	}
	table, scan := NewTable(), scanOf(ids...)
	_, ok := table.Next(scanOf())
	require.False(t, ok)
	for _, id := range ids {
		table.Arrived(id, 1)
	}
	for range 2 {
		served := map[string]bool{}
		for turns := 0; len(served) < len(ids); turns++ {
			require.Less(t, turns, 3*len(ids), "only %d were served", len(served))
			require.LessOrEqual(t, len(table.turns.queue), maxQueued+scanStep+1)
			id, ok := table.Next(scan)
			require.True(t, ok)
			served[id] = true
			table.End(table.Grant(id, "", 1, 100))
		}
	}
}
