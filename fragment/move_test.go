package fragment

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// A journey plays the catalog's leader, and moves one fragment between two rigs.
type journey struct {
	t      *testing.T
	stores [2]*rig
	site   site
	move   *catalogpb.Move
	// meanwhile runs between the steps of a round.
	meanwhile        func()
	exports, parcels uint64
	// history has each definition so far, as a node that lags would have it.
	history []*catalogpb.Entity
}

func newJourney(t *testing.T, home *rig, s site) *journey {
	j := &journey{t: t, stores: [2]*rig{home, newRig(t)}, site: s, meanwhile: func() {}}
	j.record(func(e *catalogpb.Entity) { e.Stores = make([]uint32, s.id.Index+1) })
	return j
}

func (j *journey) source() *rig { return j.stores[j.move.From] }
func (j *journey) target() *rig { return j.stores[j.move.To] }
func (j *journey) home() *rig   { return j.stores[j.site.Stores[j.site.id.Index]] }

func (j *journey) record(change func(*catalogpb.Entity)) {
	next := j.site.CloneVT()
	next.Version++
	if change(next); next.Moves != nil {
		next.Moves = []*catalogpb.Move{j.move.CloneVT()}
	}
	j.site.Entity, j.history = next, append(j.history, next)
	j.tell(next)
}

func (j *journey) tell(definition *catalogpb.Entity) {
	for id, r := range j.stores {
		others := func(p Placement) bool { return p.Index != j.site.id.Index }
		require.NoError(j.t, r.Configure(slices.DeleteFunc(Placements(definition, uint32(id)), others)))
	}
}

func (j *journey) enter(stage catalogpb.Move_Stage) {
	j.record(func(e *catalogpb.Entity) {
		if j.move.Stage = stage; stage == catalogpb.Move_STAGE_SWITCHED {
			e.Stores[j.site.id.Index] = j.move.To
		}
	})
}

func (j *journey) begin() {
	from := j.site.Stores[j.site.id.Index]
	j.move = &catalogpb.Move{Fragment: j.site.id.Index, From: from, To: 1 - from, Attempt: j.site.Version + 1}
	j.record(func(e *catalogpb.Entity) { e.Moves = []*catalogpb.Move{j.move} })
	j.exports, j.parcels = 0, 0
	for err := j.deliver(&pb.Parcel{}, nil); err != nil; err = j.deliver(&pb.Parcel{}, nil) {
		require.ErrorIs(j.t, err, ErrClearing)
		j.target().advance(0)
	}
}

// deliver sends each parcel twice, as after a lost answer.
func (j *journey) deliver(parcel *pb.Parcel, blobs *pb.Blobs) *api.Error {
	parcel.Attempt, parcel.Number, parcel.Blobs = j.move.Attempt, j.parcels, blobs.GetIds()
	for range 2 {
		if err := j.target().TakeParcel(j.site.id, parcel, blobs.GetData()); err != nil {
			return err
		}
	}
	j.parcels++
	return nil
}

// round begins the copy again if the source has restarted.
func (j *journey) round(bytes uint32) *pb.Export {
	step := &pb.ExportStep{Attempt: j.move.Attempt, Made: j.exports, Bytes: bytes, SealedBy: j.site.Version}
	export, err := j.source().Export(j.site.id, step)
	if err != nil {
		require.ErrorIs(j.t, err, ErrCopyLost)
		j.begin()
		return j.round(bytes)
	}
	j.exports++
	j.meanwhile()
	ids, err := j.target().Lacking(j.site.id, export.Named)
	for require.Nil(j.t, err); len(ids) > 0; {
		blobs, err := j.source().ReadBlobs(ids)
		require.Nil(j.t, err)
		require.Nil(j.t, j.deliver(&pb.Parcel{}, blobs))
		ids = ids[blobs.Read:]
	}
	require.Nil(j.t, j.deliver(export.Parcel, nil))
	return export
}

const wholeRound = 1 << 20

func (j *journey) seal() {
	j.meanwhile = func() {}
	for caughtUp := false; !caughtUp; {
		caughtUp = j.round(wholeRound).CaughtUp
	}
	j.enter(catalogpb.Move_STAGE_SEALED)
	for last := false; !last; {
		last = j.round(wholeRound).Parcel.Last
	}
}

func (j *journey) switchOver() {
	j.target().clock.Advance(j.source().clock.Since(j.target().clock.Now()))
	j.enter(catalogpb.Move_STAGE_SWITCHED)
}

