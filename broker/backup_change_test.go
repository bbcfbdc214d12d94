package broker

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/catalog/catalogpb"
)

// backupsUntil backs up each version of "q" that it sees. It holds the node nearly all
// the time, so a change of the queue gets one step between two looks.
func (n *node) backupsUntil(ended func(*catalogpb.Entity) bool) (backups []*Backup) {
	var seen *catalogpb.Entity
	for deadline := time.Now().Add(3 * patience); seen == nil || !ended(seen); {
		require.True(n.t, time.Now().Before(deadline), "the change has not ended")
		k, fault := n.planBackup()
		require.Nil(n.t, fault)
		c := n.patientCopying()
		take := func(kind pb.CopyStep_Kind) {
			_, err := c.take(&pb.CopyStep{Kind: kind, Stores: k.groups})
			require.NoError(n.t, err)
		}
		take(pb.CopyStep_KIND_HOLD)
		if now := n.entityByName("q").definition(); now.Version != seen.GetVersion() {
			take(pb.CopyStep_KIND_VIEW)
			k.leaders[0].take, seen, backups = c.take, now, append(backups, k)
		}
		time.Sleep(time.Millisecond)
		take(pb.CopyStep_KIND_RELEASE)
	}
	return backups
}

func TestBackupIsWholeAtEachStageOfAChange(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*node) error{
		"move": func(n *node) error {
			_, err := n.MoveFragment(&api.MoveFragmentRequest{Entity: "q", Store: 1 - n.storesOf("q")[0]})
			return err
		},
		"resize": func(n *node) error {
			_, err := n.UpdateEntity(&api.UpdateEntityRequest{Name: "q", Settings: fragments(4)})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, 2)
			n.addQueue("q", &api.Settings{Fragments: new(uint32(2)), DedupWindow: durationpb.New(time.Hour)})
			batch := append(scattered("m", 8), &api.Message{Id: "moving", PartitionKey: movingKeys(t, 1, 2, 4)[0]})
			numbers, want := n.post("q", batch...), n.byKey(n.look("q", mainQueue))
			before := n.entityByName("q").definition().Version
			var changing errgroup.Group
			changing.Go(func() error { return change(n) })
			backups := n.backupsUntil(func(e *catalogpb.Entity) bool { return e.Version > before && len(e.Moves) == 0 && e.Handover == nil })
			require.NoError(t, changing.Wait())

			for _, k := range backups {
				r := n.restore(k)
				r.awaitMoves()
				r.await("the routing has changed", func() bool { return r.entityByName("q").definition().Handover == nil })
				require.Equal(t, numbers, r.post("q", batch...), "they are duplicates")
				require.Equal(t, want, r.byKey(r.look("q", mainQueue)))
				for _, key := range slices.Sorted(maps.Keys(want)) {
					number := r.post("q", &api.Message{Id: "new", PartitionKey: key})[0]
					require.Greater(t, api.CounterOf(number), uint64(1<<32), "the original may have used the next numbers")
				}
			}
		})
	}
}
