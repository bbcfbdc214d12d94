package broker

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/internal/simdisk"
	"github.com/busd/busd/store"
)

func TestMoveIsCanceledWhenItsTargetIsFull(t *testing.T) {
	t.Parallel()
	n, disk := newFaultyNode(t, "/data/stores/1")
	sent, release := n.sendTo(0, 3), n.holdCopies()
	n.beginMove("q", 0, 1)
	disk.free.Store(100 << 20)
	n.awaitState(api.StoreState_STORE_STATE_FULL)
	release()
	n.awaitMoves()

	require.Zero(t, n.queue().Fragments[0].Store)
	require.Zero(t, n.slot(1).leader.Load().Bytes())
	_, err := n.MoveFragment(&api.MoveFragmentRequest{Entity: "q", Store: 1})
	requireError(t, err, api.ErrDiskFull, "store 1")
	sent = append(sent, n.sendTo(0, 1)...)

	disk.free.Store(diskBytes)
	n.awaitState(api.StoreState_STORE_STATE_SERVING)
	n.beginMove("q", 0, 1)
	n.awaitMoves()
	require.EqualValues(t, 1, n.queue().Fragments[0].Store)
	require.Equal(t, sent, n.drain())
}

// moveUntil begins to move the one fragment of "q", with three messages, to store 1. It calls
// reached before each sync of a WAL in a directory while the move is in a stage.
func moveUntil(t *testing.T, disk *simdisk.Disk, stage catalogpb.Move_Stage, dir string, reached func()) (_ *node, sent []string) {
	var moving atomic.Pointer[entity]
	n := foundNode(t, Options{Stores: 2, StallTimeout: sitePatience, FS: disk.Watched(func(op errorfs.Op) error {
		if e := moving.Load(); e != nil && simdisk.IsSync(op) && strings.HasPrefix(op.Path, dir) && strings.HasSuffix(op.Path, ".log") &&
			e.definition().MoveOf(0).GetStage() == stage {
			reached()
		}
		return nil
	})})
	n.create(fragments(1))
	sent = n.sendTo(0, 3)
	moving.Store(n.entityByName("q"))
	n.beginMove("q", 0, 1)
	return n, sent
}

func TestSealIsLiftedWhileTheTargetHangs(t *testing.T) {
	t.Parallel()
	var hung atomic.Bool
	mended := make(chan struct{})
	mend := sync.OnceFunc(func() { close(mended) })
	defer mend()
	n, sent := moveUntil(t, simdisk.New(), catalogpb.Move_STAGE_SEALED, "/data/stores/1", func() {
		hung.Store(true)
		<-mended
	})
	n.await("the last parcel hangs", hung.Load)
	n.await("the seal is lifted", func() bool { return n.entityByName("q").definition().MoveOf(0).Stage == catalogpb.Move_STAGE_COPYING })
	sent = append(sent, n.sendTo(0, 2)...)
	n.end("q", api.Action_ACTION_COMPLETE, n.receive(1)...)

	mend()
	n.awaitMoves()
	require.EqualValues(t, 1, n.queue().Fragments[0].Store)
	require.Equal(t, sent[1:], n.drain(), "the parcel that hung is out of date")
}

func TestMoveGoesBackIfItsTargetLosesTheCopy(t *testing.T) {
	t.Parallel()
	disk := simdisk.New()
	var switched atomic.Pointer[simdisk.Disk]
	n, sent := moveUntil(t, disk, catalogpb.Move_STAGE_SWITCHED, "/data/catalog", func() { switched.CompareAndSwap(nil, disk.AfterLoss(0, nil)) })
	n.awaitMoves()

	opts := n.opts
	opts.FS = switched.Load()
	require.NoError(t, store.Create(opts.Store(1)))
	n = openNode(t, opts)
	n.awaitMoves()
	require.EqualValues(t, 1, n.queue().Fragments[0].Store)
	require.Zero(t, n.slot(0).leader.Load().Bytes())
	require.Equal(t, sent, n.drain())
}
