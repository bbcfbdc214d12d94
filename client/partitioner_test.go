package client_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

func TestKeyExtractor(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(4))
	sender := r.Sender("q", client.KeyFrom(func(m *client.Message) string { return m.Subject[:len(keyFor(3, 4))] }))
	mine := &client.Message{Subject: keyFor(3, 4) + "/more"}
	results, err := sender.SendBatch(r.ctx, []*client.Message{mine, {PartitionKey: keyFor(1, 4)}})
	require.NoError(t, err)
	assert.Equal(t, []int{3, 1}, []int{results[0].Fragment(), results[1].Fragment()})
	assert.Empty(t, mine.PartitionKey)

	_, err = sender.Send(r.ctx, &client.Message{})
	requireError(t, err, client.ErrInvalidArgument, surelyFailed, "the key extractor panicked", "out of range")
	r.send(&client.Message{}) // the plain sender has no extractor
}

func TestPartitioner(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(4), client.PartitionBy(client.SenderChooses))
	var seen []client.FragmentInfo
	byProperty := client.WithPartitioner(func(m *client.Message, fragments []client.FragmentInfo) int {
		seen = fragments
		return int(m.Properties["to"].Kind.(*api.Value_Int64).Int64)
	})
	send := func(entity string, to *client.Value) (client.SendResult, error) {
		return r.Sender(entity, byProperty).SendAsync(r.ctx, &client.Message{PartitionKey: "k", Properties: client.Properties{"to": to}}).Wait(r.ctx)
	}
	for to := range 4 {
		result, err := send("q", client.ValueOf(to))
		require.NoError(t, err)
		assert.Equal(t, to, result.Fragment())
	}
	assert.Equal(t, []client.FragmentInfo{{Available: true}, {Available: true}, {Store: 1, Available: true}, {Store: 1, Available: true}}, seen)

	for says, to := range map[string]*client.Value{"chose fragment -1": client.ValueOf(-1), "chose fragment 4": client.ValueOf(4), "panicked": nil} {
		result, err := send("q", to)
		requireError(t, err, client.ErrInvalidArgument, surelyFailed, says)
		assert.NotEmpty(t, result.ID)
	}
	r.create(r.Queues(), "hashed", client.Fragments(4))
	_, err := send("hashed", client.ValueOf(1))
	requireError(t, err, client.ErrNotAllowed, surelyFailed, `an entity whose own is "sender"`)
	_, err = send("absent", client.ValueOf(1))
	requireError(t, err, client.ErrNotFound, surelyFailed)
	_, err = r.Queues().Resize(r.ctx, "q", 8)
	requireError(t, err, client.ErrNotAllowed, surelyFailed, "a resize would move")

	_, err = r.SetStoreEnabled(r.ctx, 1, false)
	require.NoError(t, err)
	r.await("the partitioner to see the store down", func() bool {
		_, err := send("q", client.ValueOf(0))
		require.NoError(t, err)
		return !seen[2].Available
	})
}

func TestStickySendsStayForARun(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(4), client.Sticky(true))
	var pending []*client.Pending
	for range 4 * api.StickySends {
		pending = append(pending, r.sender.SendAsync(r.ctx, &client.Message{}))
	}
	first, err := pending[0].Wait(r.ctx)
	require.NoError(t, err)
	for i, p := range pending {
		result, err := p.Wait(r.ctx)
		require.NoError(t, err)
		require.Equal(t, (first.Fragment()+i/api.StickySends)%4, result.Fragment(), i)
	}
}

func TestCompressedMessagesArriveWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c, body := r.dial(r.node.Addr(), client.Compress()), bytes.Repeat([]byte("two teas, "), 20_000)
	_, err := c.Sender("q").Send(r.ctx, &client.Message{Body: body})
	require.NoError(t, err)
	m := r.receiveOne(c.Receiver("q"))
	require.Equal(t, body, m.Body)
	require.NoError(t, m.Complete(r.ctx))
}
