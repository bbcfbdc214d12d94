package fragment

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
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
			r.add(b, &api.Message{Id: fmt.Sprint("m", sent)}, messageBytes)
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
	r := newRig(t)
	id := r.createQueue(&api.Settings{MaxDeliveries: new(uint32(1))}).id
	r.fill(id, 1, messages, size)
	require.Len(t, r.take(id, List{}, messages), messages)

	before := r.entries
	r.advance(time.Minute)
	require.GreaterOrEqual(t, r.entries-before, messages*size/maxEntryBytes)
	require.EqualValues(t, messages, r.Counts(id, 0).DeadLetter)
	r.checkInvariants()
}

func TestSweepsOfManyFragmentsAreSpreadOverEntries(t *testing.T) {
	const queues, messages, size = 24, 64, 4 << 10
	r := newRig(t)
	for range queues {
		r.fill(r.createQueue(&api.Settings{TimeToLive: seconds(1), DeadLetterOnExpiry: new(true)}).id, 1, messages, size)
	}
	resume := r.stall()
	before := r.entries
	r.clock.Advance(time.Second)
	r.tick()
	resume()
	r.advance(0)
	require.GreaterOrEqual(t, r.entries-before, queues*messages*size/maxEntryBytes)
	r.checkInvariants()
}

func TestLargeFragmentIsDroppedInSteps(t *testing.T) {
	r := newRig(t)
	q := r.createQueue(nil)
	r.fill(q.id, 2*sweepBudget+1, 1, 0)
	r.change(q, func(entity *catalogpb.Entity) { entity.Deleted = true })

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
