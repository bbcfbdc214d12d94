package fragment

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

// fill sends messages in batches of a size.
func (r *rig) fill(id ID, batches, batchSize, messageBytes int) {
	sent := 0
	var all []*Batch
	results := make(chan *api.Error, batches)
	for range batches {
		b := &Batch{Fragment: id, Done: func(_ []Outcome, err *api.Error) { results <- err }}
		for range batchSize {
			sent++
			b.Messages = append(b.Messages, encode(fmt.Sprint("m", sent), messageBytes))
		}
		all = append(all, b)
	}
	r.Append(all)
	for range batches {
		require.Nil(r.t, <-results)
	}
}

// A small command can copy many messages. An entry with too many could never be applied.
func TestMassDeadLetteringIsSpreadOverEntries(t *testing.T) {
	const messages, size = 8 * maxChanges, 8 << 10
	r, id := newRig(t), ID{Entity: 1}
	r.create(id, &api.Settings{MaxDeliveries: new(uint32(1))})
	r.fill(id, 1, messages, size)
	require.Len(t, r.take(id, Main, messages), messages)

	before := r.entries
	r.advance(time.Minute)
	require.GreaterOrEqual(t, r.entries-before, messages*size/maxEntryBytes)
	require.EqualValues(t, messages, r.Counts(id).DeadLetter)
	r.checkInvariants()
}

func TestLargeFragmentIsDroppedInSteps(t *testing.T) {
	r, id := newRig(t), ID{Entity: 1}
	entity := r.create(id, nil).CloneVT()
	r.fill(id, 2*sweepBudget+1, 1, 0)
	entity.Version, entity.Deleted = 2, true
	r.configure(id, entity)

	before := r.entries
	r.advance(time.Second)
	require.Equal(t, 3, r.entries-before)
	require.Empty(t, r.Entities())
	r.checkInvariants()
}

func TestRetryOfAForgottenLapseIsUnknown(t *testing.T) {
	h := newLockHistory()
	oldest := h.issue()
	h.lapse(oldest)
	settled := h.issue()
	require.ErrorIs(t, h.firstResult(oldest&nonceMask), api.ErrLockLost)
	for range maxLapsed {
		h.lapse(h.issue())
	}
	require.ErrorIs(t, h.firstResult(oldest&nonceMask), api.ErrOutcomeUnknown)
	require.Nil(t, h.firstResult(settled&nonceMask))
}
