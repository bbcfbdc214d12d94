package broker

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

func deduplicated(n uint32) *api.Settings {
	return &api.Settings{Fragments: &n, DedupWindow: durationpb.New(time.Hour)}
}

func TestRoutingPrecedence(t *testing.T) {
	n := newNode(t, 2)
	n.create(deduplicated(16))
	// By the pinned hashes, "a" belongs to fragment 11, "abc" to 9 and "order-1" to 13.
	for _, c := range []struct {
		message  *api.Message
		fragment uint32
	}{
		{&api.Message{Id: "order-1", SessionId: new("a")}, 11},
		{&api.Message{Id: "order-1", SessionId: new("abc"), PartitionKey: "abc"}, 9},
		{&api.Message{Id: "order-1", PartitionKey: "a"}, 11},
		{&api.Message{Id: "order-1"}, 13},
	} {
		require.Equal(t, c.fragment, api.FragmentOf(n.send(c.message)[0].Sequence), c.message)
	}
}

func TestKeylessSendsTakeTurns(t *testing.T) {
	n := newNode(t, 2)
	n.create(fragments(4))
	for range 12 {
		n.send(&api.Message{Id: "without duplicate detection, no key"})
	}
	require.Equal(t, []int{3, 3, 3, 3}, n.active())
	n.send(&api.Message{}, &api.Message{}, &api.Message{})
	require.Equal(t, []int{6, 3, 3, 3}, n.active(), "a batch stays together")
}

func TestMixedBatchIsSplitWithAResultForEach(t *testing.T) {
	n := newNode(t, 2)
	n.create(fragments(4))
	differing := &api.Message{SessionId: new("a"), PartitionKey: "b"}
	results := n.try(n.keyedTo(3), n.keyedTo(1), differing, &api.Message{}, n.keyedTo(3))
	requireError(t, results[2].Error, api.ErrInvalidArgument, "differ")

	stored := map[uint64]string{}
	for _, d := range n.receive(10) {
		stored[d.Sequence] = n.decode(d).Id
	}
	require.Len(t, stored, 4)
	for i, sequence := range []uint64{api.Sequence(3, 1), api.Sequence(1, 1), 0, api.Sequence(0, 1), api.Sequence(3, 2)} {
		require.Equal(t, sequence, results[i].Sequence)
		if sequence != 0 {
			require.Equal(t, results[i].Id, stored[sequence])
		}
	}
}

func TestDuplicateNeedsTheSameKeyOnlyWhenPartitioned(t *testing.T) {
	for count, keyIgnored := range map[uint32]bool{1: true, 4: false} {
		n := newNode(t, 1)
		n.create(deduplicated(count))
		first := n.send(&api.Message{Id: "m", PartitionKey: "a"})[0]
		require.False(t, first.Duplicate)
		n.restart()
		again := n.send(&api.Message{Id: "m", PartitionKey: "a"}, &api.Message{Id: "m", PartitionKey: "b"})
		require.True(t, again[0].Duplicate)
		require.Equal(t, first.Sequence, again[0].Sequence)
		require.Equal(t, keyIgnored, again[1].Duplicate)
	}
}

func TestLargeMessageComesBackWhole(t *testing.T) {
	n := newNode(t, 1)
	n.create(&api.Settings{MaxMessageBytes: new(uint32(api.MaxMessageBytes))})
	body := bytes.Repeat([]byte("eleven long"), 2<<20) // over the limit of a batch
	n.send(&api.Message{Body: body})
	require.True(t, bytes.Equal(body, n.decode(n.receive(1)[0]).Body))
}

func (n *node) stream(epoch uint64) *Sender {
	sender, err := n.Sender(&api.SendFrame{Entity: "q", Sender: make([]byte, senderIDBytes), Epoch: epoch})
	require.NoError(n.t, err)
	return sender
}

func (n *node) frame(number uint64, messages ...*api.Message) *api.SendFrame {
	frame := &api.SendFrame{Number: number, OldestUnanswered: 1}
	for i, m := range messages {
		m.Id = fmt.Sprint("m", int(number)+i)
		encoded, err := m.MarshalVT()
		require.NoError(n.t, err)
		frame.Messages = append(frame.Messages, encoded)
	}
	return frame
}

// pipeline starts every frame before it waits for any.
func (n *node) pipeline(sender *Sender, frames ...*api.SendFrame) (results []*api.SendResult) {
	var sendings []*Sending
	for _, frame := range frames {
		sending, err := sender.Send(frame)
		require.NoError(n.t, err)
		sendings = append(sendings, sending)
	}
	for _, sending := range sendings {
		some, err := sending.Wait()
		require.NoError(n.t, err)
		results = append(results, some...)
	}
	return results
}

func TestResentFramesAreStoredOnce(t *testing.T) {
	n := newNode(t, 2)
	n.create(fragments(4))
	var frames []*api.SendFrame
	for number := uint64(1); len(frames) < 4; number += 3 {
		frames = append(frames, n.frame(number, &api.Message{}, n.keyedTo(2), &api.Message{}))
	}
	first := n.pipeline(n.stream(1), frames[:3]...)
	n.restart()
	second := n.pipeline(n.stream(2), frames...)
	require.Equal(t, first, second[:len(first)])
	require.True(t, slices.IsSorted([]uint64{second[1].Sequence, second[4].Sequence, second[7].Sequence, second[10].Sequence}))
	require.Len(t, n.drain(), len(second))

	sending, err := n.stream(1).Send(n.frame(20, n.keyedTo(2)))
	require.NoError(t, err)
	_, err = sending.Wait()
	require.ErrorIs(t, err, api.ErrOutOfOrder, "the stream has been replaced")
}

func TestBadFrames(t *testing.T) {
	n := newNode(t, 1)
	n.create(nil)
	_, err := n.Sender(&api.SendFrame{Entity: "q", Sender: []byte("short"), Epoch: 1})
	requireError(t, err, api.ErrInvalidArgument, "a sender of 16 bytes")

	sender := n.stream(1)
	miscounted, mixed := n.frame(1, &api.Message{}), n.frame(2, &api.Message{})
	miscounted.BatchSizes = []uint32{2}
	mixed.Messages = append(mixed.Messages, []byte{0xff}, nil)
	results := n.pipeline(sender, miscounted, mixed)
	requireError(t, results[0].Error, api.ErrInvalidArgument, "add up to the frame's 1 messages")
	requireError(t, results[2].Error, api.ErrInvalidArgument, "malformed")
	requireError(t, results[3].Error, api.ErrInvalidArgument, "needs an id")

	_, err = sender.Send(n.frame(2, &api.Message{}))
	requireError(t, err, api.ErrInvalidArgument, "frame 2 follows frame 2")
	require.Equal(t, []string{"m2"}, n.drain())
}
