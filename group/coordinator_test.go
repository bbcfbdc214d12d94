package group

import (
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

const timeout = 10 * time.Second

// A rig is one entity's group, whose members take over at once whatever they are assigned.
type rig struct {
	*Coordinator
	t         *testing.T
	now       time.Time
	fragments uint32
	last      map[int]*api.HeartbeatResponse
}

func newRig(t *testing.T, fragments uint32) *rig {
	return &rig{Coordinator: &Coordinator{}, t: t, fragments: fragments, last: map[int]*api.HeartbeatResponse{}}
}

func request(member int) *api.HeartbeatRequest {
	return &api.HeartbeatRequest{Member: binary.BigEndian.AppendUint64(make([]byte, 8), uint64(member)), Timeout: durationpb.New(timeout)}
}

func (r *rig) beat(member int) []uint32 {
	beat := request(member)
	beat.Owned, beat.Members = r.last[member].GetAssigned(), r.last[member].GetMembers()
	response, err := r.Heartbeat(1, r.fragments, beat, r.now)
	require.NoError(r.t, err)
	r.last[member] = response
	return response.Assigned
}

func (r *rig) leave(member int) {
	beat := request(member)
	beat.Leave = true
	_, err := r.Heartbeat(1, r.fragments, beat, r.now)
	require.NoError(r.t, err)
	delete(r.last, member)
}

// round has every member beat, and gives each fragment's.
func (r *rig) round() map[uint32]int {
	owners := map[uint32]int{}
	for _, member := range slices.Sorted(maps.Keys(r.last)) {
		for _, fragment := range r.beat(member) {
			require.NotContains(r.t, owners, fragment)
			owners[fragment] = member
		}
	}
	return owners
}

func TestSharesAreEvenAndTheFewestFragmentsMove(t *testing.T) {
	r, random := newRig(t, 5), rand.New(rand.NewPCG(1, 2))
	r.beat(0)
	before := r.round()
	for step := 1; step < 400; step++ {
		members, mustMove := slices.Sorted(maps.Keys(r.last)), 0
		switch member, choice := members[random.IntN(len(members))], random.IntN(8); {
		case choice == 0:
			r.fragments++
		case choice == 1:
			r.Coordinator = &Coordinator{}
		case choice < 5 && len(members) > 1:
			mustMove = len(r.last[member].Assigned)
			r.leave(member)
		default:
			mustMove = int(r.fragments) / (len(members) + 1)
			r.beat(step)
		}
		after, moved := r.round(), 0
		require.Len(t, after, int(r.fragments))
		for fragment, member := range before {
			if after[fragment] != member {
				moved++
			}
		}
		require.Equal(t, mustMove, moved, "step %d", step)
		for _, response := range r.last {
			require.InDelta(t, float64(r.fragments)/float64(len(r.last)), len(response.Assigned), 0.999)
		}
		before = after
	}
}

func TestASilentMemberLosesItsFragmentsAfterItsTimeout(t *testing.T) {
	for _, newCoordinator := range []bool{false, true} {
		r := newRig(t, 4)
		r.beat(1)
		r.beat(2)
		if r.round(); newCoordinator {
			r.Coordinator = &Coordinator{}
		}
		require.Len(t, r.beat(1), 2)
		r.now = r.now.Add(timeout - 1)
		require.Len(t, r.beat(1), 2)
		r.now = r.now.Add(1)
		require.Len(t, r.beat(1), 4)

		r.Expire(r.now.Add(timeout))
		require.Empty(t, r.groups)
		require.Zero(t, r.members)
	}
}

func TestOwnersKeepTheirFragmentsIfANewcomerReachesANewCoordinatorFirst(t *testing.T) {
	r := newRig(t, 2)
	r.beat(1)
	r.beat(2)
	before := r.round()
	r.Coordinator = &Coordinator{}
	r.beat(3)
	require.Equal(t, before, r.round())
}

func TestMembersAreBounded(t *testing.T) {
	r := newRig(t, 1)
	for member := range api.MaxMembersEach {
		r.beat(member)
	}
	_, err := r.Heartbeat(1, 1, request(-1), r.now)
	require.ErrorIs(t, err, api.ErrLimitExceeded)

	for entity := range uint64(api.MaxMembers - api.MaxMembersEach) {
		if _, err = r.Heartbeat(2+entity, 1, request(0), r.now); err != nil {
			t.Fatal(err)
		}
	}
	_, err = r.Heartbeat(0, 1, request(0), r.now)
	require.ErrorIs(t, err, api.ErrLimitExceeded)
	require.Equal(t, []uint32{0}, r.beat(0))
}
