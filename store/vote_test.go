package store

import (
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

func TestVoterThatMissedEveryPromotionStillVotes(t *testing.T) {
	t.Parallel()
	g := foundGroup(t, 0, threeDisks()...)
	behind := g.replicas[2]
	learners := []ReplicaID{g.enlist(g.replicas[1]), g.enlist(behind)}
	g.steps(1, 100)
	g.requireWhole(behind)

	g.setCut(behind, true)
	for _, id := range learners {
		g.withLeader(func(s *Store[uint64]) bool { return s.SetRole(id, Voter) == nil })
	}
	old, _ := g.roles()
	old.Disable()
	require.Len(t, g.open(behind).Voters(), 1)
	g.setCut(behind, false)
	g.steps(5, 100)
	g.requireWhole(behind)
}

func TestLeaderLostDuringARemovalIsReplaced(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 0, append(threeDisks(), vfs.NewMem())...)
	old, leaving := g.roles()
	id := g.open(leaving).ID()
	staying := slices.DeleteFunc(slices.Clone(g.replicas), func(r *groupReplica) bool { return r == old || r == leaving })
	for _, r := range staying {
		g.setCut(r, true)
	}
	require.ErrorIs(t, old.office.Load().SetRole(id, Outsider), ErrDeposed)
	old.Disable()
	for _, r := range staying {
		g.setCut(r, false)
	}
	g.steps(5, 100)
	g.requireWhole(staying[0])
}

func TestReopenedFollowersElectNoneWithinTheirLeadersLease(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 0, threeDisks()...)
	g.steps(1, 100)
	old, _ := g.roles()
	office := old.office.Load()
	followers := slices.DeleteFunc(slices.Clone(g.replicas), func(r *groupReplica) bool { return r == old })
	g.setCut(old, true)
	for _, r := range followers {
		r.Disable()
		r.Enable()
	}
	eventually(t, func() bool {
		return slices.ContainsFunc(followers, func(r *groupReplica) bool {
			next := r.office.Load()
			return next != nil && next.Err() == nil
		})
	}, "another leads")
	require.False(t, office.Confirmed())
}
