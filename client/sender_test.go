package client_test

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

func TestEveryFieldAndPropertyComesBack(t *testing.T) {
	r := newRig(t, client.Fragments(4))
	moment := time.Date(2001, 2, 3, 4, 5, 6, 7, time.UTC)
	sent := client.Message{
		ID: "id", Body: []byte{0, 255}, PartitionKey: "ключ", SessionID: "ключ", CorrelationID: "correlation",
		Subject: "subject", To: "to", ReplyTo: "reply", ReplyToSessionID: "reply session", ContentType: "text/plain",
		BodyForm: api.BodyForm_BODY_FORM_AMQP_BINARY, AMQP: []byte{1},
		Properties: client.Properties{
			"text": client.ValueOf(""), "bool": client.ValueOf(false), "int": client.ValueOf(-1),
			"int8": client.ValueOf[int8](math.MinInt8), "int16": client.ValueOf[int16](math.MinInt16),
			"int32": client.ValueOf[int32](math.MinInt32), "int64": client.ValueOf[int64](math.MinInt64),
			"uint8": client.ValueOf[uint8](math.MaxUint8), "uint16": client.ValueOf[uint16](math.MaxUint16),
			"uint32": client.ValueOf[uint32](math.MaxUint32), "uint64": client.ValueOf[uint64](math.MaxUint64),
			"float": client.ValueOf[float32](0.5), "double": client.ValueOf(math.Pi), "binary": client.ValueOf([]byte{1}),
			"timestamp": client.ValueOf(moment), "duration": client.ValueOf(-time.Nanosecond),
			"char": {Kind: &api.Value_Char{Char: 'é'}}, "uuid": {Kind: &api.Value_Uuid{Uuid: make([]byte, 16)}},
			"uri": {Kind: &api.Value_Uri{Uri: "urn:x"}}, "decimal": {Kind: &api.Value_Decimal{Decimal: make([]byte, 8)}},
			"null": {},
		},
	}
	result, err := r.sender.Send(r.ctx, &sent)
	require.NoError(t, err)
	peeked := r.stored()[0]
	received := r.receiveOne(r.Receiver("q"))

	for _, got := range []client.Stored{*peeked, received.Stored} {
		assert.Equal(t, result.Sequence, got.Sequence)
		assert.Equal(t, result.Fragment(), got.Fragment())
		assert.WithinDuration(t, time.Now(), got.EnqueuedAt, time.Minute)
		require.Len(t, got.Properties, len(sent.Properties))
		for name, value := range sent.Properties {
			assert.Equal(t, value.String(), got.Properties[name].String(), name)
		}
		assert.Equal(t, moment, got.Properties["timestamp"].GetTimestamp().AsTime())
		assert.Equal(t, int32(math.MinInt8), got.Properties["int8"].GetInt8())
		got.Properties = sent.Properties
		assert.Equal(t, sent, got.Message)
	}
	assert.Equal(t, 1, received.DeliveryCount)
	assert.WithinDuration(t, time.Now().Add(time.Minute), received.LockedUntil, 20*time.Second)
}

func TestSendGivesAnIDAndReportsADuplicate(t *testing.T) {
	r := newRig(t, client.DedupWindow(time.Minute))
	m := &client.Message{}
	first, err := r.sender.Send(r.ctx, m)
	require.NoError(t, err)
	assert.Len(t, first.ID, 26)
	assert.False(t, first.Duplicate)
	assert.Empty(t, m.ID)

	again, err := r.sender.Send(r.ctx, &client.Message{ID: first.ID})
	require.NoError(t, err)
	assert.Equal(t, client.SendResult{ID: first.ID, Sequence: first.Sequence, Duplicate: true}, again)
}

func TestBatchHasAResultForEachMessage(t *testing.T) {
	r := newRig(t, client.Fragments(4), client.MaxMessageSize(1024))
	results, err := r.sender.SendBatch(r.ctx, []*client.Message{
		{PartitionKey: keyFor(3, 4)}, {Body: make([]byte, 1025)}, {}, {PartitionKey: "a", SessionID: "b"}, {}, {SessionID: keyFor(1, 4)},
	})
	requireError(t, err, client.ErrTooLarge, outcomeUnknown, "1025 bytes", "1024")
	requireError(t, results[1].Err, client.ErrTooLarge, surelyFailed, "1025 bytes")
	requireError(t, results[3].Err, client.ErrInvalidArgument, surelyFailed, "differ")
	assert.Equal(t, 3, results[0].Fragment())
	assert.Equal(t, 1, results[5].Fragment())
	assert.Equal(t, results[2].Fragment(), results[4].Fragment())
	assert.ElementsMatch(t, []string{results[0].ID, results[2].ID, results[4].ID, results[5].ID}, idsOf(r.stored()))

	results, err = r.sender.SendBatch(r.ctx, nil)
	require.NoError(t, err)
	assert.Empty(t, results)
}