// end clears the copy that is left over, and requires that nothing remains of it.
func (j *journey) end() {
	j.enter(catalogpb.Move_STAGE_CLEARING)
	j.record(func(e *catalogpb.Entity) { e.Moves = nil })
	for _, r := range j.stores {
		r.advance(0)
		r.checkInvariants()
		require.Zero(j.t, r.countKeys(aliasSpace))
		if r != j.home() || j.site.Deleted {
			require.Equal(j.t, []int{1, 0}, []int{r.countKeys(directorySpace), r.countKeys(dataSpace)}, "only its Residence is left")
		}
	}
}

func (r *rig) countKeys(space byte) (n int) {
	require.NoError(r.t, r.store.View(func(reader store.Reader) {
		for range reader.Scan([]byte{space}, []byte{space + 1}) {
			n++
		}
	}))
	return n
}

// The model knows nothing of moves, so its locks, numbers and timers must all come through them.
func TestFragmentMatchesItsModelThroughMoves(t *testing.T) {
	t.Parallel()
	for name, create := range map[string]func(*model){
		"ordered":  func(m *model) { m.createModelQueue(false, true) },
		"sessions": func(m *model) { m.createModelQueue(true, false) },
		"topic":    (*model).createModelTopic,
	} {
		for seed := range max(*modelSeeds-1, 1) {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				m := &model{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 1)), firsts: map[string]modelFirst{}}
				create(m)
				j := newJourney(t, m.rig, m.root)
				m.run(20)
				for leg := range 3 {
					j.begin()
					j.meanwhile = func() { m.run(4) }
					for range 5 {
						if j.round(pick(m, []uint32{4 << 10, 64 << 10})); m.chance(6) {
							j.target().restart()
						}
					}
					if j.seal(); m.chance(2) {
						j.enter(catalogpb.Move_STAGE_COPYING)
						m.run(10)
						j.seal()
					}
					if leg != 1 { // that one is canceled
						j.switchOver()
					}
					j.end()
					m.rig = j.home()
					m.run(20)
				}
			})
		}
	}
}

// newLoadedJourney has begun to move a queue with a message that spans parcels, between two small ones.
func newLoadedJourney(t *testing.T) *journey {
	r := newRig(t)
	j, b := newJourney(t, r, r.createQueue(nil)), &Batch{}
	b.Fragment = j.site.id
	for i, size := range []int{10, 5 << 20, 10} {
		r.add(b, &api.Message{Id: fmt.Sprint(i)}, size)
	}
	_, err := r.append(b)
	require.Nil(t, err)
	j.begin()
	return j
}

func (j *journey) requireServing(r *rig) {
	found := r.peek(j.site.id, List{}, 0, 10)
	require.Len(j.t, found, 3)
	for _, d := range found {
		r.messageOf(d)
	}
}

func (j *journey) requireRefusing(r *rig) {
	b := &Batch{Fragment: j.site.id}
	r.add(b, &api.Message{Id: "late"}, 10)
	_, err := r.append(b)
	require.ErrorIs(j.t, err, ErrMoved)
	_, err = r.Peek(j.site.id, List{}, 0, 1, nil)
	require.ErrorIs(j.t, err, ErrMoved)
	require.Empty(j.t, r.take(j.site.id, List{}, 1))
}

func TestStaleDefinitionsAndParcelsChangeNothing(t *testing.T) {
	j := newLoadedJourney(t)
	harass := func() {
		for _, r := range j.stores {
			r.restart()
		}
		for _, stale := range j.history[:len(j.history)-1] {
			j.tell(stale)
		}
		require.NotNil(t, j.target().TakeParcel(j.site.id, &pb.Parcel{Attempt: j.move.Attempt - 1}, nil))
	}
	j.seal()
	harass()
	j.requireRefusing(j.source())
	j.requireRefusing(j.target())

	j.switchOver()
	j.end()
	harass()
	require.ErrorIs(t, j.deliver(&pb.Parcel{}, &pb.Blobs{Ids: []uint64{1}, Data: [][]byte{{1}}}), ErrCopyLost)
	j.requireRefusing(j.source())
	j.requireServing(j.target())
	j.target().checkInvariants()
}

func TestRefusedTransactionLeavesNoVerdictAndKeepsItsLocks(t *testing.T) {
	j := newLoadedJourney(t)
	locked := j.source().take(j.site.id, List{}, 1)
	work := &Transaction{ID: []byte("t"), Fragment: j.site.id, Settlements: settlementsOf(complete, Token(locked[0].LockToken))}
	j.source().turnAway(j.site.id)
	_, err := j.source().transact(work)
	require.ErrorIs(t, err, ErrMoved)
	j.enter(catalogpb.Move_STAGE_COPYING)

	j.seal()
	j.switchOver()
	_, err = j.target().transact(work)
	require.Nil(t, err)
	require.Len(t, j.target().peek(j.site.id, List{}, 0, 10), 2)
}

