package broker

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
)

func (n *node) peek(cursor []byte, count int) *api.PeekResponse {
	n.t.Helper()
	page, err := n.Peek(&api.PeekRequest{Entity: "q", Cursor: cursor}, count)
	require.NoError(n.t, err)
	return page
}

func TestPeekPagesListEachMessageOnceOldestFirst(t *testing.T) {
	n := newNode(t, 2)
	n.create(fragments(4))
	sent := slices.Concat(n.sendKeyless(9), n.sendTo(2, 150), n.sendKeyless(9))
	require.Len(t, n.receive(5), 5)

	for _, size := range []int{1, 7, 100, 1000} {
		var listed []*api.Delivery
		for page := n.peek(nil, size); len(page.Deliveries) > 0; page = n.peek(page.Cursor, size) {
			require.Len(t, page.Deliveries, min(size, len(sent)-len(listed)))
			listed = append(listed, page.Deliveries...)
		}
		require.ElementsMatch(t, sent, n.ids(listed))
		require.True(t, slices.IsSortedFunc(listed, func(a, b *api.Delivery) int {
			return cmp.Compare(a.EnqueuedUnixMicros, b.EnqueuedUnixMicros)
		}))
	}
	require.EqualValues(t, 5, n.queue().Counts.Locked)
}

func TestPeekKeepsItsPlaceInAFragmentThatIsDown(t *testing.T) {
	n := newNode(t, 2)
	n.create(fragments(2))
	hidden, visible := n.sendTo(0, 3), n.sendTo(1, 3)
	first := n.peek(nil, 1)

	n.setEnabled(0, false)
	second := n.peek(first.Cursor, 10)
	require.Equal(t, visible, n.ids(second.Deliveries))
	require.Equal(t, []uint32{0}, second.UnavailableFragments)

	n.setEnabled(0, true)
	require.Equal(t, hidden[1:], n.ids(n.peek(second.Cursor, 10).Deliveries))
}

func TestPeekRefusesAnotherSubqueuesCursor(t *testing.T) {
	n := newNode(t, 1)
	n.create(nil)
	_, err := n.Peek(&api.PeekRequest{Entity: "q", Subqueue: api.Subqueue_SUBQUEUE_DEAD_LETTER, Cursor: n.peek(nil, 1).Cursor}, 1)
	requireError(t, err, api.ErrInvalidArgument, "the cursor is not one", `"q"`)
	_, err = n.Receiver("q", 7, nil)
	requireError(t, err, api.ErrInvalidArgument, "there is no subqueue 7")
}

func FuzzPeekCursor(f *testing.F) {
	r := &Receiver{entity: &entity{}}
	r.entity.current.Store(&version{Entity: &catalogpb.Entity{Id: 300, Stores: make([]uint32, 3)}})
	want := []uint64{0, 200, math.MaxUint64}
	valid := r.encodeCursor(want)
	got, err := r.parseCursor(valid)
	require.NoError(f, err)
	require.Equal(f, want, got)

	for _, seed := range [][]byte{valid, valid[:4], append(slices.Clone(valid), 0), slices.Repeat([]byte{0xff}, 40)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cursor []byte) {
		next, err := r.parseCursor(cursor)
		if err != nil {
			require.ErrorIs(t, err, api.ErrInvalidArgument)
			return
		}
		require.Len(t, next, 3)
		require.Equal(t, string(cursor), string(r.encodeCursor(next)[:len(cursor)]))
	})
}

func TestPeekFromListsOneFragmentAfterAnother(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.create(fragments(4))
		last, first, second := n.sendTo(3, 2), n.sendTo(0, 3), n.sendTo(1, 1)
		from := func(sequence uint64, count int) []string {
			deliveries, err := n.PeekFrom(&api.PeekRequest{Entity: "q"}, sequence, count)
			require.NoError(t, err)
			return n.ids(deliveries)
		}
		require.Equal(t, slices.Concat(first, second, last), from(0, 9))
		require.Equal(t, slices.Concat(first[2:], second, last[:1]), from(api.Sequence(0, 3), 3))
		require.Equal(t, last, from(api.Sequence(1, 2), 9))
		require.Empty(t, from(api.Sequence(4, 0), 9))
	})
}