func TestOversizeSendsCostNothingElse(t *testing.T) {
	r := newRig(t)
	before := r.sender.SendAsync(r.ctx, &client.Message{ID: "before"})
	_, err := r.sender.SendBatch(r.ctx, slices.Repeat([]*client.Message{{}}, api.MaxBatchMessages+1))
	requireError(t, err, client.ErrTooLarge, surelyFailed, "10000")
	_, err = r.sender.SendBatch(r.ctx, slices.Repeat([]*client.Message{{Body: make([]byte, 1<<20)}}, 17))
	requireError(t, err, client.ErrTooLarge, surelyFailed, "16 MiB")
	overQueue := r.sender.SendAsync(r.ctx, &client.Message{Body: make([]byte, 2<<20)})
	overAny := r.sender.SendAsync(r.ctx, &client.Message{Body: make([]byte, api.MaxFrameBytes)})
	r.requireStored([]*client.Pending{before, r.sender.SendAsync(r.ctx, &client.Message{ID: "after"})})

	_, err = overQueue.Wait(r.ctx)
	requireError(t, err, client.ErrTooLarge, surelyFailed, "1.0 MiB")
	_, err = overAny.Wait(r.ctx)
	requireError(t, err, client.ErrTooLarge, surelyFailed, "100 MiB")
	assert.Equal(t, []string{"before", "after"}, idsOf(r.stored()))
}

func TestFlushAndCloseWaitForAsyncSends(t *testing.T) {
	r := newRig(t)
	ids, m := numbered(6000), &client.Message{}
	for i, wait := range []func() error{func() error { return r.sender.Flush(r.ctx) }, r.Close} {
		var last *client.Pending
		for _, m.ID = range ids[i*3000:][:3000] {
			last = r.sender.SendAsync(r.ctx, m)
		}
		require.NoError(t, wait())
		_, err := last.Wait(ended())
		require.NoError(t, err)
	}
	assert.Equal(t, ids, idsOf(r.stored()))

	_, err := r.sender.Send(r.ctx, m)
	requireError(t, err, client.ErrClosed, surelyFailed)
	_, err = r.Queues().Get(r.ctx, "q")
	requireError(t, err, client.ErrClosed, surelyFailed)
	_, err = r.Receiver("q").Receive(r.ctx, 1)
	requireError(t, err, client.ErrClosed, surelyFailed)
}

func TestSenderGoesOnOnceItsQueueExists(t *testing.T) {
	r := newRig(t)
	sender := r.Sender("later")
	for range 2 {
		result, err := sender.Send(r.ctx, &client.Message{})
		requireError(t, err, client.ErrNotFound, surelyFailed, "later")
		assert.NotEmpty(t, result.ID)

		_, err = r.Queues().Create(r.ctx, "later")
		require.NoError(t, err)
		_, err = sender.Send(r.ctx, &client.Message{})
		require.NoError(t, err)
		_, err = r.Queues().Delete(r.ctx, "later")
		require.NoError(t, err)
	}
}

func TestCanceledSendSaysWhetherItLeft(t *testing.T) {
	r := newRig(t)
	_, err := r.sender.Send(ended(), &client.Message{ID: "never queued"})
	requireError(t, err, client.ErrCanceled, surelyFailed)
	require.ErrorIs(t, err, context.Canceled)

	r.proxy.deaf.Store(true)
	leaving, cancel := context.WithCancel(r.ctx)
	var send errgroup.Group
	send.Go(func() error {
		_, err := r.sender.Send(leaving, &client.Message{ID: "left"})
		return err
	})
	r.await("it is stored", func() bool { return r.counts().Active == 1 })
	cancel()
	requireError(t, send.Wait(), client.ErrCanceled, outcomeUnknown)
	require.ErrorIs(t, r.sender.Flush(leaving), context.Canceled)

	r.proxy.point("")
	r.proxy.cut()
	r.awaitOutage(r.Client)
	brief, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
	defer cancel()
	_, err = r.sender.Send(brief, &client.Message{ID: "never left"})
	requireError(t, err, client.ErrTimeout, surelyFailed)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	r.proxy.point(r.node.Addr())
	_, err = r.sender.Send(r.ctx, &client.Message{ID: "next"})
	require.NoError(t, err)
	assert.Equal(t, []string{"left", "next"}, idsOf(r.stored()))
}

func TestConcurrentCallsShareCommits(t *testing.T) {
	const callers, each, commits = 64, 20, "busd_store_commit_seconds_count"
	r := newRig(t)
	together := func(call func(i int) error) {
		before := r.metric(commits)
		var g errgroup.Group
		for caller := range callers {
			g.Go(func() (err error) {
				for i := 0; i < each && err == nil; i++ {
					err = call(caller*each + i)
				}
				return err
			})
		}
		require.NoError(t, g.Wait())
		took := r.metric(commits) - before
		assert.GreaterOrEqual(t, took, each)
		assert.Less(t, took, callers*each/4)
	}
	together(func(int) error {
		_, err := r.sender.Send(r.ctx, &client.Message{})
		return err
	})
	messages, err := r.Receiver("q").Fetch(r.ctx, callers*each, 0)
	require.NoError(t, err)
	require.Len(t, messages, callers*each)
	together(func(i int) error { return messages[i].Complete(r.ctx) })
	assert.Empty(t, r.stored())
	together(func(int) error {
		_, err := r.Begin("q").Send(&client.Message{}).Commit(r.ctx)
		return err
	})
	assert.EqualValues(t, callers*each, r.counts().Active)
}