func TestALockKeepsItsTimeLeftOnAStoreWhoseClockDiffers(t *testing.T) {
	for name, ahead := range map[string]func(*journey) *rig{"source": (*journey).source, "target": (*journey).target} {
		t.Run(name, func(t *testing.T) {
			j := newLoadedJourney(t)
			ahead(j).advance(2 * time.Hour)
			require.Len(t, j.source().take(j.site.id, List{}, 1), 1)
			j.seal()
			j.enter(catalogpb.Move_STAGE_SWITCHED)

			lock := j.site.Settings.LockDuration.AsDuration()
			j.target().advance(lock / 2)
			require.Len(t, j.target().take(j.site.id, List{}, 10), 2)
			j.target().advance(lock/2 + time.Second)
			require.Len(t, j.target().take(j.site.id, List{}, 10), 1)
		})
	}
}

func TestADeadLetterIsFoundOnAStoreWhoseClockIsBehind(t *testing.T) {
	j := newLoadedJourney(t)
	j.source().advance(2 * time.Hour)
	token := Token(j.source().take(j.site.id, List{}, 1)[0].LockToken)
	require.Nil(t, j.source().settle(j.site, &api.Settlement{Action: api.Action_ACTION_DEAD_LETTER}, false, token)[0].Err)
	j.seal()
	j.enter(catalogpb.Move_STAGE_SWITCHED)

	all, err := NewQuery(&api.Selection{})
	require.Nil(t, err)
	matches, err := j.target().Search(j.site.id, List{Kind: DeadLetters}, all, &pb.Position{}, Room{10, 1 << 20})
	require.Nil(t, err)
	require.Len(t, matches.Found(), 1)
}

func TestARedriveKeepsItsPaceOnAStoreWhoseClockIsBehind(t *testing.T) {
	for rate, movedAtOnce := range map[float64]uint64{0: 3, 1: 1} {
		j := newLoadedJourney(t)
		j.source().advance(2 * time.Hour)
		for _, d := range j.source().take(j.site.id, List{}, 3) {
			require.Nil(t, j.source().settle(j.site, &api.Settlement{Action: api.Action_ACTION_DEAD_LETTER}, false, Token(d.LockToken))[0].Err)
		}
		require.Nil(t, j.source().startRedrive(j.site, DeadLetters, &api.Selection{}, 0, rate))
		j.seal()
		j.enter(catalogpb.Move_STAGE_SWITCHED)

		require.Equal(t, movedAtOnce, j.target().driveOn(j.site).Moved)
		j.target().advance(time.Second)
		require.Equal(t, min(2*movedAtOnce, 3), j.target().driveOn(j.site).Moved)
	}
}

func TestDeletionFreesBothCopies(t *testing.T) {
	for name, reach := range map[string]func(*journey){
		"copying":  func(j *journey) { j.round(wholeRound) },
		"sealed":   (*journey).seal,
		"switched": func(j *journey) { j.seal(); j.switchOver() },
	} {
		t.Run(name, func(t *testing.T) {
			j := newLoadedJourney(t)
			reach(j)
			j.record(func(e *catalogpb.Entity) { e.Deleted = true })
			j.end()
		})
	}
}

func (r *rig) salvage() {
	r.stop()
	require.NoError(r.t, r.opts.FS.Remove(r.opts.FS.PathJoin(r.opts.Dir, "WITNESS")))
	wreck, err := store.Inspect(r.opts, NewMachine)
	require.NoError(r.t, err)
	_, err = wreck.Salvage(Mending(1, func(id ID, _ Mended) { r.t.Errorf("salvage has revived fragment %v", id) }))
	require.NoError(r.t, err)
	r.open()
}

func TestSalvageDropsAPartialCopyAndItNeverArrives(t *testing.T) {
	j := newLoadedJourney(t)
	j.round(wholeRound)
	j.target().salvage()
	j.target().checkInvariants()
	require.Zero(t, j.target().countKeys(dataSpace)+j.target().countKeys(aliasSpace))
	require.ErrorIs(t, j.deliver(&pb.Parcel{}, nil), ErrCopyLost)

	j.switchOver()
	require.Equal(t, pb.Stay_STAY_GONE, j.target().Residence(j.site.id).Stay)
	j.requireRefusing(j.target())
	j.move.Stage = catalogpb.Move_STAGE_COPYING
	j.record(func(e *catalogpb.Entity) { e.Stores[0] = j.move.From })
	j.requireServing(j.source())
}

func TestSalvageKeepsAWholeCopyOutOfServiceUntilTheSwitch(t *testing.T) {
	j := newLoadedJourney(t)
	j.seal()
	j.target().salvage()
	j.requireRefusing(j.target())
	require.ErrorIs(t, j.deliver(&pb.Parcel{}, nil), ErrCopyLost)
	j.switchOver()
	j.end()
	j.requireServing(j.target())
}
