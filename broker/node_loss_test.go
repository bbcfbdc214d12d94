package broker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/internal/race"
	"github.com/busd/busd/internal/simdisk"
)

func foundThree(t *testing.T) *site {
	race.Skip(t)
	s := newSite(quickTrial(allAtOnce).siteOptions, 3, 1)
	t.Cleanup(s.close)
	require.NoError(t, s.log.explain(s.found()))
	return s
}

// holdFromAfar has a node hold the stores for a backup, and view the catalog on another. It returns both nodes.
func (s *site) holdFromAfar(ctx context.Context) (k *Backup, asking, leading *member, _ error) {
	for i := range s.members {
		if m := s.members[i].Load(); m.broker.Load().leadsCatalog() {
			leading = m
		} else {
			asking = m
		}
	}
	b := asking.broker.Load()
	k, fault := b.planBackup()
	if fault != nil || leading == nil || k.leaders[0].conn == nil {
		return nil, nil, nil, errors.New("the catalog is between leaders")
	}
	err := k.reachLeaders(ctx, b)
	for _, kind := range []pb.CopyStep_Kind{pb.CopyStep_KIND_HOLD, pb.CopyStep_KIND_VIEW} {
		for _, l := range k.leaders {
			if err == nil {
				_, err = l.take(&pb.CopyStep{Kind: kind, Stores: l.groups})
			}
		}
	}
	if err == nil && !leading.broker.Load().leadsCatalog() {
		err = errors.New("the catalog has another leader")
	}
	return k, asking, leading, err
}

func TestNodeThatDiesDuringABackupsHoldLeavesNothingHeld(t *testing.T) {
	t.Parallel()
	s := foundThree(t)
	for _, askerDies := range []bool{true, false} {
		require.NoError(t, s.log.explain(s.until("a node dies in a hold", func() error {
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			k, asking, dying, err := s.holdFromAfar(ctx)
			if err != nil {
				return err
			}
			if askerDies {
				dying = asking
			}
			s.send("feed", 4, 100)
			s.locked(func() { s.cutPower(dying) })
			_, err = k.leaders[0].take(&pb.CopyStep{Kind: pb.CopyStep_KIND_RELEASE, Stores: k.leaders[0].groups})
			require.Error(t, err, "nobody can vouch for the views")
			require.True(t, backupFault(err).Retryable, err)
			return nil
		})))
		require.NoError(t, s.log.explain(s.audit()))
		require.NoError(t, s.log.explain(s.until("the next backup is taken", func() error {
			_, err := s.takeBackup()
			return err
		})))
	}
}

func TestRecoveryFromADamagedReplicaOrNone(t *testing.T) {
	t.Parallel()
	s := foundThree(t)
	require.NoError(t, s.log.explain(s.until("both stores have messages", func() error {
		s.send("q", 12, 100)
		if err := s.audit(); err != nil {
			return err
		}
		e, err := s.anyBroker().GetEntity(api.Kind_KIND_QUEUE, "q")
		if err != nil || slices.ContainsFunc(e.Fragments, func(f *api.Fragment) bool { return f.GetCounts().GetActive() == 0 }) {
			return errors.Join(errors.New("a fragment has none"), err)
		}
		return nil
	})))
	var kept []string
	require.NoError(t, s.until("those on store 0 are known", func() error {
		b := s.anyBroker()
		page, err := b.Peek(&api.PeekRequest{Entity: "q"}, api.MaxBatchMessages)
		if err != nil || len(page.UnavailableFragments) > 0 {
			return errors.Join(errors.New("the peek failed"), err)
		}
		kept = (&node{t: t}).ids(slices.DeleteFunc(page.Deliveries, func(d *api.Delivery) bool {
			return b.entityByName("q").definition().Stores[api.FragmentOf(d.Sequence)] != 0
		}))
		return nil
	}))
	s.close()

	for name, c := range map[string]struct {
		harmCatalog func(*simdisk.Disk) error
		says        string
	}{
		"damaged catalog": {func(d *simdisk.Disk) error { return d.Remove("/data/catalog/WITNESS") }, "the catalog goes on from what can be read"},
		"no catalog":      {func(d *simdisk.Disk) error { return d.RemoveAll("/data/catalog") }, "the catalog has no replica left"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := s.members[1].Load().disk.AfterLoss(0, nil)
			require.NoError(t, errors.Join(c.harmCatalog(disk), disk.Remove("/data/stores/0/WITNESS"), disk.RemoveAll("/data/stores/1")))
			left := newSite(s.siteOptions, 3, 1)
			defer left.close()
			require.NoError(t, left.start(1, disk, false))
			n := &node{Broker: left.anyBroker(), t: t}

			request := &api.RecoverClusterRequest{LostNodes: []string{"n0", "n2"}, DryRun: true}
			n.await("it has looked at each replica", func() bool {
				plan, _ := n.RecoverCluster(t.Context(), request)
				return len(plan.GetSteps()) == 3
			})
			request.DryRun = false
			response, err := n.RecoverCluster(t.Context(), request)
			require.NoError(t, left.log.explain(err))
			for _, step := range []string{c.says, "store 0 goes on from what can be read", "store 1 has no replica left"} {
				require.Contains(t, strings.Join(response.Steps, "\n"), step)
			}

			n.await("the queue is back", func() bool {
				e, err := n.GetEntity(api.Kind_KIND_QUEUE, "q")
				return err == nil && e.Fragments[0].Available && e.Fragments[1].Available && n.cluster.Group(cluster.Catalog).Standing().Route.Usable()
			})
			n.update("q", &api.Settings{LockDuration: durationpb.New(time.Hour)}) // a site's locks are brief
			require.ElementsMatch(t, kept, n.drain())
			require.ElementsMatch(t, append(n.sendTo(0, 1), n.sendTo(1, 1)...), n.drain())
		})
	}
}
