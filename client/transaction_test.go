package client_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/client"
)

// awaitTransfers waits until all that was sent via the queue has arrived.
func (r *rig) awaitTransfers() {
	r.t.Helper()
	r.await("the transfers are done", func() bool { return r.counts().Transfer == 0 })
}

func TestTransactionDoesAllItsWork(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.create(r.Queues(), "out", client.Fragments(2))
		r.fillSessions(3, "a")
		s := r.accept("a")
		messages := r.fetch(s, "a/0", "a/1", "a/2")
		reused := &client.Message{ID: "next", SessionID: "a", Body: []byte("as added")}
		tx := r.Begin("Q").Complete(messages[:2]...).Settle(client.DeadLetter("why", ""), messages[2]).
			Send(reused, &client.Message{SessionID: "a", ScheduledAt: time.Now().Add(time.Hour)}).
			SendVia("out", &client.Message{ID: "x", PartitionKey: "other"}, &client.Message{ID: "y"}).
			SetState(s, []byte("done"))
		clear(reused.Body)
		assert.EqualValues(t, 3, r.counts().Locked)

		results, err := tx.Commit(r.ctx)
		require.NoError(t, err)
		require.Len(t, results, 2)
		next := r.fetch(s, "next")[0]
		assert.Equal(t, client.SendResult{ID: "next", Sequence: next.Sequence}, results[0])
		assert.Equal(t, "as added", string(next.Body))
		require.NoError(t, r.sender.CancelScheduled(r.ctx, results[1].Sequence))
		assert.Equal(t, "done", string(r.state(s)))
		assert.Equal(t, []string{"a/2"}, idsOf(r.stored(client.DeadLetters())))

		_, err = tx.Commit(r.ctx)
		requireError(t, err, client.ErrNotAllowed, surelyFailed, "once")
		r.awaitTransfers()
		assert.Equal(t, []string{"next"}, idsOf(r.stored()))
		assert.ElementsMatch(t, []string{"x", "y"}, idsOf(r.storedIn("out")))
	}, client.Sessions())
}

func TestHandlerMaySettleInATransaction(t *testing.T) {
	eachProcessor(t, func(t *testing.T, r *rig, process processFunc) {
		const each = 10
		sessions := numbered(8)
		r.create(r.Queues(), "out", client.Fragments(2))
		r.fillSessions(each, sessions...)
		p := r.processWith(process, func(ctx context.Context, m *client.Received) error {
			tx := r.Begin("q").Complete(m)
			if m.Subject != "echo" {
				tx.Send(&client.Message{ID: "echo " + m.ID, SessionID: m.SessionID, Subject: "echo"})
			}
			tx.SendVia("out", &client.Message{ID: m.ID, PartitionKey: "all"})
			if s := m.Session(); s != nil {
				state, err := s.State(ctx)
				if err != nil {
					return err
				}
				tx.SetState(s, append(state, '+'))
			}
			_, err := tx.Commit(ctx)
			return err
		}, []client.ReceiveOption{client.Concurrency(4)})
		r.await("each and its echo are handled", func() bool { return p.handled() >= 2*each*len(sessions) })
		p.drain(t)
		r.awaitTransfers()
		r.requireUntouched(0)
		assert.ElementsMatch(t, p.ids, idsOf(r.storedIn("out")))

		queue, err := r.Queues().Get(r.ctx, "q")
		require.NoError(t, err)
		if queue.Settings.GetSessions() {
			for _, session := range sessions {
				assert.Equal(t, strings.Repeat("+", 2*each), string(r.state(r.accept(session))))
				assert.Equal(t, numbered(each), numbersIn(session, idsOf(r.storedIn("out"))))
			}
		}
	})
}

func TestFailedTransactionLeavesItsLocks(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.create(r.Queues(), "out")
		r.fillSessions(2, "a")
		receiver := r.Receiver("q")
		messages := r.fetch(receiver, "a/0", "a/1")
		m, gone := messages[0], messages[1]
		require.NoError(t, gone.Complete(r.ctx))
		begin := func() *client.Transaction {
			return r.Begin("q").Complete(m).Send(&client.Message{SessionID: "a"}).SendVia("out", &client.Message{})
		}
		for _, c := range []struct {
			tx   *client.Transaction
			kind *client.Error
		}{
			{begin().Complete(gone), client.ErrLockLost},
			{begin().Complete(m), client.ErrInvalidArgument},
			{begin().SendVia("missing", &client.Message{}), client.ErrNotFound},
			{begin().Send(&client.Message{SessionID: "a", Body: make([]byte, 2<<20)}), client.ErrTooLarge},
			{r.Begin("q").Settle(client.RetryAfter(-time.Second), m), client.ErrInvalidArgument},
			{r.Begin("out").Complete(m), client.ErrNotAllowed},
		} {
			_, err := c.tx.Commit(r.ctx)
			requireError(t, err, c.kind, surelyFailed)
		}
		_, err := begin().Commit(ended())
		requireError(t, err, client.ErrCanceled, surelyFailed)

		assert.EqualValues(t, 1, r.counts().Locked)
		require.NoError(t, receiver.Close(r.ctx))
		r.requireUntouched(1)
		r.awaitTransfers()
		assert.Empty(t, r.storedIn("out"))
	})
}

