package fragment

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/dedup"
)

// sendIDs sends one batch to a queue that detects duplicates.
func (r *rig) sendIDs(id ID, ids []string) (outcomes []Outcome) {
	done := make(chan *api.Error)
	b := &Batch{Fragment: id, Done: func(o []Outcome, err *api.Error) { outcomes = o; done <- err }}
	for _, name := range ids {
		r.add(b, &api.Message{Id: name}, 0)
		b.Identities = append(b.Identities, dedup.Identity(name, name))
	}
	r.Append([]*Batch{b})
	require.Nil(r.t, <-done)
	return outcomes
}

func counted(stem string, from, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint(stem, from+i))
	}
	return ids
}

func TestManyDedupRecordsAreRemovedInSteps(t *testing.T) {
	r := newRig(t)
	id := r.createQueue(&api.Settings{DedupWindow: seconds(60)}).id
	r.sendIDs(id, counted("old-", 0, 2*sweepBudget))
	r.advance(30 * time.Second)
	r.sendIDs(id, counted("new-", 0, 10)) // the first step meets these

	before := r.entries
	r.advance(30 * time.Second)
	require.Equal(t, 3, r.entries-before)
	require.Equal(t, 10, r.census().records[id][dedupKind])
	r.checkInvariants()

	r.advance(30 * time.Second)
	require.Zero(t, r.census().records[id][dedupKind])
	before = r.entries
	r.advance(time.Hour)
	require.Equal(t, before, r.entries, "with no records there is nothing to sweep")
}

// The machine's copy of the nearby records must never change an answer.
func TestDuplicatesAreFoundInAnyOrderOfIDs(t *testing.T) {
	const window = 60
	r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
	id := r.createQueue(&api.Settings{DedupWindow: seconds(window)}).id
	type record struct {
		sequence uint64
		second   int
	}
	records, second, next := map[string]record{}, 0, 0
	for range 400 {
		n := 1 + random.IntN(80)
		ids := counted("m", next, n)
		switch random.IntN(8) {
		case 0:
			ids = counted("m", random.IntN(next+1), n)
		case 1:
			ids = counted("m", max(next-random.IntN(300), 0), n)
		case 2:
			for i := range ids {
				ids[i] = fmt.Sprint("m", random.IntN(next+200))
			}
		case 3:
			step := random.IntN(20)
			r.advance(time.Duration(step) * time.Second)
			second += step
		default:
			next += n
		}
		for i, outcome := range r.sendIDs(id, ids) {
			first, seen := records[ids[i]]
			require.Equal(t, seen && second < first.second+window, outcome.Duplicate, ids[i])
			if outcome.Duplicate {
				require.Equal(t, first.sequence, outcome.Sequence, ids[i])
			} else {
				records[ids[i]] = record{outcome.Sequence, second}
			}
		}
	}
	r.checkInvariants()
}
