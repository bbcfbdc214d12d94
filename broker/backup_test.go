package broker

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/backup"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/store"
)

// patientCopying has a hold that does not lapse by itself, however slow the test is.
func (n *node) patientCopying() *copying {
	c := n.newCopying(n.t.Context())
	c.release()
	c.held, c.release = context.WithCancel(n.t.Context())
	return c
}

// viewed holds the node and views some groups.
func (n *node) viewed(groups ...uint32) (c *copying, lapse context.CancelFunc) {
	c = n.patientCopying()
	for _, kind := range []pb.CopyStep_Kind{pb.CopyStep_KIND_HOLD, pb.CopyStep_KIND_VIEW} {
		_, err := c.take(&pb.CopyStep{Kind: kind, Stores: groups})
		require.NoError(n.t, err)
	}
	return c, c.release
}

func TestHoldStopsTransfersAndTheCatalogUntilItLapses(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	n.addQueue("end", nil)
	n.addQueue("q", forwardTo("end"))
	c, lapse := n.viewed(cluster.Catalog, 0)
	created := make(chan error, 1)
	go func() {
		_, err := n.CreateEntity(&api.CreateEntityRequest{Name: "later"})
		created <- err
	}()
	n.post("q", scattered("m", 4)...)
	n.awaitCounts("q", &api.Counts{Transfer: 4})
	n.post("end", scattered("direct", 1)...)
	n.end("end", api.Action_ACTION_COMPLETE, n.take("end", mainQueue, nil, 9)...)
	n.awaitCounts("end", &api.Counts{})
	require.Empty(t, created)

	lapse()
	n.awaitCounts("end", &api.Counts{Active: 4})
	require.NoError(t, <-created)
	_, err := c.take(&pb.CopyStep{Kind: pb.CopyStep_KIND_RELEASE, Stores: []uint32{cluster.Catalog, 0}})
	require.Same(t, errHoldLapsed, err)
}

// restore opens a backup on a node of the same name.
func (n *node) restore(k *Backup) *node {
	var file bytes.Buffer
	require.NoError(n.t, k.Write(&file))
	r, err := backup.NewReader(&file)
	require.NoError(n.t, err)
	opts := n.opts
	opts.FS = vfs.NewMem()
	require.NoError(n.t, store.Import(opts.Catalog(), r.Part, nil))
	for id := range r.Stores {
		require.NoError(n.t, store.Import(opts.Store(id), r.Part, fragment.Restoring(1)))
	}
	return openNode(n.t, opts)
}

// Transfers that went on would be lost where the target is viewed first, and be
// delivered with no source behind them where it is viewed last.
func TestTransfersAreKeptOnceThoughTheViewsAreFarApart(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	storeOf := func(e *api.Entity) uint32 { return e.Fragments[0].Store }
	require.Equal(t, []uint32{0, 1, 0, 1}, []uint32{
		storeOf(n.addQueue("early-end", nil)), storeOf(n.addQueue("late-end", nil)),
		storeOf(n.addQueue("early", forwardTo("late-end"))), storeOf(n.addQueue("late", forwardTo("early-end"))),
	})
	k, fault := n.planBackup()
	require.Nil(t, fault)
	c, between := n.patientCopying(), scattered("between", 50)
	k.leaders[0].take = func(step *pb.CopyStep) (*pb.Copied, error) {
		if step.Kind != pb.CopyStep_KIND_VIEW {
			return c.take(step)
		}
		copied, err := c.take(&pb.CopyStep{Kind: step.Kind, Stores: step.Stores[:2]})
		require.NoError(t, err)
		for _, m := range between {
			n.post("early", m)
			n.post("late", m)
		}
		_, err = c.take(&pb.CopyStep{Kind: step.Kind, Stores: step.Stores[2:]})
		return copied, err
	}
	require.NoError(t, k.takeViews())

	n = n.restore(k)
	after := scattered("after", 1)
	for source, want := range map[string][]*api.Message{"early": after, "late": append(between, after...)} {
		n.post(source, after...)
		n.awaitCounts(source, &api.Counts{})
		target := n.get(source).Settings.GetForwardTo()
		require.Equal(t, idsOf(want), n.ids(n.look(target, mainQueue)), source)
	}
}

func TestViewIsVoidIfItsStoreHasHadAnotherLeader(t *testing.T) {
	t.Parallel()
	n := newNode(t, 1)
	c, _ := n.viewed(0)
	for _, enabled := range []bool{false, true} {
		s, err := n.SetStoreEnabled(t.Context(), 0, enabled)
		require.NoError(t, err)
		require.Equal(t, enabled, s.State == api.StoreState_STORE_STATE_SERVING, "an unread view must not keep the store from closing")
	}
	_, err := c.take(&pb.CopyStep{Kind: pb.CopyStep_KIND_RELEASE, Stores: []uint32{0}})
	requireError(t, err, api.ErrStoreUnavailable, "store 0: its leader has changed")
}

func TestBackupFailsWithAStoreThatIsDown(t *testing.T) {
	t.Parallel()
	n := newNode(t, 2)
	begun, err := n.Backup(t.Context())
	require.NoError(t, err)
	_, err = n.SetStoreEnabled(t.Context(), 1, false)
	require.NoError(t, err)
	requireError(t, begun.Write(io.Discard), api.ErrStoreUnavailable, "store 1: its replica has stopped")
	_, err = n.Backup(t.Context())
	requireError(t, err, api.ErrStoreUnavailable, "a backup needs every store, and store 1 is disabled")
}

func TestBackupsAreLimited(t *testing.T) {
	t.Parallel()
	n := newNode(t, 1)
	ctx, end := context.WithCancel(t.Context())
	defer end()
	for range maxBackups {
		_, err := n.Backup(ctx)
		require.NoError(t, err)
	}
	_, err := n.Backup(ctx)
	requireError(t, err, api.ErrLimitExceeded)
	end()
	n.await("there is room again", func() bool {
		_, err := n.Backup(t.Context())
		return err == nil
	})
}