func TestPartitionedTransactionHasOneKey(t *testing.T) {
	r := newRig(t, client.Fragments(4))
	r.fillSessions(1, "a")
	m := r.fetch(r.Receiver("q"), "a/0")[0]
	other := &client.Message{ID: "other", PartitionKey: "b"}
	_, err := r.Begin("q").Complete(m).Send(other).Commit(r.ctx)
	requireError(t, err, client.ErrNotAllowed, surelyFailed, "key")
	_, err = r.Begin("q").Complete(m).SendVia("q", other).Commit(r.ctx)
	require.NoError(t, err)
	r.fetch(r.Receiver("q"), "other")
}

func TestCommitWhoseReplyWasLostHappensOnce(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.create(r.Queues(), "out")
		for i, restart := range []bool{false, true} {
			key := fmt.Sprint("key", i)
			r.fillSessions(1, key)
			s := r.accept(key)
			tx := r.Begin("q").Complete(r.fetch(s, key+"/0")...).SetState(s, []byte("done")).
				Send(&client.Message{ID: "next", SessionID: key}).SendVia("out", &client.Message{ID: key})

			r.proxy.deaf.Store(true)
			var results []client.SendResult
			var commit errgroup.Group
			commit.Go(func() (err error) { results, err = tx.Commit(r.ctx); return err })
			r.await("it is committed", func() bool { return r.metric("busd_transactions_total") > 0 && len(r.storedIn("out")) > i })
			if r.proxy.sever(); restart {
				r.restart()
			}
			r.proxy.point(r.node.Addr())
			require.NoError(t, commit.Wait())

			stored := r.storedInSession(key)
			require.Equal(t, []string{"next"}, idsOf(stored))
			assert.Equal(t, []client.SendResult{{ID: "next", Sequence: stored[0].Sequence}}, results)
		}
		r.awaitTransfers()
		assert.Equal(t, []string{"key0", "key1"}, idsOf(r.storedIn("out")))
	}, client.Sessions())
}

func TestTransactionsMoveEachMessageOnceThroughCutsAndRestarts(t *testing.T) {
	eachProcessor(t, func(t *testing.T, r *rig, process processFunc) {
		r.update(client.LockDuration(time.Second))
		r.create(r.Queues(), "out", client.Fragments(2))
		r.fillSessions(30, numbered(10)...)
		want := idsOf(r.stored())
		p := r.processWith(process, func(ctx context.Context, m *client.Received) error {
			_, err := r.Begin("q").Complete(m).SendVia("out", &client.Message{ID: m.ID}).Commit(ctx)
			return err
		}, []client.ReceiveOption{client.Concurrency(4)})
		for i, fault := range []func(){r.proxy.cut, r.restart, r.proxy.cut, r.restart} {
			r.await("it goes on", func() bool { return p.handled() > 40*(i+1) })
			fault()
		}
		r.awaitEmpty()
		p.finish(t)
		r.awaitTransfers()
		assert.ElementsMatch(t, want, idsOf(r.storedIn("out")))
	})
}

func TestSessionWritesDoNotOvertakeEarlierCompletions(t *testing.T) {
	eachLayout(t, func(t *testing.T, r *rig) {
		r.fillSessions(100, "a")
		p := r.processSessions(r.Client, func(ctx context.Context, m *client.Received) (err error) {
			switch m.ID[len(m.ID)-1] {
			case '4':
				err = m.Session().SetState(ctx, []byte(m.ID))
			case '9':
				_, err = r.Begin("q").SetState(m.Session(), []byte(m.ID)).Commit(ctx)
			default:
				return nil
			}
			if err != nil {
				return err
			}
			page, err := r.direct.Peek(ctx, "q", nil, 1)
			if err == nil && page.Messages[0].ID != m.ID {
				return fmt.Errorf("the state is that of %s, and %s could come again", m.ID, page.Messages[0].ID)
			}
			return err
		})
		r.awaitEmpty()
		p.drain(t)
	}, client.Sessions())
}
