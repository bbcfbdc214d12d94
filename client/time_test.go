package client_test

import (
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

// eachTimedLayout is like eachLayout, with a clock that the test moves.
func eachTimedLayout(t *testing.T, test func(*testing.T, *rig, *clockwork.FakeClock), settings ...client.Setting) {
	forLayouts(t, func(t *testing.T, layout client.Setting) {
		clock := clockwork.NewFakeClock()
		test(t, newTimedRig(t, clock, append([]client.Setting{layout}, settings...)...), clock)
	})
}

func TestScheduledMessagesWaitAndCanBeCanceled(t *testing.T) {
	eachTimedLayout(t, func(t *testing.T, r *rig, clock *clockwork.FakeClock) {
		due := clock.Now().Add(time.Hour)
		var sequences []uint64
		for _, id := range numbered(4) {
			sequences = append(sequences, r.send(&client.Message{ID: id, ScheduledAt: due}))
		}
		receiver := r.Receiver("q")
		r.requireNothingFor(receiver)
		waiting := r.stored()
		require.Len(t, waiting, 4)
		assert.Equal(t, client.StateScheduled, waiting[0].State)
		assert.WithinDuration(t, due, waiting[0].DueAt, time.Millisecond)

		require.NoError(t, r.sender.CancelScheduled(r.ctx, sequences[0], sequences[1]))
		requireError(t, r.sender.CancelScheduled(r.ctx, sequences[1], sequences[2]), client.ErrMessageNotFound, outcomeUnknown)
		assert.EqualValues(t, 1, r.counts().Scheduled)

		clock.Advance(time.Hour + time.Second)
		m := r.fetch(receiver, "3")[0]
		assert.NotEqual(t, sequences[3], m.Sequence)
		assert.True(t, due.Equal(m.ScheduledAt))
		requireError(t, r.sender.CancelScheduled(r.ctx, sequences[3]), client.ErrMessageNotFound, surelyFailed)
	})
}

func TestMessageLivesForTheShorterTime(t *testing.T) {
	eachTimedLayout(t, func(t *testing.T, r *rig, clock *clockwork.FakeClock) {
		r.send(&client.Message{ID: "short", TimeToLive: time.Minute})
		r.send(&client.Message{ID: "long", TimeToLive: 24 * time.Hour})
		clock.Advance(2 * time.Minute)
		r.fetch(r.Receiver("q", client.DeadLetters()), "short")
		long := r.fetch(r.Receiver("q"), "long")[0]
		assert.Equal(t, time.Hour, long.ExpiresAt.Sub(long.EnqueuedAt))
	}, client.TimeToLive(time.Hour), client.DeadLetterOnExpiry(true))
}

func TestDeferredMessagesComeOnlyByNumber(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.fill(6)
		receiver := r.Receiver("q")
		var sequences []uint64
		for range 6 {
			m := r.receiveOne(receiver)
			require.NoError(t, m.Defer(r.ctx))
			sequences = append(sequences, m.Sequence)
		}
		r.requireNothingFor(receiver)
		assert.Equal(t, client.StateDeferred, r.stored()[0].State)

		first, err := receiver.ReceiveDeferred(r.ctx, sequences[5])
		require.NoError(t, err)
		assert.Equal(t, 1, first[0].DeliveryCount)
		_, err = receiver.ReceiveDeferred(r.ctx, sequences...)
		requireError(t, err, client.ErrMessageNotFound, surelyFailed)
		require.NoError(t, receiver.Close(r.ctx))
		assert.EqualValues(t, 6, r.counts().Deferred)

		all, err := r.Receiver("q", client.ReceiveAndDelete()).ReceiveDeferred(r.ctx, sequences...)
		require.NoError(t, err)
		assert.Len(t, all, 6)
		assert.Empty(t, r.stored())
	})
}

func TestDeferredMessageStaysInItsSession(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.fillSessions(2, "a")
		s := r.accept("a")
		m := r.fetch(s, "a/0")[0]
		require.NoError(t, m.Defer(r.ctx))
		r.fetch(s, "a/1")

		_, err := r.accept("b").ReceiveDeferred(r.ctx, m.Sequence)
		requireError(t, err, client.ErrMessageNotFound, surelyFailed)
		again, err := s.ReceiveDeferred(r.ctx, m.Sequence)
		require.NoError(t, err)
		require.NoError(t, again[0].Complete(r.ctx))
		assert.Equal(t, []string{"a/1"}, idsOf(r.stored()))
	}, client.Sessions())
}

func TestRetryWaitsForItsOwnDelayOrTheEntitys(t *testing.T) {
	eachTimedLayout(t, func(t *testing.T, r *rig, clock *clockwork.FakeClock) {
		sequence := r.send(&client.Message{ID: "a"})
		receiver := r.Receiver("q")
		for i, step := range []struct {
			outcome client.Outcome
			delay   time.Duration
		}{
			{client.Abandon, time.Minute}, {client.Abandon, 3 * time.Minute}, {client.RetryAfter(time.Hour), time.Hour}, {client.Abandon, 5 * time.Minute},
		} {
			m := r.fetch(receiver, "a")[0]
			assert.Equal(t, sequence, m.Sequence)
			assert.Equal(t, i+1, m.DeliveryCount)
			require.NoError(t, m.Settle(r.ctx, step.outcome))
			waiting := r.stored()[0]
			assert.Equal(t, client.StateRetrying, waiting.State)
			assert.WithinDuration(t, clock.Now().Add(step.delay), waiting.DueAt, time.Second)
			r.requireNothingFor(receiver)
			clock.Advance(step.delay + time.Second)
		}
		require.NoError(t, r.fetch(receiver, "a")[0].RetryAfter(r.ctx, 0))
		r.fetch(receiver, "a")
	}, client.RetryDelay(time.Minute), client.RetryBackoff(3, 5*time.Minute, 0))
}

func TestSettlementSetsProperties(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		sequence := r.send(&client.Message{ID: "a", Properties: client.Properties{"kept": client.ValueOf(1), "step": client.ValueOf("sent")}})
		receiver := r.Receiver("q")
		step := func(name string) client.Properties { return client.Properties{"step": client.ValueOf(name)} }

		require.NoError(t, r.fetch(receiver, "a")[0].Settle(r.ctx, client.Abandon.WithProperties(step("abandoned"))))
		m := r.fetch(receiver, "a")[0]
		assert.Equal(t, "abandoned", m.Properties["step"].GetText())

		require.NoError(t, m.Settle(r.ctx, client.Defer.WithProperties(step("deferred"))))
		deferred, err := receiver.ReceiveDeferred(r.ctx, sequence)
		require.NoError(t, err)
		assert.Equal(t, "deferred", deferred[0].Properties["step"].GetText())

		_, err = r.Begin("q").Settle(client.DeadLetter("why", "").WithProperties(step("dead")), deferred...).Commit(r.ctx)
		require.NoError(t, err)
		m = r.fetch(r.Receiver("q", client.DeadLetters()), "a")[0]
		assert.Equal(t, "dead", m.Properties["step"].GetText())
		assert.EqualValues(t, 1, m.Properties["kept"].GetInt64())
	})
}
